package testbed

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// SemiSyncPlugins is a generation of MySQL's semi-sync plugins, named by its
// words for the two ends.
type SemiSyncPlugins struct{ source, replica string }

// SourcePlugins returns the generation of MySQL 8.0.26 and later.
func SourcePlugins() SemiSyncPlugins { return SemiSyncPlugins{"source", "replica"} }

// MasterPlugins returns the generation of MySQL 8.4 and earlier.
func MasterPlugins() SemiSyncPlugins { return SemiSyncPlugins{"master", "slave"} }

// RequireSemiSyncAcks makes every commit wait for a semi-sync replica, for a
// day or more. The server needs the SemiSync option.
func (m *MySQL) RequireSemiSyncAcks(t testing.TB) {
	t.Helper()
	prefix := "SET GLOBAL rpl_semi_sync_" + m.Options.SemiSync.source
	m.Exec(t, prefix+"_timeout = 1000000000", prefix+"_enabled = ON")
}

// SendSemiSyncAcks makes the server a semi-sync replica from its next connect.
func (m *MySQL) SendSemiSyncAcks(t testing.TB) {
	t.Helper()
	m.Exec(t, "SET GLOBAL rpl_semi_sync_"+m.Options.SemiSync.replica+"_enabled = ON")
}

// SemiSyncStatus returns a status variable of the source's plugin by the end of
// its name, such as "clients", "yes_tx" or "wait_sessions".
func (m *MySQL) SemiSyncStatus(t testing.TB, name string) string {
	t.Helper()
	return m.Row(t, "SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_"+m.Options.SemiSync.source+"_"+name+"'")["Value"]
}

// StartWaitingCommit returns once the server has logged the statement's commit, and waits for its ACK.
func (m *MySQL) StartWaitingCommit(t testing.TB, statement string) (returned <-chan error) {
	t.Helper()
	outcome := make(chan error, 1)
	go func() { outcome <- m.TryExec(statement) }()
	Eventually(t, "a commit to wait", func() error {
		require.Empty(t, outcome, "durable: a commit returned without a quorum")
		if waiting := m.SemiSyncStatus(t, "wait_sessions"); waiting != "1" {
			return fmt.Errorf("%s sessions wait", waiting)
		}
		return nil
	})
	return outcome
}
