package raftnode

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// sampleMessages sets every field that decoding sets.
func sampleMessages() []*raftpb.Message {
	message := func(kind raftpb.MessageType) *raftpb.Message {
		return &raftpb.Message{
			Type: kind.Enum(), From: new(uint64(1)), To: new(uint64(2)), Term: new(uint64(7)), LogTerm: new(uint64(5)),
			Index: new(uint64(1 << 40)), Commit: new(uint64(9)), Reject: new(kind == raftpb.MsgAppResp), RejectHint: new(uint64(3)),
		}
	}
	appending, vote, snapshot := message(raftpb.MsgApp), message(raftpb.MsgVote), message(raftpb.MsgSnap)
	appending.Entries = []*raftpb.Entry{
		{Term: new(uint64(5)), Index: new(uint64(1<<40 + 1)), Data: []byte("one")},
		{Term: new(uint64(5)), Index: new(uint64(1<<40 + 2))},
		{Term: new(uint64(7)), Index: new(uint64(1<<40 + 3)), Type: raftpb.EntryConfChange.Enum(), Data: bytes.Repeat([]byte("x"), 300)},
	}
	vote.Context = []byte("CampaignTransfer")
	snapshot.Snapshot = &raftpb.Snapshot{Data: []byte("{}"), Metadata: &raftpb.SnapshotMetadata{Index: new(uint64(4))}}
	return []*raftpb.Message{appending, vote, snapshot, message(raftpb.MsgAppResp)}
}

func frameOf(t testing.TB, m *raftpb.Message) []byte {
	frame, err := appendFrame(nil, m)
	require.NoError(t, err)
	return frame
}

func TestMessagesCrossTheWireWholeOrNotAtAll(t *testing.T) {
	for _, sent := range sampleMessages() {
		body := frameOf(t, sent)[4:]
		got, err := decodeMessage(body, 1, 2)
		require.NoError(t, err)
		assert.True(t, proto.Equal(sent, got), "%v became %v", sent, got)
		for size := range len(body) {
			_, err := decodeMessage(body[:size], 1, 2)
			require.ErrorIs(t, err, errMalformed)
		}
		_, err = decodeMessage(append(body, 0), 1, 2)
		require.ErrorIs(t, err, errMalformed)
	}
}

func FuzzDecodeMessage(f *testing.F) {
	for _, m := range sampleMessages() {
		f.Add(frameOf(f, m)[4:])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		m, err := decodeMessage(body, 1, 2)
		if err != nil {
			require.ErrorIs(t, err, errMalformed)
			return
		}
		require.True(t, isPeerMessage(m.GetType()))
		require.NotZero(t, m.GetTerm())
		require.LessOrEqual(t, len(m.Entries), len(body))
		for i, entry := range m.Entries {
			require.Equal(t, m.GetIndex()+1+uint64(i), entry.GetIndex())
		}
	})
}

// openStream dials a member as one that it has not heard of yet.
func openStream(t *testing.T, to *testMember, edit func(*hello)) (io.ReadWriteCloser, error) {
	greeting := hello{KnownVersion: LatestVersion, ClusterID: to.first.ClusterID, ID: 2, Name: "other", Disk: "disk", PeerURL: to.url, ToID: to.node.id}
	edit(&greeting)
	header := http.Header{}
	greeting.write(header)
	client := NewClient(nil, nil)
	t.Cleanup(client.Close)
	response, err := client.send(t.Context(), http.MethodGet, to.url+streamPath, header, nil, http.StatusSwitchingProtocols) //nolint:bodyclose // the caller closes it
	if err != nil {
		return nil, err
	}
	return response.Body.(io.ReadWriteCloser), nil
}

func TestStrangersAreRefused(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	for name, test := range map[string]struct {
		edit   func(*hello)
		status int
	}{
		"other cluster":   {func(h *hello) { h.ClusterID ^= 2 }, http.StatusPreconditionFailed},
		"other recipient": {func(h *hello) { h.ToID ^= 2 }, http.StatusMisdirectedRequest},
		"no sender":       {func(h *hello) { h.ID = 0 }, http.StatusBadRequest},
	} {
		_, err := openStream(t, c[0], test.edit)
		var refusal *peerRefusal
		require.ErrorAs(t, err, &refusal, name)
		assert.Equal(t, test.status, refusal.status, name)
	}
	c.commit("a")
}

func TestBadFramesEndOnlyTheirStream(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	for name, frame := range map[string][]byte{
		"oversized":      binary.LittleEndian.AppendUint32(nil, maxFrameBytes+1),
		"garbage":        {3, 0, 0, 0, 0xff, 0xff, 0xff},
		"a proposal":     frameOf(t, &raftpb.Message{Type: raftpb.MsgProp.Enum(), Term: new(uint64(1))}),
		"no term":        frameOf(t, &raftpb.Message{Type: raftpb.MsgApp.Enum()}),
		"empty snapshot": frameOf(t, &raftpb.Message{Type: raftpb.MsgSnap.Enum(), Term: new(uint64(9))}),
	} {
		stream, err := openStream(t, c[0], func(*hello) {})
		require.NoError(t, err, name)
		_, err = stream.Write(frame)
		require.NoError(t, err, name)
		_, _ = io.Copy(io.Discard, stream) // until the member closes it
		require.NoError(t, stream.Close())
		// Silence would end the stream too, but with another error.
		require.NoError(t, c[0].node.step(func() error { return c[0].node.transport.register(hello{ID: 2, PeerURL: c[0].url}, stream) }))
		require.ErrorIs(t, c[0].node.transport.receive(2, bytes.NewReader(frame), stream), errMalformed, name)
	}
	c.commit("a")
	c.awaitLines("a")
}
