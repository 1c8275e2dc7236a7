package archive

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
	"binraft/raftnode"
)

// cluster is the Raft group of three members, as its leader n1 sees it. Its files have no transactions.
type cluster struct {
	group.Raft
	t     *testing.T
	state *state.State
	// deposed makes commits fail.
	deposed atomic.Bool
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t, state: state.New()}
	c.must(state.Command{SetSyncer: &state.SetSyncer{Syncer: state.Syncer{Running: true}}})
	c.must(state.Command{StartRun: &state.StartRun{Generation: 1}})
	return c
}

func (c *cluster) Commit(_ context.Context, _ uint64, data []byte) (uint64, error) {
	if c.deposed.Load() {
		return 0, raftnode.ErrNotLeader
	}
	index, _ := c.state.Applied()
	index++
	refused, err := c.state.Apply([]*raftpb.Entry{{Index: &index, Data: data}})
	return index, errors.Join(err, refused[index])
}

func (c *cluster) Status() raftnode.Status {
	members := []raftnode.Member{{ID: 1, Name: "n1"}, {ID: 2, Name: "n2", PeerURL: "n2"}, {ID: 3, Name: "n3", PeerURL: "n3"}}
	return raftnode.Status{ID: 1, Leader: 1, Membership: raftnode.Membership{ClusterVersion: raftnode.LatestVersion, Members: members}}
}

func (c *cluster) must(command state.Command) {
	_, err := command.Commit(c.t.Context(), c, 1)
	require.NoError(c.t, err)
}

// openFile ends the open file. The next one starts after the given transactions too.
func (c *cluster) openFile(skipped gtid.Set) {
	format := make(binlog.Event, binlog.HeaderSize+57+1+binlog.ChecksumSize)
	format[4], format[binlog.HeaderSize], format[binlog.HeaderSize+56], format[binlog.HeaderSize+57] = byte(binlog.FormatDescription), 4, binlog.HeaderSize, 1
	copy(format[binlog.HeaderSize+2:], "8.4.0")
	binary.LittleEndian.PutUint32(format[9:], uint32(len(format)))
	format.SetLogPos(binlog.FirstOffset + uint64(len(format)))
	format.Seal()
	now, builder := c.state.Progress(), binlog.Builder{Checksum: true}
	open := state.OpenFile{Number: now.File + 1, Skipped: skipped}
	open.Header = slices.Concat(format, builder.PreviousGTIDs(now.Executed.Union(skipped), 0, uint64(format.LogPos())))
	if now.File > 0 {
		open.Rotate = builder.Rotate(binlog.FileName(open.Number), 0, now.Offset)
	}
	c.must(state.Command{OpenFile: &open})
}
