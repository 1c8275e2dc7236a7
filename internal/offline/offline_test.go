package offline

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/raftnode"
	"binraft/storage"
)

// survivor makes the directory of a stopped member whose entries have these terms.
func survivor(t *testing.T, terms ...uint64) string {
	t.Helper()
	dir := t.TempDir()
	log, err := storage.Open(dir, storage.Options{SegmentSize: 1 << 20})
	require.NoError(t, err)
	_, err = raftnode.Claim(log, raftnode.Founding([]raftnode.Member{{Name: "n1"}, {Name: "n2"}}), "n1")
	require.NoError(t, err)
	for i, term := range terms {
		require.NoError(t, log.Append([]*raftpb.Entry{{Index: new(uint64(i + 1)), Term: &term}}, 1))
	}
	// A member that campaigned in vain has a term above that of its log.
	require.NoError(t, log.SaveVote(9, 0))
	require.NoError(t, log.Close())
	return dir
}

func TestRecoverTellsADeposedLeadersLongLogFromTheNewest(t *testing.T) {
	deposed, err := Recover(survivor(t, 1, 1, 1, 1, 1), "", true)
	require.NoError(t, err)
	newest, err := Recover(survivor(t, 1, 2), "", true)
	require.NoError(t, err)
	require.Equal(t, []uint64{1, 5, 2, 2}, []uint64{deposed.LastTerm, deposed.LastIndex, newest.LastTerm, newest.LastIndex})
}
