package rules_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/test/testbed"
)

func TestAgainstMySQL(t *testing.T) {
	server := testbed.StartMySQL(t, testbed.MySQLOptions{})
	server.Exec(t, "CREATE DATABASE shop", "GRANT SELECT ON shop.* TO "+testbed.User+"@'127.0.0.1'",
		"CREATE TABLE shop.users (id BIGINT UNSIGNED PRIMARY KEY, `na``me` VARCHAR(20) CHARSET latin1, region INT, credit DECIMAL(30,2), f FLOAT, b BIT(9), e ENUM('x','y'))",
		"INSERT INTO shop.users VALUES (1, _latin1 X'EB27', 0, 12345678901234567890.10, 1.2345678, 257, 'y'), (2, 'b', 1, 0, 0, 0, 'x'), (3, 'c', 1, 0, 0, 0, 'x')")
	from := table(t, "id:int", "user:int", "name:varchar(20)")
	from.Columns[2].Charset = "latin1"
	bindAt := func(t *testing.T, rule jobfile.Rule) *rules.Route {
		rule.Table = "shop.t"
		j := job(rule)
		j.Sources[0].URL = endpoint.URL{Scheme: "mysql", Can: connector.Find("mysql").Can, User: testbed.User, Password: testbed.Password, Hosts: []string{server.Addr}}
		route, err := bindIn(t, j, from)
		require.NoError(t, err)
		return route
	}
	compute := func(t *testing.T, expression, values string) (string, error) {
		out, _, err := bindAt(t, jobfile.Rule{Columns: columns("out", expression)}).Row(row(values), 0)
		return text(out[max(0, len(out)-1):]), err
	}

	t.Run("values", func(t *testing.T) {
		for _, c := range [][3]string{
			{`lookup("shop.users", "credit", {"id": user}) + 0.01`, "1,1,a", "12345678901234567890.11"},
			{"lookup('shop.users', 'na`me', {id: user, e: 'y'})", "1,1,a", "ë'"},
			{"lookup('shop.users', 'f', {'na`me': name})", "1,1,\xeb'", "1.2345678"},
			{"lookup('shop.users', 'id', {'na`me': name})", "1,1,' OR ''='", "NULL"},
			{`lookup("shop.users", "b", {"b": 257})`, "1,1,a", "257"},
			{`lookup("shop.users", "e", {"id": user})`, "1,-1,a", "NULL"},
			{`lookup("shop.users", "e", {"id": user})`, "1,NULL,a", "NULL"},
			{"crc32(name)", "1,1,\xeb", server.Value(t, "SELECT CRC32(_latin1 X'EB')")},
			{"crc32(id * 1.50)", "1,1,a", server.Value(t, "SELECT CRC32(1 * 1.50)")},
		} {
			got, err := compute(t, c[0], c[1])
			require.NoError(t, err)
			assert.Equal(t, c[2], got, c[0])
		}
	})

	t.Run("errors", func(t *testing.T) {
		for expression, cause := range map[string]string{
			`lookup("shop.users", "id", {"region": 1})`: "several rows",
			`lookup("shop.users", "regoin", {"id": 1})`: "did you mean region?",
			`lookup("shop.nobody", "id", {"id": 1})`:    "doesn't exist",
		} {
			_, err := compute(t, expression, "1,1,a")
			assert.ErrorContains(t, err, cause)
			assert.False(t, endpoint.IsRetryable(err))
		}
	})

	t.Run("a volatile route clears the other shards", func(t *testing.T) {
		route := bindAt(t, jobfile.Rule{ShardBy: `lookup("shop.users", "region", {"id": user})`, Where: `name != "gone"`})
		require.True(t, route.Volatile)
		assert.Equal(t, "~1:>1,2,a", routed(route, 2, "", "1,2,a", false))
		assert.Equal(t, "~0:1,2,a> ~1:>1,2,a", routed(route, 2, "", "1,2,a", true))
		assert.Equal(t, "~0:1,2,a> ~1:1,2,a>1,2,b", routed(route, 2, "1,2,a", "1,2,b", false))
		assert.Equal(t, "~0:1,2,a> ~1:1,2,a>", routed(route, 2, "1,2,a", "1,2,gone", false))
		assert.Equal(t, "~0:1,9,a> ~1:1,9,a>", routed(route, 2, "1,9,a", "", false))

		server.Exec(t, "UPDATE shop.users SET region = 0 WHERE id = 2")
		testbed.Eventually(t, "the cache forgets", func() error {
			if got := routed(route, 2, "", "1,2,a", false); got != "~0:>1,2,a" {
				return fmt.Errorf("routed %s", got)
			}
			return nil
		})
	})

	t.Run("a lost source is a retryable error", func(t *testing.T) {
		route := bindAt(t, jobfile.Rule{Where: `lookup("shop.users", "region", {"id": user}) == 0`})
		_, _, err := route.Row(row("1,1,a"), 0)
		require.NoError(t, err)
		server.Kill()
		for range 2 {
			err = route.Change(model.Change{After: row("1,3,a")}, 0, func(int, model.Change) {})
			assert.True(t, endpoint.IsRetryable(err), err)
		}
	})
}
