package conflict

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlySQLThatBuildsAValueIsADocument(t *testing.T) {
	for _, sql := range []string{`CAST(-1.50 AS JSON)`, `JSON_ARRAY(1e+21,5.,_binary'a\')',CAST(TIME'32:00:00' AS JSON))`, `(SELECT CAST(v AS JSON) FROM JSON_TABLE('1','$' COLUMNS(v BLOB PATH '$')) AS typed)`} {
		assert.True(t, isDocument(sql), sql)
	}
	for _, sql := range []string{"", "1", "CAST(1 AS JSON", "CAST(1 AS JSON),1", "CAST(1 AS JSON) ", "SELECT CAST(1 AS JSON)", "CAST(SLEEP(1) AS JSON)", "CAST(`v` AS JSON)",
		`CAST("a" AS JSON)`, "CAST(1 /*! AS */ JSON)", "CAST(1 -- \n AS JSON)", "CAST(@v AS JSON)", "CAST('a AS JSON)", "CAST(1; AS JSON)"} {
		assert.False(t, isDocument(sql), sql)
	}
}
