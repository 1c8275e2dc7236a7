//go:build compat

package kafka

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"binraft/internal/test/testbed"
)

func TestExactlyOnceThroughABrokersRestart(t *testing.T) {
	broker := testbed.StartBroker(t, nil)
	exactlyOnce(t, broker.Kafka, func() {
		broker.Kill()
		broker.Start(t)
	})
}

func TestBroker(t *testing.T) {
	broker, s := testbed.StartBroker(t, nil), startShop(t, 200)
	t.Run("compacted", func(t *testing.T) { testCompacted(t, broker, s) })
	t.Run("too_large", func(t *testing.T) { testTooLarge(t, broker, s) })
	t.Run("sasl_and_tls", func(t *testing.T) { testSecure(t, broker, s) })
}

func testCompacted(t *testing.T, broker *testbed.Broker, s *shop) {
	compacted := []string{"cleanup.policy", "compact", "segment.ms", "1", "min.cleanable.dirty.ratio", "0"}
	for _, topic := range []string{".compact.items", ".compact.visits", ".message.items"} {
		broker.CreateTopic(t, topic, 1, compacted...)
	}
	job := s.job(t, "compact", broker.URL(".compact.{table}"), "format: debezium")
	job.Fails(t, "cdc.compact.visits", "set its cleanup.policy to delete")
	require.Zero(t, testbed.Run(t, testbed.Command(t, "job", "reset", job.Path)).ExitCode)

	withMessage := s.job(t, "message", broker.URL(".message.{table}"), "format: debezium, skipped.operations: none")
	for _, j := range []*testbed.Job{job, withMessage} {
		j.Add(t, "exclude: [shop.visits]")
		j.RunUntil(t, s.source.Executed(t))
	}
	s.source.Exec(t, "UPDATE shop.items SET price = 1")
	testbed.Eventually(t, "a compaction", func() error {
		s.source.Exec(t, "UPDATE shop.items SET price = price + 1 WHERE id = 1") // the last segment is never compacted
		job.RunUntil(t, s.source.Executed(t))
		if got := len(broker.Records(t, ".compact.items")[0]); got >= 400 {
			return fmt.Errorf("the topic has %d records", got)
		}
		return nil
	})
	s.source.Exec(t, "TRUNCATE shop.items")
	s.fill(t, "items", 0, 3)
	job.RunUntil(t, s.source.Executed(t))
	var live []string
	for _, record := range broker.Records(t, ".compact.items")[0] {
		if live = slices.DeleteFunc(live, func(key string) bool { return key == string(record.Key) }); record.Value != nil {
			live = append(live, string(record.Key))
		}
	}
	require.Equal(t, []string{`{"id":0}`, `{"id":1}`, `{"id":2}`}, live, "compaction keeps only these")

	withMessage.RunUntil(t, s.source.Executed(t))
	records := broker.Records(t, ".message.items")[0]
	require.Contains(t, string(records[len(records)-4].Value), `"op":"t"`)
}

func testTooLarge(t *testing.T, broker *testbed.Broker, s *shop) {
	s.source.Exec(t, "CREATE TABLE shop.large (id INT PRIMARY KEY, body LONGBLOB)",
		"INSERT INTO shop.large VALUES (1, 'small'), (2, REPEAT(RANDOM_BYTES(1024), 1500))")
	defer s.source.Exec(t, "DROP TABLE shop.large")
	s.job(t, "bad", broker.URL(".bad.{table}"), "format: maxwell").Fails(t, "shop.large", "the target takes")
	const raised = ".{table}?max_message_bytes=3000000"
	s.job(t, "refused", broker.URL(".refused"+raised), "format: maxwell").Fails(t, "cdc.refused.large", "raise the topic's max.message.bytes")
	broker.CreateTopic(t, ".roomy.large", 1, "max.message.bytes", "3000000")
	s.job(t, "roomy", broker.URL(".roomy"+raised), "format: maxwell").RunUntil(t, s.source.Executed(t))
	require.Len(t, broker.Records(t, ".roomy.large")[0], 2)
}

// testSecure has the manual's ACLs, and no others.
func testSecure(t *testing.T, broker *testbed.Broker, s *shop) {
	url := func(password, mechanism string) string {
		return fmt.Sprintf("kafka://%s:%s@%s/cdc.%s.{table}?sasl=%[4]s&tls_ca=%s&tls_cert=%s&tls_key=%s",
			testbed.KafkaUser, password, broker.Secure, mechanism, broker.Authority.CA, broker.Authority.Cert, broker.Authority.Key)
	}
	s.job(t, "wrong", url("kafka-Secret-2", "plain"), "format: canal").Fails(t, "SASL_AUTHENTICATION_FAILED")
	s.job(t, "denied", url(testbed.KafkaPassword, "plain"), "exactly_once: true").Fails(t, "binraft.denied.checkpoint", "AUTHORIZATION_FAILED")

	broker.Allow(t, kmsg.ACLResourceTypeTransactionalId, "binraft.cdc-", kmsg.ACLOperationWrite)
	for _, prefix := range []string{"cdc", "binraft.cdc-"} {
		broker.Allow(t, kmsg.ACLResourceTypeTopic, prefix, kmsg.ACLOperationCreate, kmsg.ACLOperationWrite, kmsg.ACLOperationRead, kmsg.ACLOperationDescribeConfigs)
	}
	mechanisms, jobs := []string{"plain", "scram-sha-256", "scram-sha-512"}, []*testbed.Job{}
	for i, mechanism := range mechanisms {
		jobs = append(jobs, s.job(t, "cdc-"+mechanism, url(testbed.KafkaPassword, mechanism), fmt.Sprint("format: debezium, exactly_once: ", i > 0)))
		jobs[i].RunUntil(t, s.source.Executed(t))
	}
	s.source.Exec(t, "TRUNCATE shop.items")
	s.fill(t, "items", 10, 5)
	for i, job := range jobs {
		job.RunUntil(t, s.source.Executed(t))
		require.NotContains(t, job.Log(), "gives no transactions")
		require.NotContains(t, job.Log(), testbed.KafkaPassword)
		prefixed := *broker.Kafka
		prefixed.Prefix += "." + mechanisms[i]
		requireEachOnce(t, s, &prefixed, "items")
	}
}
