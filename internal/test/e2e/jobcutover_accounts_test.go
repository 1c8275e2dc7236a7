package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/cutover"
	"binraft/internal/test/testbed"
)

// grantsOf returns SHOW GRANTS as one text.
func grantsOf(t *testing.T, server *testbed.MySQL, account string) (text string) {
	t.Helper()
	for _, row := range server.Query(t, "SHOW GRANTS FOR "+account) {
		for _, line := range row {
			text += line + "\n"
		}
	}
	return text
}

func (b checkBed) testAccounts(t *testing.T) {
	mover := testbed.Account{User: "mover", Password: "pw", Grants: []string{"job-source", "cutover-source"}, Schemas: []string{"my_club"}}
	b.fromURL = b.from.CreateAccount(t, mover)
	mover.Grants = []string{"job-target", "cutover-target"}
	b.toURL = b.to.CreateAccount(t, mover)
	b.from.Exec(t, "CREATE DATABASE my_club", "USE my_club", "CREATE TABLE t (id INT PRIMARY KEY, `o'dd` INT)", "CREATE TABLE old (id INT PRIMARY KEY, name TEXT, ssn TEXT)",
		"INSERT INTO t VALUES (1, 2)", "SET sql_log_bin = 0",
		"CREATE USER app IDENTIFIED BY 'app-Secret', kept IDENTIFIED BY 'source-Secret', watcher, stranger, unwanted, 'o''dd\\\\'@'10.%'",
		"CREATE USER strict IDENTIFIED BY 'first-Secret' REQUIRE SUBJECT '/CN=o''dd' AND CIPHER 'TLS_AES_256_GCM_SHA384' WITH MAX_USER_CONNECTIONS 3 MAX_QUERIES_PER_HOUR 4 "+
			"PASSWORD EXPIRE INTERVAL 9 DAY ACCOUNT LOCK PASSWORD HISTORY 2 PASSWORD REQUIRE CURRENT OPTIONAL FAILED_LOGIN_ATTEMPTS 5 PASSWORD_LOCK_TIME UNBOUNDED COMMENT 'a \"note\"'",
		"ALTER USER app IDENTIFIED BY 'next-Secret' RETAIN CURRENT PASSWORD", "CREATE ROLE reader, nested, unrelated",
		"GRANT SELECT ON my_club.* TO nested", "GRANT nested TO reader", "GRANT SELECT ON elsewhere.* TO unrelated, stranger, app",
		"GRANT reader TO app WITH ADMIN OPTION", "GRANT unrelated TO app", "SET DEFAULT ROLE ALL TO app", "GRANT INSERT ON my_club.t TO app", "GRANT PROCESS ON *.* TO app",
		"GRANT SELECT, DELETE ON `my%`.* TO kept", "GRANT SELECT ON *.* TO watcher", "GRANT ALL ON my_club.* TO unwanted", "GRANT SELECT ON my_club.t TO 'o''dd\\\\'@'10.%' WITH GRANT OPTION",
		"GRANT SELECT (name, ssn) ON my_club.old TO strict", "GRANT UPDATE (`o'dd`) ON my_club.t TO strict",
		"CREATE DEFINER = app VIEW v AS SELECT id FROM t", "CREATE PROCEDURE Tally() DO 1", "GRANT EXECUTE ON PROCEDURE Tally TO strict", "GRANT SELECT ON v TO strict")
	b.to.Exec(t, "CREATE USER kept IDENTIFIED BY 'target-Secret'", "GRANT UPDATE ON `m%`.* TO kept")
	file := b.file(t, "club", `source: {url: "FROM", binlog: "LOG"}`+"\n"+`target: {url: "TO"}`+"\ntables: [my_club.*]\naccept: [missing_objects]\n"+
		"rules: [{table: my_club.old, to: new, columns: {ssn: null, name: null, title: name}}]")
	printed := ""
	cutOver := func(flags ...string) (result cutover.Result) {
		ran := testbed.Run(t, testbed.Command(t, append([]string{"job", "cutover", file, "--json", "--max-pause", "60s"}, flags...)...))
		require.Zero(t, ran.ExitCode, ran.Stderr)
		require.NoError(t, json.Unmarshal([]byte(ran.Stdout), &result))
		printed += ran.Stdout + ran.Stderr
		return result
	}
	lacking := func(result cutover.Result) map[string]string {
		byAccount := map[string]string{}
		for _, gap := range result.Accounts.Lacking {
			byAccount[gap.Account] += strings.Join(gap.Lacks, "; ")
		}
		return byAccount
	}

	said := requireNoCutover(t, "to see accounts and their grants", file, "--accounts").Stderr
	require.Regexp(t, "GRANT CREATE USER, ROLE_ADMIN ON \\*.\\* TO 'mover'", said)
	mover.Grants = []string{"accounts-list"}
	b.from.CreateAccount(t, mover)
	b.to.CreateAccount(t, mover)

	// Without the flag they are only listed, also if the cutover then fails.
	said = requireNoCutover(t, "--switch", file, "--leave-out", "my_club.v", "--max-pause", "60s", "--switch", "false").Stderr
	for _, want := range []string{"'app'@'%' is not on mysql://mover@" + b.to.Addr + ", and has INSERT ON `my_club`.`t`; the role 'reader'@'%'",
		"'kept'@'%' on mysql://mover@" + b.to.Addr + " lacks DELETE, SELECT ON `my_club`.*", "SELECT ON *.* (global privileges are not carried)"} {
		require.Contains(t, said, want)
	}
	require.NotContains(t, said, "stranger")
	require.Empty(t, b.to.Query(t, "SELECT 1 FROM mysql.user WHERE user = 'app'"))

	mover.Grants = []string{"accounts-carry"}
	b.to.CreateAccount(t, mover)
	b.to.Exec(t, "CREATE ROLE reader", "GRANT SELECT ON payroll.* TO reader", "CREATE USER 'o''dd\\\\'")
	said = requireNoCutover(t, `"unwnated" names no account`, file, "--accounts", "--leave-out-accounts", "unwnated").Stderr
	require.Contains(t, said, "role 'reader'@'%' has privileges outside the job's schemas")
	require.Contains(t, said, "it would take over logins of")
	b.to.Exec(t, "DROP USER reader, 'o''dd\\\\'")

	result := cutOver("--accounts", "--leave-out-accounts", "unwanted")
	require.Equal(t, []string{"'app'@'%'", "'nested'@'%'", `'o\'dd\\'@'10.%'`, "'reader'@'%'", "'strict'@'%'"}, result.Accounts.Created)
	left := lacking(result)
	for _, whole := range []string{"'kept'@'%'", "'strict'@'%'", "'reader'@'%'", "'stranger'@'%'", mover.Name()} {
		require.NotContains(t, left, whole)
	}
	require.Equal(t, []string{"PROCESS ON *.*", "SELECT ON *.*"}, []string{left["'app'@'%'"], left["'watcher'@'%'"]})
	require.Contains(t, left["'unwanted'@'%'"], "ALTER ROUTINE")

	b.requireSameRows(t, "SELECT user, host, plugin, HEX(authentication_string), ssl_type, ssl_cipher, x509_subject, max_questions, max_user_connections, password_expired, "+
		"password_lifetime, account_locked, password_reuse_history, password_require_current, user_attributes FROM mysql.user WHERE user IN ('app', 'strict', 'reader') ORDER BY 1")
	for _, same := range []string{"reader", "nested", `'o''dd\\'@'10.%'`} {
		require.Equal(t, grantsOf(t, b.from, same), grantsOf(t, b.to, same))
	}
	require.Equal(t, "GRANT USAGE ON *.* TO `app`@`%`\nGRANT INSERT ON `my_club`.`t` TO `app`@`%`\nGRANT `reader`@`%` TO `app`@`%` WITH ADMIN OPTION\n", grantsOf(t, b.to, "app"))
	require.Equal(t, strings.NewReplacer("`name`, `ssn`", "`title`", "`old`", "`new`").Replace(grantsOf(t, b.from, "strict")), grantsOf(t, b.to, "strict"))
	require.Equal(t, "GRANT USAGE ON *.* TO `kept`@`%`\nGRANT UPDATE ON `m%`.* TO `kept`@`%`\nGRANT SELECT, UPDATE, DELETE ON `my\\_club`.* TO `kept`@`%`\n", grantsOf(t, b.to, "kept"))
	for _, login := range []testbed.Login{{User: "app", Password: "app-Secret"}, {User: "app", Password: "next-Secret"}, {User: "kept", Password: "target-Secret"}} {
		require.Equal(t, "1", testbed.Value(t, testbed.Connect(t, b.to.Addr, login), "SELECT id FROM my_club.v"), login.User)
	}
	require.NotRegexp(t, regexp.MustCompile(`(?i)\$A\$|244124`), printed+said)
}
