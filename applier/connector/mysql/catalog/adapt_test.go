package catalog

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

// tableAfter returns shop.t, and what the last of the statements did, on a server of a major version.
func tableAfter(t testing.TB, major int, statements ...string) (*model.Table, *model.DDL) {
	c := New(nil).WithSchema("shop", "latin1_swedish_ci")
	c.major = major
	var ddl *model.DDL
	for _, sql := range statements {
		var err error
		c, ddl, err = c.Follow(sql, model.Session{Schema: "shop"}, inShop)
		require.NoError(t, err)
	}
	return c.Table(shop("t")), ddl
}

func TestAdapt(t *testing.T) {
	const source = "CREATE TABLE t (rank INT, day INT, UNIQUE u (rank), KEY gone (day, rank), FOREIGN KEY (day) REFERENCES p (id))"
	found, _ := tableAfter(t, 8, "CREATE TABLE t (rank INT, day INT, UNIQUE other (rank), KEY u (day), CONSTRAINT f FOREIGN KEY (day) REFERENCES p (id))")
	for sql, want := range map[string]string{
		"ALTER TABLE t ADD lag DATE AS (date(rank) + INTERVAL day day)":    "ALTER TABLE `t` ADD `lag` DATE AS (date(`rank`) + INTERVAL `day` day)",
		"ALTER TABLE t CHANGE rank`row` INT, ALGORITHM=INSTANT, LOCK NONE": "ALTER TABLE `t` CHANGE `rank` `row` INT, ALGORITHM=DEFAULT, LOCK DEFAULT",
		"ALTER TABLE t ENGINE = InnoDB, ALGORITHM=COPY":                    "ALTER TABLE `t` ENGINE = InnoDB, ALGORITHM=COPY",
		"ALTER TABLE t TRUNCATE PARTITION ALL":                             "ALTER TABLE `t` TRUNCATE PARTITION ALL",
		"ALTER TABLE t CONVERT TO CHARSET utf8mb4":                         "ALTER TABLE `t` CONVERT TO CHARSET utf8mb4 COLLATE utf8mb4_general_ci",
		"ALTER TABLE t ADD s TEXT CHARSET utf8mb4 BINARY":                  "ALTER TABLE `t` ADD `s` TEXT CHARSET utf8mb4 BINARY",
		"ALTER TABLE t ADD n INT /*!50700 CHECK (n) */ REFERENCES p (id)":  "ALTER TABLE `t` ADD `n` INT /*!50700 */",
		"ALTER TABLE t ADD CHECK (1), ADD (CHECK (2), n INT, CHECK (3))":   "ALTER TABLE `t` LOCK=DEFAULT , ADD ( `n` INT )",
		"ALTER TABLE t DROP KEY u, DROP FOREIGN KEY t_ibfk_1":              "ALTER TABLE `t` DROP KEY `other`, DROP FOREIGN KEY `f`",
		"DROP INDEX gone ON t LOCK = NONE":                                 "ALTER TABLE `shop`.`t` LOCK=DEFAULT",
		"CREATE UNIQUE INDEX of USING BTREE ON t (rank) ALGORITHM INPLACE": "ALTER TABLE `shop`.`t` ADD UNIQUE INDEX `of` USING BTREE (`rank`)",
	} {
		_, ddl := tableAfter(t, 5, source, sql)
		assert.Equal(t, want, strings.Join(strings.Fields(Adapt(ddl, Adaptation{Found: found, Knows0900: true})), " "))
	}
	for sql, want := range map[string]string{
		"ALTER TABLE t FORCE":                   "ALTER TABLE `t` DROP x, FORCE",
		"ALTER TABLE t PARTITION BY KEY (rank)": "ALTER TABLE `t` DROP x PARTITION BY KEY (`rank`)",
		"ALTER TABLE t REBUILD PARTITION over":  "ALTER TABLE `t` REBUILD PARTITION `over`",
	} {
		_, ddl := tableAfter(t, 8, source, sql)
		assert.Equal(t, want, Adapt(ddl, Adaptation{First: []string{"DROP x"}}))
	}
	const enforced = "ALTER TABLE `t` ADD `n` INT CHECK (`n`) REFERENCES `p` (`id`)"
	_, ddl := tableAfter(t, 9, source, enforced)
	assert.Equal(t, enforced, Adapt(ddl, Adaptation{}))
}

// A shown definition does not tell whether key a gave way to the unique one, and left it its name.
func TestAKeyWhoseNameIsInDoubt(t *testing.T) {
	for _, shown := range []bool{false, true} {
		table, _ := tableAfter(t, 8, "CREATE TABLE t (a INT, b INT, KEY a (a), FOREIGN KEY (a) REFERENCES p (id))")
		if shown {
			markMayBeImplicit(table)
		}
		c, _ := follow(t, New([]*model.Table{table}), "ALTER TABLE t ADD UNIQUE (a, b), ADD KEY other (a)", "ALTER TABLE t DROP KEY a")
		assert.Equal(t, shown, c.Table(shop("t")).Unknown != "")
	}
}

func TestRespellings(t *testing.T) {
	assert.Equal(t, []string{
		"CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW SET @rank = 'rank' + `manual` + rank",
		"CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW SET @rank = 'rank' + `manual` + `rank`",
	}, Respellings("CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW SET @rank = 'rank' + manual + rank", 0))
	assert.Empty(t, Respellings("CREATE FUNCTION f() RETURNS INT RETURN ROW(1, 2) = ROW(1, 2)", 0))
}

func FuzzAdapt(f *testing.F) {
	for _, sql := range []string{"ALTER TABLE t ADD (CHECK (a), c INT REFERENCES p (id)), DROP KEY a, LOCK NONE", "CREATE INDEX b ON t (a)", "DROP INDEX a ON t",
		"ALTER TABLE t ADD s TEXT CHARSET utf8mb4 PARTITION BY HASH (a)"} {
		f.Add(sql)
	}
	table, _ := tableAfter(f, 5, "CREATE TABLE t (a INT, FOREIGN KEY (a) REFERENCES p (id))")
	c := New([]*model.Table{table})
	c.major = 5
	f.Fuzz(func(t *testing.T, sql string) {
		Respellings(sql, 0)
		if _, ddl, err := c.Follow(sql, model.Session{Schema: "shop"}, inShop); err == nil && ddl != nil && ddl.Kind == model.AlterTable {
			require.NotEmpty(t, Adapt(ddl, Adaptation{Found: table, First: []string{"FORCE"}}))
		}
	})
}
