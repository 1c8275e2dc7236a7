package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/test/testbed"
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
		if err := mustOpen(t, broker, c[0], "canal").CheckNames(t.Context(), []*model.Table{tableNamed(c[1]), tableNamed(c[2])}); c[3] == "" {
			require.NoError(t, err, c)
		} else {
			require.ErrorContains(t, err, c[3], c)
		}
	}
}

func TestBareKeysOfTwoTablesNeedATopicThatIsNotCompacted(t *testing.T) {
	broker := testbed.StartKafka(t)
	broker.CreateTopic(t, ".compacted", 1, "cleanup.policy", "compact")

	tables := []*model.Table{tableNamed("a"), tableNamed("b")}
	require.ErrorContains(t, mustOpen(t, broker, ".compacted", "debezium").CheckNames(t.Context(), tables), "is compacted")
	require.NoError(t, mustOpen(t, broker, ".compacted", "maxwell").CheckNames(t.Context(), tables))
	require.NoError(t, mustOpen(t, broker, ".plain", "debezium").CheckNames(t.Context(), tables))
}
