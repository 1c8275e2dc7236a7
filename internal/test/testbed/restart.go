package testbed

import "testing"

// RestartWith restarts the server with these flags. It stops the event scheduler first: a server
// that has a reader of its binlog would else wait for that thread, which spins, for eight seconds.
func (m *MySQL) RestartWith(t testing.TB, flags ...string) {
	t.Helper()
	m.Exec(t, "SET GLOBAL event_scheduler = OFF")
	m.Options.Flags = flags
	m.Restart(t)
}
