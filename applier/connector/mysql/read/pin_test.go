package read_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

func testPinUnderWrites(t *testing.T, s *server) {
	const sessions = 3
	s.Exec(t, "CREATE TABLE d.counted (n INT AUTO_INCREMENT PRIMARY KEY)")
	table, start := s.table(t, "counted"), s.Executed(t)
	log, _ := test.NewNullLogger()
	ctx, stop := context.WithCancel(t.Context())
	var writers errgroup.Group
	defer func() {
		stop()
		require.NoError(t, writers.Wait())
	}()
	// The more writers there are, the likelier it is that only a lock will do.
	for range 4 {
		conn := s.Connect(t)
		writers.Go(func() (err error) {
			for ctx.Err() == nil && err == nil {
				_, err = conn.Execute("INSERT d.counted VALUES ()")
			}
			return err
		})
		for range 3 {
			snapshot, err := s.reader.Pin(t.Context(), []model.Name{table.Name}, sessions, log)
			require.NoError(t, err)
			// Each transaction is one row, and the sessions take turns.
			for range sessions {
				require.Len(t, firstColumn(pagesOf(t, snapshot, table, "")), int(snapshot.Position.Subtract(start).Count()))
			}
			snapshot.Close()
		}
	}
}

func testPinWithLock(t *testing.T, s *server) {
	table := s.create(t, "locked", "PRIMARY KEY (n), a INT", "n", 3)
	names := []model.Name{table.Name}
	log, logged := test.NewNullLogger()
	limited := s.open(t, "reads_only", "secret")
	snapshot, err := limited.Pin(t.Context(), names, 1, log)
	require.NoError(t, err, "a quiet server needs no lock")
	require.True(t, snapshot.Position.Equal(s.Executed(t)))
	snapshot.Close()

	s.Exec(t, "SET GLOBAL gtid_mode = ON_PERMISSIVE", "SET GLOBAL gtid_mode = OFF_PERMISSIVE", "SET GLOBAL gtid_mode = OFF")
	defer s.Exec(t, "SET GLOBAL gtid_mode = OFF_PERMISSIVE", "SET GLOBAL gtid_mode = ON_PERMISSIVE", "SET GLOBAL gtid_mode = ON")
	_, err = limited.Pin(t.Context(), names, 1, log)
	require.ErrorContains(t, err, "GRANT LOCK TABLES")

	writer := s.Connect(t)
	testbed.Query(t, writer, "BEGIN")
	testbed.Query(t, writer, "INSERT d.locked VALUES (3, 3)")
	var pinning errgroup.Group
	pinning.Go(func() (err error) {
		snapshot, err = s.reader.Pin(t.Context(), names, 2, log)
		return err
	})
	testbed.Eventually(t, "a warning about the open transaction", func() error {
		if logged.LastEntry() == nil {
			return errors.New("nothing is logged")
		}
		return nil
	})
	testbed.Query(t, writer, "COMMIT")
	require.NoError(t, pinning.Wait())
	defer snapshot.Close()
	require.True(t, snapshot.Position.Empty())
	s.Exec(t, "SET lock_wait_timeout = 1", "DELETE FROM d.locked")
	requireEachOnce(t, firstColumn(pagesOf(t, snapshot, table, "")), 4)
	s.Exec(t, "SET lock_wait_timeout = 1", "DROP TABLE d.locked")
}

func testPinMyISAM(t *testing.T, s *server) {
	s.Exec(t, "CREATE TABLE d.plain (n INT) ENGINE = MyISAM", "INSERT d.plain VALUES (1)", "CREATE TABLE d.beside (n INT)")
	table := s.table(t, "plain")
	log, logged := test.NewNullLogger()
	snapshot, err := s.reader.Pin(t.Context(), []model.Name{table.Name, {Schema: "d", Table: "beside"}}, 1, log)
	require.NoError(t, err)
	defer snapshot.Close()
	require.Contains(t, logged.LastEntry().Message, "no transactions")
	err = s.TryExec("SET lock_wait_timeout = 1", "INSERT d.beside VALUES (1)", "INSERT d.plain VALUES (2)")
	require.Equal(t, mysql.ER_LOCK_WAIT_TIMEOUT, testbed.ErrorCode(err))
	require.Equal(t, "1", s.Value(t, "SELECT COUNT(*) FROM d.beside"))
	require.Equal(t, []int{1}, firstColumn(pagesOf(t, snapshot, table, "")))
	snapshot.Close()
	s.Exec(t, "INSERT d.plain VALUES (2)")
}

func testStalledReadYields(t *testing.T, s *server) {
	testbed.Long(t)
	table := s.create(t, "stalled", "pad CHAR(200)", "REPEAT('x', 200)", 50_000)
	log, _ := test.NewNullLogger()
	snapshot, err := s.open(t, "reads_only", "secret").Pin(t.Context(), []model.Name{table.Name}, 1, log)
	require.NoError(t, err)
	defer snapshot.Close()
	var altered sync.Once
	err = snapshot.Read(t.Context(), table, "", func(endpoint.Page) error {
		altered.Do(func() { s.Exec(t, "SET lock_wait_timeout = 60", "ALTER TABLE d.stalled ADD more INT") })
		return nil
	})
	require.ErrorContains(t, err, "has let go of it")
	require.True(t, endpoint.IsRetryable(err))
}
