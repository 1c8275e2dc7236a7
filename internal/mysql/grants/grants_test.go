package grants_test

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/test/testbed"
)

// TestAgainstMySQL compares each verdict with what the server allows. It runs on the version in BINRAFT_TEST_MYSQL, if that is set.
func TestAgainstMySQL(t *testing.T) {
	version := cmp.Or(os.Getenv("BINRAFT_TEST_MYSQL"), testbed.MySQL84)
	server := testbed.StartMySQL(t, testbed.MySQLOptions{Version: version})
	schemas := []string{"shop", "my_shop", "myxshop", "a`b.c"}
	for _, schema := range schemas {
		name := strings.TrimSuffix(grants.Schema(schema).String(), ".*")
		server.Exec(t, "CREATE DATABASE "+name, "CREATE TABLE "+name+".t (id INT, `x, DELETE, y` INT)")
	}
	type probe struct {
		need      grants.Need
		statement string
	}
	probes := []probe{
		{grants.Need{Privilege: "SYSTEM_VARIABLES_ADMIN"}, "SET GLOBAL max_connections = 100"},
		{grants.Need{Privilege: "SESSION_VARIABLES_ADMIN"}, "SET sql_log_bin = 0"},
		{grants.Need{Privilege: "REPLICATION CLIENT"}, "SHOW BINARY LOGS"},
	}
	for _, schema := range schemas {
		table := grants.Table(schema, "t")
		probes = append(probes, probe{grants.Need{Privilege: "SELECT", On: table}, "SELECT * FROM " + table.String()},
			probe{grants.Need{Privilege: "DELETE", On: table}, "DELETE FROM " + table.String()})
	}
	// In the statements, U is the account and R a role.
	cases := [][]string{
		{"DO 0"},
		{"GRANT ALL ON *.* TO U WITH GRANT OPTION"},
		{"GRANT SUPER ON *.* TO U", "GRANT ALL ON `a``b.c`.* TO U"},
		{"GRANT SELECT ON my_shop.* TO U", "GRANT DELETE ON `my\\_shop`.* TO U"},
		{"GRANT SELECT ON `%`.* TO U", "GRANT DELETE ON `my%`.* TO U"},
		{"GRANT SELECT ON `sh%`.* TO U", "GRANT DELETE ON shop.* TO U", "GRANT SELECT ON `MY%`.* TO U"},
		{"GRANT DELETE ON `%shop`.* TO U", "GRANT SELECT ON my_shop.t TO U", "GRANT SELECT (id), INSERT (`x, DELETE, y`) ON `a``b.c`.t TO U"},
	}
	if version != testbed.MySQL57 {
		cases = append(cases, [][]string{
			{"GRANT ALL ON *.* TO R", "GRANT R TO U"},
			{"GRANT SYSTEM_VARIABLES_ADMIN ON *.* TO R", "GRANT SELECT ON shop.* TO R", "GRANT DELETE ON shop.* TO U", "GRANT R TO U", "SET DEFAULT ROLE ALL TO U"},
			{"GRANT SELECT ON `%`.* TO R", "GRANT DELETE ON `my%`.* TO U", "GRANT DELETE ON shop.* TO U", "GRANT R TO U", "SET DEFAULT ROLE ALL TO U"},
			{"GRANT SELECT ON my_shop.* TO R", "GRANT DELETE ON `my\\_shop`.* TO U", "GRANT R TO U", "SET DEFAULT ROLE ALL TO U"},
			{"SET GLOBAL partial_revokes = ON", "GRANT SELECT, DELETE ON *.* TO U", "REVOKE SELECT ON shop.* FROM U", "REVOKE DELETE ON my_shop.* FROM U", "GRANT DELETE ON my_shop.t TO U"},
			{"GRANT SELECT ON my_shop.* TO U", "GRANT DELETE ON `%`.* TO U"},
			{"GRANT ALL ON *.* TO R", "REVOKE ALL ON shop.* FROM R", "GRANT R TO U", "SET DEFAULT ROLE ALL TO U"},
		}...)
	}
	for i, statements := range cases {
		t.Run(strings.Join(statements, "; "), func(t *testing.T) {
			user := fmt.Sprint("u", i)
			server.Exec(t, "CREATE USER "+user+" IDENTIFIED BY 'secret', r"+user)
			for _, statement := range statements {
				server.Exec(t, regexp.MustCompile(`\b[UR]\b`).ReplaceAllStringFunc(statement, strings.NewReplacer("U", user, "R", "r"+user).Replace))
			}
			connect := func(settings string) *client.Conn {
				conn, err := client.Connect(t.Context(), client.Endpoint{Addr: server.Addr, User: user, Password: "secret"})
				require.NoError(t, err)
				t.Cleanup(conn.Close)
				require.NoError(t, conn.Exec("SET "+settings))
				return conn
			}
			var report grants.Report
			for _, settings := range []string{"sql_mode = ''", "sql_mode = 'ANSI_QUOTES'", "sql_quote_show_create = 0"} {
				conn := connect(settings)
				account := report.Check(conn)
				for _, p := range probes {
					err := conn.Exec(p.statement)
					require.Equal(t, err == nil, account.Meets(p.need), "%s: %v", p.statement, err)
					// A need of the whole schema yields the statement that can hide a pattern.
					p.need.On.Table = ""
					report.Require(account, p.need)
				}
			}
			for _, grant := range regexp.MustCompile(`(?m)^ +GRANT .*;$`).FindAllString(fmt.Sprint(report.Err()), -1) {
				server.Exec(t, grant)
			}
			conn := connect("sql_mode = ''")
			var after grants.Report
			for _, p := range probes {
				require.NoError(t, conn.Exec(p.statement), "after the statements of: %v", report.Err())
				after.Check(conn, p.need)
			}
			require.NoError(t, after.Err())
		})
	}
}

// shown is a server that answers SHOW GRANTS with its lines.
type shown struct {
	addr, version string
	lines         []string
}

func (s shown) Addr() string    { return s.addr }
func (s shown) Version() string { return s.version }

func (s shown) Query(statement string) (rows []client.Row, err error) {
	if statement != "SHOW GRANTS" {
		return []client.Row{{"account": "app@%", "folds": "1"}}, nil
	}
	for _, line := range s.lines {
		rows = append(rows, client.Row{"grants": line})
	}
	return rows, nil
}

func TestOneErrorListsEveryServerAndProblem(t *testing.T) {
	needs := append(grants.Each(grants.Schema("Shop"), "to copy", "SELECT", "TRIGGER", "EVENT"),
		grants.Need{Privilege: "SHOW_ROUTINE", Reason: "to see routines"}, grants.Need{Privilege: "SET_ANY_DEFINER", Reason: "to keep definers"},
		grants.Need{Privilege: "LOCK TABLES", On: grants.Schema("shop"), Or: []grants.Need{{Privilege: "RELOAD"}}, Reason: "to pin"})
	var report grants.Report
	require.NoError(t, report.Err())
	report.Note(fmt.Errorf("db0: %w", io.EOF))
	require.True(t, report.Retryable())
	report.Check(shown{"db1", "5.7.20-log", []string{"GRANT RELOAD ON *.* TO 'app'@'%'", "GRANT SELECT ON `shop`.* TO 'app'@'%'"}}, needs...)
	report.Check(shown{"db2", "8.0.33", []string{"GRANT SELECT ON *.* TO `app`@`%`", "GRANT ALL PRIVILEGES ON `shop`.* TO `app`@`%`"}}, needs...)
	require.False(t, report.Retryable())
	require.EqualError(t, report.Err(), strings.ReplaceAll(`
- db0: EOF
- 'app'@'%' on db1 lacks privileges:
    TRIGGER, EVENT on "Shop".*, to copy
    SELECT on "mysql"."proc", to see routines
    SUPER on *.*, to keep definers
  To grant them, run on db1:
    GRANT TRIGGER, EVENT ON "shop".* TO 'app'@'%';
    GRANT SELECT ON "mysql"."proc" TO 'app'@'%';
    GRANT SUPER ON *.* TO 'app'@'%';
- 'app'@'%' on db2 lacks privileges:
    SET_USER_ID on *.*, to keep definers
  To grant them, run on db2:
    GRANT SET_USER_ID ON *.* TO 'app'@'%';`, `"`, "`"))
}
