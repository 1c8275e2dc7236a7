package raftnode

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/storage"
)

func TestDroppedMembersFormNoSecondCluster(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	c.commit("a")
	c.awaitLines("a")
	for _, m := range c {
		require.NoError(t, m.stop())
	}
	survivor, dropped := c[0], c[1:]
	log, err := storage.Open("/data", storage.Options{FS: survivor.disk})
	require.NoError(t, err)
	identity, err := LoadIdentity(log)
	require.NoError(t, err)
	require.NoError(t, identity.Alone(log.LastIndex()).Save(log))
	require.NoError(t, log.Close())

	// They are a quorum of the old cluster, and back before the survivor.
	for _, m := range dropped {
		m.start()
	}
	dropped.leader()
	survivor.start()
	for _, m := range dropped {
		require.ErrorIs(t, m.awaitFailure(), ErrRemoved)
	}
	c[:1].commit("b")
	c[:1].awaitLines("a", "b")

	require.NoError(t, survivor.stop())
	for _, m := range dropped {
		require.ErrorIs(t, m.tryStart(), ErrRemoved, "with nobody there to tell it")
	}
}
