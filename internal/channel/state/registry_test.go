package state

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestReplayAfterASnapshotLeavesTheRegistryAlone(t *testing.T) {
	a := newApplier(t)
	save := func(revision uint64, document, text string) Command {
		return Command{UpdateRegistry: &RegistryUpdate{
			Revision: revision, Holds: map[string]*Hold{document: {Position: numbered(int64(revision) + 1)}},
			Jobs: map[string]Job{"j": {Documents: map[string][]byte{document: []byte(text)}}},
		}}
	}
	require.NoError(t, a.command(save(0, "before the purge point", "kept")))
	tail := []Command{a.nextFile(), save(1, "later", "first"), save(2, "later", "second"), {PurgeTo: 2}}
	for _, command := range tail {
		require.NoError(t, a.command(command))
	}
	require.NotContains(t, string(mustEncode(a.first)), "ledger", "each file would hold a copy")
	require.ErrorIs(t, a.command(save(2, "later", "outdated")), ErrRegistryChanged)

	joined := applier{New(), t}
	require.NoError(t, joined.Restore(a.PurgePoint()))
	for _, command := range tail {
		_ = joined.command(command)
		require.Equal(t, a.Registry(), joined.Registry())
	}
	require.Equal(t, map[string][]byte{"before the purge point": []byte("kept"), "later": []byte("second")}, joined.Registry().Jobs["j"].Documents)
	require.NoError(t, joined.command(Command{UpdateRegistry: &RegistryUpdate{Revision: 3, Drop: "j", Holds: map[string]*Hold{"later": nil}}}))
	require.Empty(t, joined.Registry().Jobs)
	require.Len(t, joined.Registry().Holds, 1)
}
