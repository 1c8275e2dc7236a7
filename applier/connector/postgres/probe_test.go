package postgres

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

// watcherURL is a server's address for a role that has no privilege yet.
func watcherURL(t *testing.T, address string) endpoint.URL {
	url, err := Connectors()[0].ParseURL(strings.Replace(address, "postgres:"+testbed.PostgresPassword, "watcher:pw", 1), endpoint.Origin{})
	require.NoError(t, err)
	return url
}

func testLoad(f *fixture) {
	f.pg.Exec(f, "CREATE ROLE watcher LOGIN PASSWORD 'pw'", "CREATE TABLE held (id int)")
	probe := newLoadProbe(watcherURL(f.T, f.pg.URL()))
	defer probe.Close()
	_, err := probe.Load(f.Context(), []string{"Threads_running"})
	require.ErrorContains(f, err, `GRANT pg_read_all_stats TO "watcher";`)
	f.pg.Exec(f, "GRANT pg_read_all_stats TO watcher")
	_, err = probe.Load(f.Context(), []string{"Questions"})
	require.ErrorContains(f, err, "name Threads_running")

	reader, err := Connect(f.Context(), f.url)
	require.NoError(f, err)
	defer reader.Close()
	require.NoError(f, reader.Exec(f.Context(), "BEGIN", "SELECT FROM held"))
	contended, err := probe.Contended(f.Context(), model.Name{})
	require.NoError(f, err)
	require.False(f, contended)
	other, err := Connect(f.Context(), f.url)
	require.NoError(f, err)
	defer other.Close()
	altered := make(chan error, 1)
	go func() { altered <- other.Exec(f.Context(), "ALTER TABLE held ADD v int") }()
	testbed.Eventually(f, "the DDL to show", func() error {
		if contended, err := probe.Contended(f.Context(), model.Name{}); !contended {
			return fmt.Errorf("it does not: %w", err)
		}
		return nil
	})
	values, err := probe.Load(f.Context(), []string{"Threads_running", "threads_connected"})
	require.NoError(f, err)
	require.GreaterOrEqual(f, values[0], 2.0)
	require.Greater(f, values[1], values[0])
	require.NoError(f, reader.Exec(f.Context(), "COMMIT"))
	require.NoError(f, testbed.Receive(f, "the DDL to end", altered))
}

func TestStandbys(t *testing.T) {
	server := testbed.StartPostgres(t)
	server.Exec(t, "CREATE ROLE watcher LOGIN PASSWORD 'pw'", "CREATE TABLE t (id int)")
	targets := []endpoint.URL{watcherURL(t, server.URL())}
	listed, itself := newLagProbe(targets, nil), newLagProbe(targets, targets)
	defer listed.Close()
	defer itself.Close()
	await := func(probe endpoint.LagProbe, want string, least time.Duration) {
		t.Helper()
		testbed.Eventually(t, "the standby to be: "+want, func() error {
			lags := probe.Lags(t.Context())
			if len(lags) != 1 || !strings.Contains(fmt.Sprint(lags[0].Err), want) || lags[0].Lag < least || least == 0 && lags[0].Lag > 0 {
				return fmt.Errorf("%+v", lags)
			}
			return nil
		})
	}
	const running = "<nil>"
	await(itself, "it is no standby", 0)
	await(listed, "GRANT pg_read_all_stats", 0)
	standby := server.StartStandby(t)
	named := newLagProbe(targets, []endpoint.URL{watcherURL(t, standby.URL())})
	defer named.Close()
	await(named, running, 0)
	server.Exec(t, "GRANT pg_read_all_stats TO watcher")
	await(listed, running, 0)

	standby.Exec(t, "SELECT pg_wal_replay_pause()")
	server.Exec(t, "INSERT INTO t VALUES (1)")
	await(named, "its replay is paused", 0)
	await(listed, running, 100*time.Millisecond)
	standby.Exec(t, "SELECT pg_wal_replay_resume()")
	await(listed, running, 0)

	set := func(setting string) {
		standby.Exec(t, "ALTER SYSTEM SET "+setting)
		standby.Exec(t, "SELECT pg_reload_conf()")
	}
	set("recovery_min_apply_delay = '1h'")
	testbed.Eventually(t, "the delay to show", func() error {
		server.Exec(t, "INSERT INTO t VALUES (2)")
		if lag := named.Lags(t.Context())[0]; lag.Delay != time.Hour || lag.Lag < 100*time.Millisecond {
			return fmt.Errorf("%+v", lag)
		}
		return nil
	})
	set("recovery_min_apply_delay = 0")
	set("primary_conninfo = ''")
	await(named, "it receives no WAL", 0)
	await(listed, "it is no longer connected", 0)

	later := newLagProbe(targets, nil)
	defer later.Close()
	await(later, "none is connected", 0)
	server.Exec(t, "SELECT pg_create_physical_replication_slot('standby1', true)")
	await(later, "drop the slot", 0)
}
