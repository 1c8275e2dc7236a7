package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// createEvents makes scheduled events that reach their status in different ways. Only one is due again and again.
// It writes its definer and a latin1 literal to app.ticks while that is empty.
func createEvents(t *testing.T, source *testbed.MySQL) gtid.Set {
	t.Helper()
	const never = " ON SCHEDULE EVERY 1 DAY STARTS NOW() + INTERVAL 1 DAY "
	source.Exec(t, "CREATE TABLE app.ticks (id INT PRIMARY KEY, what TEXT)", "CREATE TABLE app.once (id INT AUTO_INCREMENT PRIMARY KEY)",
		"CREATE EVENT app.once ON SCHEDULE AT NOW() + INTERVAL 1 SECOND ON COMPLETION PRESERVE DO INSERT INTO app.once VALUES ()",
		"CREATE EVENT app.ended ON SCHEDULE EVERY 1 SECOND ENDS NOW() + INTERVAL 1 SECOND ON COMPLETION PRESERVE DO SET @a = 1",
		"CREATE EVENT app.off"+never+"DISABLE DO SET @a = 1",
		"CREATE EVENT app.paused"+never+"DO SET @a = 1", "ALTER EVENT app.paused DISABLE",
		"USE app", "CREATE EVENT draft"+never+"DO SET @a = 1", "ALTER EVENT draft RENAME TO `it's ``on```",
		"SET NAMES latin1", "CREATE EVENT `tick_\xe9` ON SCHEDULE EVERY 1 SECOND DO "+
			"INSERT INTO app.ticks SELECT 1, CONCAT(CURRENT_USER(), ' \xe9') FROM DUAL WHERE NOT EXISTS (SELECT * FROM app.ticks)")
	awaitRow(t, source, "SELECT 1 FROM app.ticks, information_schema.events WHERE event_name = 'once' AND status = 'DISABLED'")
	awaitRow(t, source, "SELECT 1 FROM information_schema.events WHERE event_name = 'ended' AND status = 'DISABLED'")
	insertFew(t, source) // a later commit shows that the source outlived both
	return source.Executed(t)
}

func awaitRow(t *testing.T, server *testbed.MySQL, query string) {
	t.Helper()
	testbed.Eventually(t, query, func() error {
		if len(server.Query(t, query)) == 0 {
			return fmt.Errorf("%s has no such row", server)
		}
		return nil
	})
}

func describeEvents(t *testing.T, server *testbed.MySQL) []testbed.Row {
	t.Helper()
	return server.Query(t, `SELECT event_name, status = 'ENABLED', definer, character_set_client, collation_connection, sql_mode, starts
		FROM information_schema.events ORDER BY 1`)
}

// requireEventsRun requires the events of createEvents to be as they were described, and to run.
func requireEventsRun(t *testing.T, source *testbed.MySQL, want []testbed.Row) {
	t.Helper()
	require.Equal(t, want, describeEvents(t, source))
	source.Exec(t, "DELETE FROM app.ticks")
	awaitRow(t, source, "SELECT 1 FROM app.ticks")
	require.Equal(t, testbed.AdminUser+"@127.0.0.1 é", source.Value(t, "SELECT what FROM app.ticks"))
	require.Equal(t, "1", source.Value(t, "SELECT COUNT(*) FROM app.once"), "a one-time event ran again")
}
