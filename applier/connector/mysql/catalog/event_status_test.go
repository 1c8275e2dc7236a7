package catalog

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func TestParseEventChange(t *testing.T) {
	t.Parallel()
	session := model.Session{Schema: "shop"}
	e, other := model.Name{Schema: "shop", Table: "e"}, model.Name{Schema: "old", Table: "enable"}
	on, off := new(true), new(false)
	for sql, want := range map[string]EventChange{
		"CREATE DEFINER=`a`@`%` EVENT e ON SCHEDULE EVERY 1 DAY COMMENT 'disable' DO ALTER TABLE t DISABLE KEYS": {"CREATE", false, e, e, on},
		"create event if not exists shop.e on schedule at (now() + interval 1 day) disable on slave do set @a=1": {"CREATE", true, e, e, off},
		"ALTER EVENT e ENABLE":                            {"ALTER", false, e, e, on},
		"ALTER EVENT e /* ENABLE */ RENAME TO old.enable": {"ALTER", false, e, other, nil},
		"ALTER EVENT e ON SCHEDULE EVERY @enable HOUR":    {"ALTER", false, e, e, nil},
		"DROP EVENT IF EXISTS`shop`.`e`":                  {"DROP", true, e, e, nil},
	} {
		got, isEvent := ParseEventChange(sql, session)
		require.True(t, isEvent, sql)
		require.Equal(t, want, got, sql)
	}
	for _, sql := range []string{"", "BEGIN", "CREATE TABLE event (id INT)", "GRANT EVENT ON *.* TO a", "ALTER EVENT e COMMENT 'cut"} {
		_, isEvent := ParseEventChange(sql, session)
		require.False(t, isEvent, sql)
	}
}
