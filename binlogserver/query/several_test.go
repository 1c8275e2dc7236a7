package query

import (
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSeveralStatementsAreSplit(t *testing.T) {
	session, _ := newTestSession(t)
	for sql, want := range map[string][]string{
		";":                               {""},
		"SET @a = ';';; -- one":           {"SET @a = ';'"},
		"TABLE `a;b`;TABLE c;":            {"TABLE `a;b`", "TABLE c"},
		"SELECT 1 /* ; */; # ;\nCOMMIT":   {"SELECT 1 /* ; */", "# ;\nCOMMIT"},
		"/*!40101 BEGIN */; FLUSH TABLES": {"BEGIN", "FLUSH LOCAL  TABLES"},
	} {
		routes, err := session.RouteSeveral(sql)
		require.NoError(t, err, sql)
		var got []string
		for _, route := range routes {
			got = append(got, strings.TrimSpace(route.SQL))
		}
		assert.Equal(t, want, got, sql)
	}
}

func TestOneStatementRefusesTheWholeQuery(t *testing.T) {
	session, _ := newTestSession(t)
	for _, other := range []string{
		"DELETE FROM t", "/*!50000 TABLE t; DELETE FROM t */", "TABLE t INTO OUTFILE 'x'", "SET @a = 1", "USE app", "SHOW MASTER STATUS", "SELECT @@gtid_executed", "",
	} {
		routes, err := session.RouteSeveral("SELECT 1 FROM t;" + other + ";TABLE t")
		require.Error(t, err, other)
		assert.EqualValues(t, mysql.ER_OPTION_PREVENTS_STATEMENT, asMyError(err, 0, "").Code, other)
		assert.Empty(t, routes, other)
	}
}

func TestLimitsOfSeveralStatements(t *testing.T) {
	session, _ := newTestSession(t)
	const statement = "show create table `app`.`notes`;"
	full := strings.Repeat(statement, maxStatements)
	routes, err := session.RouteSeveral(full)
	require.NoError(t, err)
	require.Len(t, routes, maxStatements)
	_, err = session.RouteSeveral(full + statement)
	require.ErrorContains(t, err, "more than 100000 statements")
	_, err = session.RouteSeveral(statement + "SELECT 1" + strings.Repeat(",1", maxTokens))
	require.ErrorContains(t, err, "more than 8192 tokens")
}

func FuzzRouteSeveral(f *testing.F) {
	for _, seed := range []string{"TABLE a;TABLE `b;`;", "SELECT ';' /*!40100 ; */; -- ;", "BEGIN;;FLUSH TABLES"} {
		f.Add(seed)
	}
	session, _ := newTestSession(f)
	f.Fuzz(func(t *testing.T, sql string) {
		routes, err := session.RouteSeveral(sql)
		require.Equal(t, err == nil, len(routes) > 0)
		for _, route := range routes {
			if route.Target != Member {
				_, err = session.Route(route.SQL)
				require.NoError(t, err, "what is sent must pass the check of a single statement")
			}
		}
	})
}
