package raftnode

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"
)

// spoil zeroes a line in the member's first segment, and the given number of bytes before it.
func (m *testMember) spoil(line string, before int) {
	names, err := m.disk.List("/data/log")
	require.NoError(m.t, err)
	path := "/data/log/" + names[0]
	data, err := m.disk.ReadFile(path)
	require.NoError(m.t, err)
	at := bytes.Index(data, []byte(line))
	require.Positive(m.t, at)
	file, err := m.disk.Open(path)
	require.NoError(m.t, err)
	_, err = file.WriteAt(make([]byte, before+len(line)), int64(at-before))
	require.NoError(m.t, errors.Join(err, file.Close()))
}

func TestALeaderWithDamageOutlastsItOrHandsOver(t *testing.T) {
	for name, test := range map[string]struct {
		before   int
		repaired bool
	}{"payload, mended": {0, true}, "header, mended": {60, true}, "header, not mended": {60, false}} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 3)
			leader, _ := c.leader()
			behind, other := c.without(leader)[0], c.without(leader)[1]
			require.NoError(t, behind.stop())
			var lines []string
			for i := range 10 {
				lines = append(lines, fmt.Sprint(i, strings.Repeat("x", 20)))
			}
			c.commit(lines...)
			c.without(behind).awaitLines(lines...)
			leader, _ = c.leader()
			if leader == other {
				other = c.without(behind).without(leader)[0]
			}
			leader.spoil(lines[3], test.before)
			behind.start()
			require.Eventually(t, func() bool { return len(leader.log.Damage()) > 0 }, patience, poll)

			if test.repaired {
				client := NewClient(nil, nil)
				defer client.Close()
				membership := leader.node.Status().Membership
				peer, _ := membership.ByName(other.name)
				_, err := client.Entries(t.Context(), leader.name, membership.ClusterID+1, peer, 1, 2)
				require.ErrorContains(t, err, "another member or cluster")
				_, err = client.Entries(t.Context(), leader.name, membership.ClusterID, peer, 1<<40, 1<<41)
				require.ErrorContains(t, err, "has not committed")
				require.Eventually(t, func() bool {
					// A repair writes under the readers of a mapped file, whom the CRC protects. This disk is Go's memory,
					// where the race detector would see that, so the test keeps Raft from reading meanwhile.
					leader.node.mu.Lock()
					defer leader.node.mu.Unlock()
					_, err := leader.log.Repair(t.Context(), leader.log.Damage()[0], func(ctx context.Context, lo, hi uint64) ([]*raftpb.Entry, error) {
						return client.Entries(ctx, leader.name, membership.ClusterID, peer, lo, hi)
					})
					return err == nil
				}, patience, poll)
				require.NoError(t, leader.log.Scrub(t.Context(), 0))
			}
			c.awaitLines(lines...)
			require.NoError(t, leader.stop())
		})
	}
}
