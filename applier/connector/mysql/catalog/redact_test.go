package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestACheckOutlivesAColumnNamedLikeItsKeyword(t *testing.T) {
	c, _ := follow(t, newShop(t), "CREATE TABLE k (date INT, a INT, CHECK (CAST('2020-01-01' AS DATE) IS NOT NULL))", "ALTER TABLE k DROP date")
	require.Len(t, c.Table(shop("k")).Checks, 1)
}

func TestTablesThatAnObjectMentions(t *testing.T) {
	for sql, want := range map[string]string{
		"CREATE VIEW v AS SELECT p.a, q.b FROM (x p, y) JOIN far.z q ON p.a = q.a, w ORDER BY k, l":                   "shop.x shop.y far.z shop.w",
		"CREATE TRIGGER g AFTER UPDATE ON x FOR EACH ROW INSERT INTO y (k, l) VALUES (NEW.k, far.f(OLD.l))":           "shop.x shop.y far.f",
		"CREATE PROCEDURE p() BEGIN SELECT k, l INTO m, n FROM x; UPDATE y, z SET k = 1, l = 2; /* and ranged */ END": "shop.x shop.y shop.z shop.ranged",
		"CREATE PROCEDURE p() PREPARE s FROM @text":                                                                   "shop.*",
	} {
		c, ddl := follow(t, newShop(t), sql)
		var names []string
		for _, name := range c.Mentioned(ddl) {
			names = append(names, name.String())
		}
		assert.Equal(t, want, strings.Join(names, " "), sql)
	}
}
