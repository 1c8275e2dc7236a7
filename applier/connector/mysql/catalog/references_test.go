package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyItsPlaceMakesAWordAColumn(t *testing.T) {
	// The columns are the words that start with a capital and go on in lower case.
	for _, expression := range []string{
		"cast(Date as date) > date '2020-01-01' and convert(Time, time) is not unknown",
		"At + interval Day day < timestampadd(day, Month, extract(year from Year))",
		"case End when binary Text then not Status else Value end",
		"convert(Name using latin1) collate latin1_bin not like _latin1'a' escape Escape",
		"trim(leading Pad from substring(Text from Start for Count)) not between Low and High",
		"cast(Doc->'$.a' as unsigned array) or Year mod Month in (Day, null, x'00', n'a')",
		"json_value(Doc, '$.a' returning date default '2020-01-01' on empty) = get_format(date, Code)",
	} {
		want := expression
		for word := range strings.FieldsFuncSeq(expression, func(r rune) bool { return !isWordByte(byte(r)) }) {
			if word != strings.ToLower(word) {
				want = strings.Replace(want, word, "`?`", 1)
			}
		}
		assert.Equal(t, want, RenameColumns(expression, 1, func(string) string { return "?" }))
	}
	assert.Equal(t, "PARTITION BY LIST COLUMNS (`?`) (PARTITION `date` VALUES IN (NULL) COMMENT = 'a')",
		RenameColumns("PARTITION BY LIST COLUMNS (`date`) (PARTITION `date` VALUES IN (NULL) COMMENT = 'a')", 0, func(string) string { return "?" }))
}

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
