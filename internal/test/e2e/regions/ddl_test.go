package regions

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// testCrossingDDL gives each case a table of its own, so that one pair of jobs meets them all. In the statements, T is its name.
// outward and back are the trusted sides of the job that carries the DDL, and of the one that carries the writes.
func testCrossingDDL(t *testing.T, p pair, schema, outward, back string) {
	writes := []string{"INSERT INTO T VALUES (3, 3, 3), (4, 4, 4)", "UPDATE T SET v = 7, at = 7 WHERE id = 1", "DELETE FROM T WHERE id = 2"}
	cases := []struct {
		ddl, other []string
		// query gives want once the sides agree, whichever has the last word.
		query, want string
	}{
		{ddl: []string{"TRUNCATE T", "INSERT INTO T VALUES (9, 9, 9)"}, query: "SELECT v FROM T WHERE id = 9", want: "9"},
		{ddl: []string{"TRUNCATE T", "INSERT INTO T VALUES (9, 9, 9)"}, other: []string{"TRUNCATE T", "INSERT INTO T VALUES (8, 8, 8)"}},
		{ddl: []string{"ALTER TABLE T DROP v"}, query: "SELECT GROUP_CONCAT(id, '=', at ORDER BY id) FROM T", want: "1=7,3=3,4=4"},
		{ddl: []string{"ALTER TABLE T RENAME COLUMN v TO w", "RENAME TABLE T TO T_new"}, query: "SELECT GROUP_CONCAT(w ORDER BY id) FROM T_new", want: "7,3,4"},
		{ddl: []string{"ALTER TABLE T ADD n INT NOT NULL, ADD born DATETIME(6) DEFAULT NOW(6)"}, query: "SELECT GROUP_CONCAT(v ORDER BY id) FROM T", want: "7,3,4"},
		{ddl: []string{"DROP TABLE T"}},
		{ddl: []string{"DROP TABLE T", "CREATE TABLE T (id INT PRIMARY KEY, v INT, at INT)"}},
		{ddl: []string{"CREATE TABLE T_new LIKE T", "RENAME TABLE T TO T_old, T_new TO T"}},
		{ddl: []string{"ALTER TABLE T ADD w INT"}, other: []string{"ALTER TABLE T ADD w INT"}, query: "SELECT COUNT(*) FROM T", want: "3"},
	}
	named := func(i int, statements ...string) (own []string) {
		for _, statement := range statements {
			own = append(own, strings.NewReplacer(" T ", fmt.Sprintf(" t%d ", i), " T_", fmt.Sprintf(" t%d_", i)).Replace(statement+" "))
		}
		return own
	}
	const policy = "{conflict: latest, column: at, trusted: %s}"
	p.sync(t, schema, [2]string{fmt.Sprintf(policy, outward), fmt.Sprintf(policy, back)})
	var statements [2][]string
	for i, c := range cases {
		p[0].db.Exec(t, named(i, "USE "+schema, "CREATE TABLE T (id INT PRIMARY KEY, v INT, at INT)", "INSERT INTO T VALUES (1, 1, 1), (2, 2, 2)")...)
		statements[0] = append(statements[0], named(i, c.ddl...)...)
		statements[1] = append(append(statements[1], named(i, writes...)...), named(i, c.other...)...)
	}
	p.awaitAgreement(t, schema)
	p.writeWhileStopped(t, schema, statements)
	p.awaitAgreement(t, schema)
	for i, c := range cases {
		if c.query != "" {
			require.Equal(t, c.want, p[1].db.Value(t, strings.Replace(named(i, c.query)[0], "FROM ", "FROM "+schema+".", 1)), c.ddl)
		}
	}

	t.Log("other DDL on each side stops both, until the tables are equal")
	p.writeWhileStopped(t, schema, [2][]string{{"ALTER TABLE t MODIFY v BIGINT"}, {"ALTER TABLE t MODIFY v SMALLINT"}})
	for i, r := range p {
		require.NotZero(t, r.outgoing.Wait(t))
		require.Contains(t, r.outgoing.Log(), "both sides have changed it at once")
		require.Equal(t, []string{"bigint", "smallint"}[i],
			r.db.Value(t, "SELECT column_type FROM information_schema.columns WHERE table_schema = '"+schema+"' AND table_name = 't' AND column_name = 'v'"))
	}
	for _, r := range p {
		r.outgoing.Add(t, "skip: "+stoppedAt.FindStringSubmatch(r.outgoing.Log())[1])
	}
	p.writeWhileStopped(t, schema, [2][]string{{"UPDATE t SET v = 100000, at = 50"}, {"ALTER TABLE t MODIFY v BIGINT"}})
	p.awaitAgreement(t, schema)
}

var stoppedAt = regexp.MustCompile(`transaction (\S+), .* meets other DDL`)
