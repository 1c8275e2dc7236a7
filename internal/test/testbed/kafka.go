package testbed

import (
	"context"
	"crypto/rand"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// KafkaVariable names the host:port of a real broker, without TLS or SASL, to use in place of kfake.
const KafkaVariable = "BINRAFT_TEST_KAFKA"

// Kafka is a broker behind a proxy. A real broker tells clients its own
// address, so there the proxy's faults reach only their first connection.
type Kafka struct {
	*Proxy
	// Prefix starts the name of each of this test's topics, as a real broker outlives it.
	Prefix string
}

// advertised is a listener that gives another address as its own.
type advertised struct {
	net.Listener
	addr net.Addr
}

func (a advertised) Addr() net.Addr { return a.addr }

// StartKafka starts franz-go's kfake, unless KafkaVariable is set.
func StartKafka(t testing.TB) *Kafka {
	t.Helper()
	k := &Kafka{Prefix: "binraft-test-" + rand.Text()[:8]}
	if broker := os.Getenv(KafkaVariable); broker != "" {
		k.Proxy = StartProxy(t, broker)
		return k
	}
	addr := FreeAddr(t)
	k.Proxy = StartProxy(t, addr)
	front, err := net.ResolveTCPAddr("tcp", k.Addr)
	require.NoError(t, err)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ListenFn(func(network, _ string) (net.Listener, error) {
		listener, err := net.Listen(network, addr)
		return advertised{listener, front}, err
	}))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return k
}

// URL is a job file's address of the topic Prefix + rest, which may end in a query.
func (k *Kafka) URL(rest string) string { return "kafka://" + k.Addr + "/" + k.Prefix + rest }

// Records returns what each partition of the topic Prefix + rest holds, and nil if there is no such topic.
func (k *Kafka) Records(t testing.TB, rest string) [][]*kgo.Record {
	t.Helper()
	topic := k.Prefix + rest
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Addr), kgo.KeepControlRecords())
	require.NoError(t, err)
	defer client.Close()

	describe := kmsg.NewPtrMetadataRequest()
	describe.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	metadata, err := describe.RequestWith(ctx, client)
	require.NoError(t, err)
	if metadata.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return nil
	}
	list := kmsg.NewPtrListOffsetsRequest()
	list.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
	for _, p := range metadata.Topics[0].Partitions {
		const latest = -1
		list.Topics[0].Partitions = append(list.Topics[0].Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, CurrentLeaderEpoch: -1, Timestamp: latest})
	}
	ends, err := list.RequestWith(ctx, client)
	require.NoError(t, err)

	records := make([][]*kgo.Record, len(metadata.Topics[0].Partitions))
	client.AddConsumeTopics(topic)
	for _, end := range ends.Topics[0].Partitions {
		require.NoError(t, kerr.ErrorForCode(end.ErrorCode))
		for int64(len(records[end.Partition])) < end.Offset {
			fetches := client.PollFetches(ctx)
			require.NoError(t, fetches.Err())
			fetches.EachRecord(func(r *kgo.Record) { records[r.Partition] = append(records[r.Partition], r) })
		}
	}
	// The marks that end transactions take offsets too.
	for i := range records {
		records[i] = slices.DeleteFunc(records[i], func(r *kgo.Record) bool { return r.Attrs.IsControl() })
	}
	return records
}
