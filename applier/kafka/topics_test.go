package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/testbed"
)

func TestTablesKeepDistinctTopics(t *testing.T) {
	broker := testbed.StartKafka(t)
	for _, c := range [][4]string{
		{".{table}", "订单", "用户", "share the topic"},
		{".{table}", "a.b", "a_b", "a dot and an underscore"},
		{".{table}?ddl_topic=" + broker.Prefix + ".ddl", "a", "ddl", "with all DDL"},
		{".{table}", "订单", "用户表", ""},
		{".{schema}", "订单", "用户", ""},
	} {
		if err := mustOpen(t, broker, c[0], "canal").CheckNames([]*model.Table{tableNamed(c[1]), tableNamed(c[2])}); c[3] == "" {
			require.NoError(t, err, c)
		} else {
			require.ErrorContains(t, err, c[3], c)
		}
	}
}
