package write

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/test/testbed"
)

func TestShadows(t *testing.T) { testShadows(t, testbed.MySQL84, false) }

func testShadows(t *testing.T, version string, everyCrash bool) {
	server := testbed.StartMySQL(t, testbed.MySQLOptions{Version: version})
	account := testbed.Account{User: "job", Password: "job-Secret-1", Grants: []string{"job-target"}, Schemas: []string{"shop"}}
	if version == testbed.MySQL57 {
		account.Grants = append(account.Grants, "job-definers") // which is SUPER there, as all DDL needs
	}
	server.CreateAccount(t, account)
	start := func(t *testing.T) *shadowFixture { return newShadowFixture(t, server, account) }
	t.Run("a DBA's changes stay", func(t *testing.T) { testDBAsChanges(start(t)) })
	if version != testbed.MySQL57 {
		t.Run("triggers that the account cannot create", func(t *testing.T) { testForeignTriggers(start(t)) })
	}
	t.Run("lanes whose checkpoint is elsewhere", func(t *testing.T) { testUnrecordedLanes(start(t)) })

	server.Exec(t, "SET GLOBAL log_bin_trust_function_creators = 1")
	t.Run("all that refers to a table", func(t *testing.T) { testReferences(start(t), 0) })
	for statement, crashed := 1, everyCrash; crashed && !t.Failed(); statement++ {
		crashed = false // also if -run leaves the subtest out
		t.Run(fmt.Sprint("a crash before statement ", statement), func(t *testing.T) { crashed = testReferences(start(t), statement) })
	}
}

// shadowFixture is a job's writer with the manual's grants, and the source's definitions of the schema shop.
type shadowFixture struct {
	*testing.T
	server  *testbed.MySQL
	url     endpoint.URL
	writer  Shadows
	catalog *catalog.Catalog
}

func newShadowFixture(t *testing.T, server *testbed.MySQL, account testbed.Account) *shadowFixture {
	server.Exec(t, "SET foreign_key_checks = 0", "DROP DATABASE IF EXISTS shop", "DROP DATABASE IF EXISTS hidden", "CREATE DATABASE shop COLLATE utf8mb4_bin")
	f := &shadowFixture{T: t, server: server, catalog: catalog.New(nil).WithSchema("shop", "utf8mb4_bin"),
		url: endpoint.URL{Scheme: "mysql", User: account.User, Password: account.Password, Hosts: []string{server.Addr}}}
	f.reopen()
	return f
}

func (f *shadowFixture) reopen() {
	if f.writer.Writer != nil {
		f.writer.Close()
	}
	w, err := Open(f.Context(), endpoint.WriterSettings{Job: "j", URL: f.url, Sources: 1, Workers: 1, Log: logrus.New()})
	require.NoError(f, err)
	f.Cleanup(w.Close)
	_, err = w.Fence(f.Context(), 1)
	require.NoError(f, err)
	f.writer = Shadows{w}
}

func (f *shadowFixture) exec(statements ...string) {
	f.Helper()
	f.server.Exec(f, append([]string{"USE shop"}, statements...)...)
}

// follow changes the source alone.
func (f *shadowFixture) follow(sql string) {
	var err error
	f.catalog, _, err = f.catalog.Follow(sql, model.Session{Schema: "shop"}, func(string) bool { return true })
	require.NoError(f, err)
}

func (f *shadowFixture) onBoth(statements ...string) {
	for _, sql := range statements {
		f.follow(sql)
		f.exec(sql)
	}
}

func (f *shadowFixture) table(name string) *model.Table {
	return f.catalog.Table(model.Name{Schema: "shop", Table: name})
}

func (f *shadowFixture) shadow(was *model.Table, rows string) endpoint.Shadow {
	shadow := endpoint.Shadow{Name: model.Name{Schema: "shop", Table: "_binraft_" + was.Name.Table}, Table: f.table(was.Name.Table), Was: was}
	require.NoError(f, f.writer.CheckReplace(f.Context(), was))
	require.NoError(f, f.writer.CreateShadow(f.Context(), shadow))
	f.exec("INSERT INTO " + shadow.Name.Quoted() + " " + rows)
	return shadow
}

func (f *shadowFixture) lines(query string) (lines []string) {
	for _, row := range f.server.Query(f, query) {
		lines = append(lines, row["line"])
	}
	return lines
}

// everything has the definitions of the tables and the triggers in both schemas.
func (f *shadowFixture) everything() []string {
	all := f.lines("SELECT CONCAT_WS(' ', event_object_table, action_order, trigger_name, definer, sql_mode, action_statement) AS line FROM information_schema.triggers WHERE trigger_schema = 'shop'")
	for _, name := range f.lines("SELECT CONCAT(table_schema, '.', table_name) AS line FROM information_schema.tables WHERE table_schema IN ('shop', 'hidden')") {
		all = append(all, f.shown(name))
	}
	slices.Sort(all)
	return all
}

func (f *shadowFixture) shown(table string) string {
	conn, err := client.ConnectBulk(f.Context(), client.Endpoint{Addr: f.server.Addr, User: testbed.AdminUser, Password: testbed.AdminPassword})
	require.NoError(f, err)
	defer conn.Quit()
	rows, err := conn.Query("SHOW CREATE TABLE " + table)
	require.NoError(f, err)
	return autoIncrement.ReplaceAllString(rows[0]["create table"], "")
}

func testDBAsChanges(f *shadowFixture) {
	f.follow("CREATE TABLE t (id INT PRIMARY KEY, wide INT, lost INT, gone INT, moved INT, KEY unwanted (wide), KEY pair (lost, id), KEY old (moved)) ENGINE = MyISAM")
	f.exec("CREATE TABLE t (id INT PRIMARY KEY, wide BIGINT, gone INT, moved BIGINT, twice BIGINT AS (wide * 2), KEY pair (id), KEY old (moved), KEY mine (moved, wide)) COMMENT 'ours'")
	was := f.table("t")
	f.follow("ALTER TABLE t DROP gone, MODIFY moved INT FIRST, ADD n INT NOT NULL AUTO_INCREMENT UNIQUE, DROP KEY old, ENGINE = MEMORY")
	require.NoError(f, f.writer.SwapShadows(f.Context(), []endpoint.Shadow{f.shadow(was, "(id) VALUES (1)")}))
	f.exec("CREATE TABLE want (moved BIGINT, id INT PRIMARY KEY, wide BIGINT, twice BIGINT AS (wide * 2), lost INT, n INT NOT NULL AUTO_INCREMENT UNIQUE, KEY mine (moved, wide), KEY pair (lost, id)) COMMENT 'ours'")
	require.Equal(f, strings.Replace(f.shown("shop.want"), "want", "t", 1), f.shown("shop.t"))

	// The DBA's column is computed from one that goes.
	was = f.table("t")
	f.follow("ALTER TABLE t DROP wide")
	require.NoError(f, f.writer.SwapShadows(f.Context(), []endpoint.Shadow{f.shadow(was, "(id) VALUES (1)")}))
	require.NotContains(f, f.shown("shop.t"), "wide")
	require.Contains(f, f.shown("shop.t"), "ENGINE=InnoDB")
}

func testForeignTriggers(f *shadowFixture) {
	f.onBoth("CREATE TABLE t (id INT PRIMARY KEY)")
	f.exec("CREATE TRIGGER audit BEFORE INSERT ON t FOR EACH ROW SET @a = 1", "SET GLOBAL log_bin_trust_function_creators = 0")
	require.ErrorContains(f, f.writer.CheckReplace(f.Context(), f.table("t")), "SET GLOBAL log_bin_trust_function_creators = 1")
	f.exec("SET GLOBAL log_bin_trust_function_creators = 1")
	require.ErrorContains(f, f.writer.CheckReplace(f.Context(), f.table("t")), "trigger audit cannot be carried over")
}

// heldClaim never lapses, so only the locks can shut a writer out.
type heldClaim struct{}

func (heldClaim) Check(context.Context) error     { return nil }
func (heldClaim) AwaitSole(context.Context) error { return nil }

func testUnrecordedLanes(f *shadowFixture) {
	f.onBoth("CREATE TABLE t (id INT PRIMARY KEY)")
	open := func(lane int) (empty func() error) {
		w, err := Open(f.Context(), endpoint.WriterSettings{Job: "outside", Lane: lane, URL: f.url, Sources: 1, Workers: 1, Log: logrus.New(), Claim: heldClaim{},
			Policy: endpoint.Policy{Checkpoint: endpoint.URL{Scheme: "file", Path: "/state"}}})
		require.NoError(f, err)
		f.Cleanup(w.Close)
		_, err = w.Fence(f.Context(), 1)
		require.NoError(f, err)
		return func() error { return w.Empty(f.Context(), f.table("t")) }
	}
	writers := []func() error{open(0), open(1), open(2)}
	for _, write := range slices.Concat(writers, writers) {
		require.NoError(f, write())
	}
	open(0)
	for _, write := range writers {
		require.True(f, endpoint.IsRetryable(write()))
	}
	require.Empty(f, f.lines("SELECT shard AS line FROM binraft.checkpoints WHERE job = 'outside'"))
}

// testReferences lets the swap crash before the statement of that number, and tells whether it had so many. With 0 it crashes again and again.
func testReferences(f *shadowFixture, crashAt int) (crashed bool) {
	long := strings.Repeat("x", maxNameLength)
	f.onBoth("CREATE TABLE outside (id INT PRIMARY KEY)",
		"CREATE TABLE parent (id INT PRIMARY KEY, up INT, o INT, FOREIGN KEY (up) REFERENCES parent (id), CONSTRAINT "+long+" FOREIGN KEY (o) REFERENCES outside (id), "+
			"CHECK (id > 0), CONSTRAINT small CHECK (id < 100), CONSTRAINT lax CHECK (id < 2) /*!80016 NOT ENFORCED */)",
		"CREATE TABLE child (id INT PRIMARY KEY, p INT, o INT, CONSTRAINT owner FOREIGN KEY (p) REFERENCES parent (id) ON DELETE CASCADE)",
		"CREATE TABLE other (p INT, FOREIGN KEY (p) REFERENCES parent (id))")
	f.exec("CREATE DATABASE hidden", "CREATE TABLE hidden.t (p INT, CONSTRAINT unseen FOREIGN KEY (p) REFERENCES shop.parent (id))",
		"ALTER TABLE child ADD CONSTRAINT dba FOREIGN KEY (o) REFERENCES outside (id), ADD CONSTRAINT dbas CHECK (o > 0)", "INSERT INTO parent (id) VALUES (1)", "SET sql_mode = 'ANSI_QUOTES'",
		`CREATE DEFINER = job@'127.0.0.1' TRIGGER second BEFORE INSERT ON parent FOR EACH ROW BEGIN SET @a = 'it''s \\ FOR EACH ROW'; SET @b = 2; END`,
		"CREATE DEFINER = job@'127.0.0.1' TRIGGER binraft_guard_1 BEFORE INSERT ON parent FOR EACH ROW PRECEDES second SET @a = 1")
	const body = "SHOW CREATE TRIGGER shop.second"
	const indexIDs = "SELECT index_id AS line FROM information_schema.innodb_tables t JOIN information_schema.innodb_indexes USING (table_id) WHERE t.name = 'shop/%s' ORDER BY 1"
	before, ids := f.everything(), func(name string) []string {
		if f.server.Options.Version == testbed.MySQL57 {
			return f.lines(fmt.Sprintf(strings.ReplaceAll(indexIDs, "innodb_", "innodb_sys_"), name))
		}
		return f.lines(fmt.Sprintf(indexIDs, name))
	}

	liveID := ids("parent")
	f.shadow(f.table("parent"), "(id) VALUES (9)")
	require.NoError(f, f.writer.DropShadow(f.Context(), model.Name{Schema: "shop", Table: "_binraft_parent"}))
	shadows := []endpoint.Shadow{f.shadow(f.table("child"), "(id, p) VALUES (1, 2)"), f.shadow(f.table("parent"), "(id) VALUES (2), (3)")}
	shadowID := ids("_binraft_parent")
	require.Equal(f, liveID, ids("parent"), "the live table is not rebuilt")

	if crashAt == 0 {
		filled, reader := f.everything(), f.server.Connect(f)
		testbed.Query(f, reader, "BEGIN")
		testbed.Query(f, reader, "SELECT * FROM shop.child")
		require.ErrorIs(f, f.writer.SwapShadows(f.Context(), shadows), endpoint.ErrTableBusy)
		require.Equal(f, filled, f.everything())
		testbed.Query(f, reader, "COMMIT")
	}

	// Each statement is announced by a write to the writer's row.
	swap := func(crashAt int) (crashed bool) {
		f.reopen()
		f.exec("DROP TRIGGER IF EXISTS binraft.crash", fmt.Sprintf("CREATE TRIGGER binraft.crash BEFORE UPDATE ON binraft.checkpoints FOR EACH ROW "+
			"IF NEW.writes = %d THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'crash'; END IF", crashAt))
		err := f.writer.SwapShadows(f.Context(), shadows)
		if f.exec("DROP TRIGGER binraft.crash"); err != nil {
			require.ErrorContains(f, err, "crash")
		}
		return err != nil
	}
	if crashAt > 0 {
		crashed = swap(crashAt)
	} else {
		for at := 4; swap(at); at += 2 {
			if crashed = true; at > 8 && len(ids("_binraft_parent")) == 0 && len(ids("_binraft_parent_old")) > 0 {
				at = 0
			}
		}
		require.True(f, crashed)
	}
	swap(-1)

	require.Equal(f, before, f.everything())
	require.Contains(f, fmt.Sprint(f.server.Row(f, body)), `'it''s \\ FOR EACH ROW'`)
	require.Equal(f, shadowID, ids("parent"), "no index of the shadow is built anew")
	f.exec("INSERT INTO hidden.t VALUES (3)", "INSERT INTO other VALUES (3)", "DELETE FROM parent WHERE id = 2")
	require.Empty(f, f.lines("SELECT id AS line FROM shop.child"))
	require.Error(f, f.server.TryExec("INSERT INTO hidden.t VALUES (1)"))
	return crashed
}

func FuzzSplitTrigger(f *testing.F) {
	f.Add("CREATE DEFINER=`a`@`%` TRIGGER \"row\" BEFORE INSERT ON `each` FOR EACH ROW SET @a = 'FOR EACH ROW'")
	f.Fuzz(func(t *testing.T, create string) {
		head, body := splitTrigger(create)
		require.True(t, strings.HasPrefix(create, head) && strings.HasSuffix(create, body) && len(head)+len(body) <= len(create))
	})
}
