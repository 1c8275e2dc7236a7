package raftnode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"binraft/internal/test/testbed"
)

// addLearner starts a learner whose incoming streams pass through a proxy.
func addLearner(t *testing.T, leader *testMember, compress bool) (*testMember, *testbed.Proxy) {
	learner := newTestMember(t, "learner")
	proxy := testbed.StartProxy(t, strings.TrimPrefix(learner.url, "http://"))
	learner.url, learner.compress = "http://"+proxy.Addr, compress
	require.NoError(t, leader.node.AddMember(t.Context(), learner.name, learner.url, "", true))
	learner.first = leader.node.Status().Membership
	learner.start()
	require.Eventually(t, func() bool {
		known, _ := learner.node.Status().Membership.ByName(learner.name)
		return known.Disk != ""
	}, patience, poll)
	return learner, proxy
}

func TestEitherEndCanAskForCompression(t *testing.T) {
	t.Parallel()
	for _, asks := range []struct{ leader, learner bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", asks), func(t *testing.T) {
			c := startCluster(t, 1)
			require.NoError(t, c[0].stop())
			c[0].compress = asks.leader
			c[0].start()
			c.leader()
			learner, link := addLearner(t, c[0], asks.learner)
			// The first is longer than a block, and nothing follows the last to push it out.
			lines := []string{strings.Repeat("row ", 100_000), "a"}
			c.commit(lines...)
			cluster{learner}.awaitLines(lines...)
			require.Equal(t, asks.leader || asks.learner, link.Passed(testbed.ToServer) < int64(len(lines[0])))
		})
	}
}

func TestADiallerThatOffersNoCompressionSendsPlainFrames(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	require.NoError(t, c[0].stop())
	c[0].compress = true
	c[0].start()
	c.leader()
	stream, err := openStream(t, c[0], func(*hello) {})
	require.NoError(t, err)
	defer stream.Close()
	_, err = stream.Write(frameOf(t, &raftpb.Message{Type: raftpb.MsgHeartbeat.Enum(), Term: new(uint64(99))}))
	require.NoError(t, err)
	require.Eventually(t, func() bool { return c[0].log.HardState().Term >= 99 }, patience, poll)
	require.False(t, agreeToCompression(http.Header{offerHeader: {"other"}}, true))
}

type bufferStream struct{ bytes.Buffer }

func (*bufferStream) Close() error { return nil }

func compressed(t testing.TB, plain []byte) []byte {
	var wire bufferStream
	_, err := compress(&wire).Write(plain)
	require.NoError(t, err)
	return wire.Bytes()
}

func TestExpansionIsBounded(t *testing.T) {
	t.Parallel()
	var wide bytes.Buffer
	encoder, err := zstd.NewWriter(&wide, zstd.WithWindowSize(2*zstdWindowBytes), zstd.WithEncoderConcurrency(1))
	require.NoError(t, err)
	_, err = encoder.Write(make([]byte, 4))
	require.NoError(t, err)
	require.NoError(t, encoder.Flush())
	for name, wire := range map[string][]byte{
		"a wide window":      wide.Bytes(),
		"an oversized frame": compressed(t, binary.LittleEndian.AppendUint32(nil, maxFrameBytes+1)),
		"plain frames":       frameOf(t, sampleMessages()[0]),
		// A single segment's window is its whole content, here 1 TiB.
		"a huge segment": {0x28, 0xb5, 0x2f, 0xfd, 0xe0, 0, 0, 0, 0, 0, 1, 0, 0, 0x22, 0, 0, 0},
	} {
		require.ErrorIs(t, new(transport).receive(2, expand(bytes.NewReader(wire)), nil), errMalformed, name)
	}
	broken := compressed(t, make([]byte, 400))
	err = new(transport).receive(2, expand(bytes.NewReader(broken[:len(broken)-1])), nil)
	require.Error(t, err)
	require.NotErrorIs(t, err, errMalformed)
}

func FuzzExpand(f *testing.F) {
	for _, m := range sampleMessages() {
		f.Add(compressed(f, frameOf(f, m)))
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		if _, err := io.CopyN(io.Discard, expand(bytes.NewReader(wire)), maxFrameBytes); err != nil && !errors.Is(err, errMalformed) {
			require.True(t, errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF), err)
		}
	})
}

func (m *testMember) progressOf(other *testMember) (found tracker.Progress) {
	_ = m.node.step(func() error {
		found = m.node.raft.Status().Progress[other.node.id]
		return nil
	})
	return found
}

// To the leader, a learner whose disk stands still is at the end of an endless link.
func TestTheWindowIsWideAndHoldsNoCommitBack(t *testing.T) {
	t.Parallel()
	for name, load := range map[string]struct{ entries, size int }{
		"bytes":   {100, 256 << 10},
		"batches": {4000, 1},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 1)
			leader, term := c.leader()
			learner, _ := addLearner(t, leader, true)
			learner.disk.gate.Lock()
			open := sync.OnceFunc(learner.disk.gate.Unlock)
			defer open()
			var last uint64
			for range load.entries {
				var err error
				last, err = leader.node.Commit(t.Context(), term, make([]byte, load.size))
				require.NoError(t, err)
			}
			require.Eventually(t, func() bool { return learner.node.Status().Commit >= last }, patience, poll,
				"the entries and their commit must arrive without any acknowledgement")
			open()
			require.Eventually(t, func() bool { return len(learner.journal.read()) == load.entries }, patience, poll)
		})
	}
}

func TestOneAcknowledgementReadsLittleOfABacklog(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	leader, _ := c.leader()
	learner, _ := addLearner(t, leader, false)
	id, held := learner.node.id, c.commit("a")
	require.Eventually(t, func() bool { return leader.progressOf(learner).Match >= held }, patience, poll)
	require.NoError(t, learner.stop())
	lines := []string{"a"}
	for range 3 * maxAckReads {
		lines = append(lines, strings.Repeat("x", maxMessageBytes))
	}
	c.commit(lines[1:]...)

	n := leader.node
	var before, after tracker.Progress
	require.NoError(t, n.step(func() error {
		n.raft.ReportUnreachable(id)
		before = n.raft.Status().Progress[id]
		n.storage.stepAck(&raftpb.Message{Type: raftpb.MsgAppResp.Enum(), From: &id, To: &n.id, Term: new(n.term), Index: new(before.Match)})
		after = n.raft.Status().Progress[id]
		return nil
	}))
	require.Equal(t, maxAckReads, after.Inflights.Count())

	learner.start()
	cluster{learner}.awaitLines(lines...)
}
