//go:build chaos

package probe

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/test/testbed"
)

func TestRepeatProbesOnOtherVersions(t *testing.T) {
	urlOf := func(m *testbed.MySQL) endpoint.URL {
		return endpoint.URL{Scheme: "mysql", User: testbed.AdminUser, Password: testbed.AdminPassword, Hosts: []string{m.Addr}}
	}
	for _, version := range []string{testbed.MySQL57, testbed.MySQL80, testbed.MySQL96} {
		t.Run(version, func(t *testing.T) {
			servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{Version: version})
			primary, replica := servers[0], servers[1]
			if version == testbed.MySQL57 {
				// With workers, its own figure stays 0 throughout a delay.
				replica.Exec(t, "SET GLOBAL slave_parallel_workers = 0")
			}
			replica.ReplicateFromMySQL(t, primary)
			lags := NewLag([]endpoint.URL{urlOf(primary)}, []endpoint.URL{urlOf(replica)})
			defer lags.Close()
			await := func(what string, holds func(endpoint.ReplicaLag) bool) {
				testbed.Eventually(t, what, func() error {
					if lag := lags.Lags(t.Context())[0]; !holds(lag) {
						return fmt.Errorf("%+v", lag)
					}
					return nil
				})
			}
			primary.Exec(t, "CREATE DATABASE s", "CREATE TABLE s.t (v MEDIUMTEXT)", "INSERT INTO s.t VALUES (REPEAT('x', 1 << 20))")
			await("no lag", func(lag endpoint.ReplicaLag) bool { return lag.Err == nil && lag.Lag == 0 })
			replica.Control(t, "STOP REPLICA", "CHANGE REPLICATION SOURCE TO SOURCE_DELAY = 600", "START REPLICA")
			for range 5 {
				primary.Exec(t, "INSERT INTO s.t SELECT * FROM s.t")
			}
			await("a delay", func(lag endpoint.ReplicaLag) bool { return lag.Lag > time.Second && lag.Delay == 10*time.Minute })
			await("the replica's own figure", func(endpoint.ReplicaLag) bool {
				channels, err := lags.(*Lag).replicas[0].conn.Channels()
				return err == nil && channels[0].SecondsBehind > 0
			})
			replica.Kill()

			load := NewLoad(urlOf(primary))
			defer load.Close()
			running := func() float64 {
				values, err := load.Load(t.Context(), []string{"threads_running"})
				require.NoError(t, err)
				return values[0]
			}
			stalled, err := client.ConnectBulk(t.Context(), urlOf(primary).Endpoints()[0])
			require.NoError(t, err)
			stalled.Timeout = time.Second
			wake, scanned := make(chan bool), make(chan error, 1)
			go func() { scanned <- stalled.Scan("SELECT * FROM s.t", func([][]byte) error { <-wake; return nil }) }()
			testbed.Eventually(t, "a read that stands still to be left out", func() error {
				var all float64
				_, err := fmt.Sscan(primary.Row(t, "SHOW GLOBAL STATUS LIKE 'Threads_running'")["Value"], &all)
				if counted := running(); err != nil || counted != all-1 {
					return fmt.Errorf("%v of %v count: %w", counted, all, err)
				}
				return nil
			})
			table := model.Name{Schema: "s", Table: "t"}
			contended, err := load.Contended(t.Context(), table)
			require.NoError(t, err)
			require.False(t, contended)
			go func() { _ = primary.TryExec("ALTER TABLE s.t COMMENT 'waits'") }()
			testbed.Eventually(t, "the DDL to show", func() error {
				if contended, err := load.Contended(t.Context(), table); !contended {
					return fmt.Errorf("it does not: %w", err)
				}
				return nil
			})
			close(wake)
			require.NoError(t, testbed.Receive(t, "the read, which has stood for longer than its timeout, to end", scanned))
		})
	}
}
