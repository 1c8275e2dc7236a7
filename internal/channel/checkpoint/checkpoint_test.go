package checkpoint

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/channel/state"
	"binraft/storage"
	"binraft/storage/storagetest"
)

func TestCheckpointsCostNoMoreThanTheLog(t *testing.T) {
	log, err := storage.Open("/data", storage.Options{FS: storagetest.NewFS(), SegmentSize: 1 << 20})
	require.NoError(t, err)
	defer log.Close()
	s, now := state.New(), time.Now()
	c := &checkpointer{state: s, log: log, saved: now}
	setUser := func(name string, passwordBytes int) {
		data, err := state.Command{SetUser: &state.SetUser{Name: name, User: &state.User{Password: strings.Repeat("x", passwordBytes)}}}.Encode()
		require.NoError(t, err)
		entries := []*raftpb.Entry{{Term: new(uint64(1)), Index: new(log.LastIndex() + 1), Data: data}}
		require.NoError(t, log.Append(entries, entries[0].GetIndex()))
		_, err = s.Apply(entries)
		require.NoError(t, err)
	}

	setUser("large", 50<<10)
	var written, count int64
	for range 600 {
		setUser("small", 200)
		now = now.Add(time.Second)
		require.NoError(t, c.step(now, log.LastIndex(), false))
		if c.saved.Equal(now) {
			written, count = written+c.size, count+1
		}
	}
	_, logged := s.Applied()
	require.LessOrEqual(t, written, logged)
	require.Greater(t, count, int64(1), "a restart would replay more and more")

	require.NoError(t, c.step(now, log.LastIndex(), true))
	require.Equal(t, log.LastIndex(), c.index, "a stop saves all")
}
