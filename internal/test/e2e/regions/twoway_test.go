package regions

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// region is a database, its cluster, and the link by which the other region's job writes to it.
type region struct {
	db      *testbed.MySQL
	cluster *testbed.Cluster
	link    *testbed.Proxy
	// outgoing takes this region's changes to the other.
	outgoing *testbed.Job
}

type pair [2]*region

func startPair(t *testing.T) (p pair) {
	for i, db := range testbed.StartMySQLs(t, 2, testbed.MySQLOptions{}) {
		p[i] = &region{db: db, cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1}), link: testbed.StartProxy(t, db.Addr)}
		p[i].cluster.Follow(t, db.Addr)
	}
	return p
}

// job takes a schema from a region to the other, with the manual's grants.
func (p pair) job(t *testing.T, from int, schema, mode, policy string) *testbed.Job {
	account := testbed.Account{User: "sync", Password: "sync-Secret", Grants: []string{"job-source", "job-target"}, Schemas: []string{schema}}
	p[1-from].db.CreateAccount(t, account)
	return testbed.NewJob(t, "name: %s_%d\nsource: {url: %q, binlog: %q}\ntables: ['%[1]s.*']\ntarget: {url: 'mysql://sync:sync-Secret@%[5]s'}\nmode: %s\ntwo_way: %s",
		schema, from, p[from].db.CreateAccount(t, account), p[from].cluster.BinlogURL(), p[1-from].link.Addr, mode, policy)
}

// sync copies a new schema from the first region, and starts a job each way.
func (p pair) sync(t *testing.T, schema string, policies [2]string) {
	p[0].db.Exec(t, "CREATE DATABASE "+schema, "CREATE TABLE "+schema+".t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT, u INT UNIQUE, at INT)",
		"INSERT INTO "+schema+".t VALUES ('k0', 0, NULL, 0), ('k1', 0, NULL, 0)")
	for i, mode := range []string{"all", "incremental"} {
		p[i].outgoing = p.job(t, i, schema, mode, policies[i])
		p[i].outgoing.Start(t)
		p[i].outgoing.AwaitLog(t, "following the log", 1)
	}
}

// awaitAgreement waits until the tables are equal, and both GTID sets have stood still for longer than a job waits to save.
func (p pair) awaitAgreement(t *testing.T, schema string) {
	t.Helper()
	const stillness = 2500 * time.Millisecond
	var sets string
	var since time.Time
	testbed.Eventually(t, "both sides to agree and rest", func() error {
		require.True(t, p[0].outgoing.Running() && p[1].outgoing.Running(), "a job ended")
		if now := p[0].db.Executed(t).String() + p[1].db.Executed(t).String(); now != sets {
			sets, since = now, time.Now()
		}
		if time.Since(since) < stillness {
			return fmt.Errorf("the GTID sets grew to %s", sets)
		}
		if a, b := p[0].db.Checksums(t, schema), p[1].db.Checksums(t, schema); !reflect.DeepEqual(a, b) {
			return fmt.Errorf("%v differs from %v", a, b)
		}
		return nil
	})
}

// writeWhileStopped runs statements on each side while neither hears of the other.
func (p pair) writeWhileStopped(t *testing.T, schema string, statements [2][]string) {
	t.Helper()
	for _, r := range p {
		r.outgoing.Kill()
	}
	for i, r := range p {
		r.db.Exec(t, append([]string{"USE " + schema}, statements[i]...)...)
	}
	for _, r := range p {
		r.outgoing.Start(t)
	}
}

func conflictingWrite(r *rand.Rand, schema string) string {
	writes := []string{"DELETE FROM %[1]s.t WHERE id = 'k%[2]d'", "INSERT IGNORE INTO %[1]s.t VALUES ('k%[2]d', %[3]d, NULL, %[4]d)",
		"INSERT IGNORE INTO %[1]s.t VALUES ('K%[2]d', %[3]d, NULL, %[4]d)", "UPDATE %[1]s.t SET v = %[3]d, at = %[4]d WHERE id = 'k%[2]d'",
		"UPDATE %[1]s.t SET at = at + 1 WHERE id = 'k%[2]d'", "UPDATE IGNORE %[1]s.t SET id = 'k%[3]d' WHERE id = 'k%[2]d'"}
	return fmt.Sprintf(writes[r.IntN(len(writes))], schema, r.IntN(12), r.IntN(12), r.IntN(3))
}

// requireSettled syncs a new schema, makes a conflict of each kind, and requires the rows that the policies leave.
func (p pair) requireSettled(t *testing.T, schema string, policies [2]string, want string) {
	p.sync(t, schema, policies)
	p.writeWhileStopped(t, schema, [2][]string{
		{"UPDATE t SET v = 1, at = 5 WHERE id = 'k0'", "DELETE FROM t WHERE id = 'k1'", "INSERT INTO t VALUES ('both', 1, NULL, 1)",
			"INSERT INTO t VALUES ('brief', 1, NULL, 9)", "DELETE FROM t WHERE id = 'brief'"},
		{"UPDATE t SET v = 2, at = 6", "INSERT INTO t VALUES ('both', 2, NULL, 2), ('brief', 2, NULL, 1)"}})
	p.awaitAgreement(t, schema)
	require.Equal(t, want, p[0].db.Value(t, "SELECT GROUP_CONCAT(id, '=', v ORDER BY id) FROM "+schema+".t WHERE id != 'brief'"))
	require.Equal(t, "2 1", p[0].db.Value(t, "SELECT CONCAT(incoming ->> '$.v', ' ', existing ->> '$.v') FROM binraft.conflicts "+
		"WHERE table_schema = '"+schema+"' AND row_key LIKE '%k0%'"))
}

func (p pair) testTrustedSide(t *testing.T) {
	p.requireSettled(t, "trusted", [2]string{"{conflict: trusted, trusted: source}", "{conflict: trusted, trusted: target}"}, "both=1,k0=1")
}

// writeThroughFaults makes random conflicts while jobs die and links break, and requires that the sides then agree.
func (p pair) writeThroughFaults(t *testing.T, schema string, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	conns := [2]*client.Conn{p[0].db.Connect(t), p[1].db.Connect(t)}
	for step := range 450 {
		side := random.IntN(2)
		r := p[side]
		time.Sleep(3 * time.Millisecond) // the pace of the writes, so that the jobs run among them
		// A write may lose a deadlock against a job.
		if _, err := conns[side].Execute(conflictingWrite(random, schema)); testbed.ErrorCode(err) != 1213 {
			require.NoError(t, err)
		}
		switch step % 150 {
		case 40:
			require.True(t, r.outgoing.Running(), "a job ended")
			r.outgoing.Kill()
			r.outgoing.Start(t)
		case 80:
			r.link.Cut()
		case 100:
			p[0].link.Heal()
			p[1].link.Heal()
		}
	}
	p.awaitAgreement(t, schema)
}

func TestTwoWay(t *testing.T) {
	t.Parallel()
	p := startPair(t)
	const latest = "{conflict: latest, column: at}"
	t.Run("latest", func(t *testing.T) {
		p.requireSettled(t, "latest", [2]string{latest, latest}, "both=2,k0=2,k1=2")
		p.writeThroughFaults(t, "latest", 0)
	})

	t.Run("trusted", p.testTrustedSide)

	t.Run("DDL does not loop, and a unique value stops the job", func(t *testing.T) {
		p.sync(t, "altered", [2]string{latest, latest})
		p.writeWhileStopped(t, "altered", [2][]string{{"TRUNCATE t", "ALTER TABLE t ADD w INT", "INSERT INTO t VALUES ('k2', 1, 1, 1, 1)"},
			{"CREATE TABLE fresh (id INT PRIMARY KEY, at INT)", "INSERT INTO fresh VALUES (1, 1)", "RENAME TABLE fresh TO settled"}})
		p.awaitAgreement(t, "altered")
		require.Equal(t, "k2 1", p[1].db.Value(t, "SELECT CONCAT(t.id, ' ', s.id) FROM altered.t, altered.settled s"))

		p.writeWhileStopped(t, "altered", [2][]string{{"INSERT INTO t VALUES ('a', 0, 7, 0, 0)"}, {"INSERT INTO t VALUES ('b', 0, 7, 0, 0)"}})
		for _, r := range p {
			require.NotZero(t, r.outgoing.Wait(t))
			require.Contains(t, r.outgoing.Log(), "cannot be settled")
		}
		p.writeWhileStopped(t, "altered", [2][]string{{"UPDATE t SET u = 8, at = 1 WHERE id = 'a'"}, {"UPDATE t SET u = 9, at = 1 WHERE id = 'b'"}})
		p.awaitAgreement(t, "altered")
	})

	t.Run("DDL crosses writes, and the defining side has the last word", func(t *testing.T) {
		testCrossingDDL(t, p, "defining", "source", "target")
	})

	t.Run("servers that would lose rows or marks are refused", func(t *testing.T) {
		p[0].db.Exec(t, "CREATE DATABASE marks", "CREATE TABLE marks.t (id INT AUTO_INCREMENT PRIMARY KEY, at INT)")
		p[1].db.RestartWith(t, "--binlog-do-db=marks", "--binlog-row-image=MINIMAL")
		p.job(t, 0, "marks", "all", latest).Fails(t, "binlog-do-db=marks", "origin marks", "binlog_row_image=MINIMAL", "auto_increment_offset")
		p.job(t, 1, "marks", "incremental", latest).Fails(t, "binlog-do-db=marks", "origin marks", "binlog_row_image=MINIMAL")
	})
}
