package rules

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func (b bed) testOrdinaryDDL(t *testing.T) {
	const (
		drop        = "rules: [{table: '@.users', columns: {ssn: null}}]"
		placeholder = "CREATE TABLE _users_del (id INT AUTO_INCREMENT PRIMARY KEY)"
		swap        = "RENAME TABLE users TO _users_del, _users_gho TO users"
	)
	for name, c := range map[string]struct {
		rule, columns string
		statements    []string
	}{
		"placeholder": {dropAndSift, "id name", []string{"CREATE TABLE _users_gho LIKE users", "INSERT INTO _users_gho TABLE users", placeholder, "DROP TABLE _users_del", swap}},
		"after":       {drop, "id name b a", []string{"ALTER TABLE users ADD a INT AFTER ssn, ADD b INT DEFAULT 3 AFTER `SSN`"}},
		"after_first": {drop, "a id name", []string{"ALTER TABLE users MODIFY ssn VARCHAR(20) FIRST", "ALTER TABLE users ADD a INT AFTER ssn"}},
		"after_mask":  {maskAndSift, "id name ssn a", []string{"ALTER TABLE users ADD a INT AFTER ssn"}},
		"after_renamed": {"rules: [{table: '@.users', columns: {ssn: null, name: null, label: name}}]", "id label a",
			[]string{"ALTER TABLE users ADD a INT AFTER ssn"}},
		"dropped":  {drop, "id name", []string{"ALTER TABLE users DROP ssn"}},
		"returned": {drop, "id name", []string{"ALTER TABLE users DROP ssn", "ALTER TABLE users ADD ssn CHAR(9) DEFAULT 'secret'"}},
		"dropped_online": {drop, "id name", []string{"CREATE TABLE _users_gho LIKE users", "ALTER TABLE _users_gho DROP ssn",
			"INSERT INTO _users_gho SELECT id, name FROM users", placeholder, "DROP TABLE _users_del", swap, "DROP TABLE _users_del"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := b.scene(t, "usual_"+name, createUsers, fillUsers, "UPDATE users SET name = 'zed' WHERE id = 9")
			s.job(c.rule, "targets:", "  - url: "+b.source.URL()+"/"+s.schema+"_copy", "  - url: file://"+s.messages).run()
			s.exec(c.statements...)
			s.run()
			s.exec("INSERT INTO users (id, name) VALUES (2, 'bob')")
			s.run()
			require.Contains(t, s.sent(), "bob")
			require.NotContains(t, s.sent(), "secret")
			require.Equal(t, c.columns, b.source.Query(t, "SELECT GROUP_CONCAT(column_name ORDER BY ordinal_position SEPARATOR ' ') AS names "+
				"FROM information_schema.columns WHERE table_name = 'users' AND table_schema = '"+s.schema+"_copy'")[0]["names"])
			check := s.command("job", "check", s.edit(c.rule, s.toCopy()).Path)
			require.Zero(t, check.ExitCode, check.Stdout+check.Stderr)
		})
	}
}
