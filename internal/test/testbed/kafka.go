package testbed

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Kafka is a broker behind a proxy, whose address it gives clients as its own.
type Kafka struct {
	*Proxy
	// Prefix starts the name of each topic.
	Prefix string
}

// advertised is a listener that gives another address as its own.
type advertised struct {
	net.Listener
	addr net.Addr
}

func (a advertised) Addr() net.Addr { return a.addr }

// StartKafka starts franz-go's kfake, which needs no Java. With TESTBED_REAL_KAFKA set, as in make compat, it starts Apache Kafka.
func StartKafka(t testing.TB) *Kafka {
	t.Helper()
	if os.Getenv("TESTBED_REAL_KAFKA") != "" {
		return StartBroker(t, nil).Kafka
	}
	addr := FreeAddr(t)
	k := kafkaAt(t, addr)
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

func kafkaAt(t testing.TB, addr string) *Kafka {
	t.Helper()
	return &Kafka{Proxy: StartProxy(t, addr), Prefix: "cdc"}
}

// URL is a job file's address of the topic Prefix + rest, which may end in a query.
func (k *Kafka) URL(rest string) string { return "kafka://" + k.Addr + "/" + k.Prefix + rest }

// withClient calls do with a new client, and with Patience.
func (k *Kafka) withClient(t testing.TB, do func(context.Context, *kgo.Client), options ...kgo.Opt) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(k.Addr))...)
	require.NoError(t, err)
	defer client.Close()
	do(ctx, client)
}

// CreateTopic creates the topic Prefix + rest. Configs are names and values in turn.
func (k *Kafka) CreateTopic(t testing.TB, rest string, partitions int32, configs ...string) {
	t.Helper()
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: k.Prefix + rest, NumPartitions: partitions, ReplicationFactor: 1}}
	for i := 0; i < len(configs); i += 2 {
		request.Topics[0].Configs = append(request.Topics[0].Configs, kmsg.CreateTopicsRequestTopicConfig{Name: configs[i], Value: &configs[i+1]})
	}
	k.withClient(t, func(ctx context.Context, client *kgo.Client) {
		reply, err := request.RequestWith(ctx, client)
		require.NoError(t, err)
		require.NoError(t, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	})
}

// DeleteTopic deletes the topic Prefix + rest.
func (k *Kafka) DeleteTopic(t testing.TB, rest string) {
	t.Helper()
	request := kmsg.NewPtrDeleteTopicsRequest()
	request.Topics = []kmsg.DeleteTopicsRequestTopic{{Topic: new(k.Prefix + rest)}}
	k.withClient(t, func(ctx context.Context, client *kgo.Client) {
		reply, err := request.RequestWith(ctx, client)
		require.NoError(t, err)
		require.NoError(t, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	})
}

// Grow gives the topic Prefix + rest more partitions.
func (k *Kafka) Grow(t testing.TB, rest string, partitions int32) {
	t.Helper()
	request := kmsg.NewPtrCreatePartitionsRequest()
	request.Topics = []kmsg.CreatePartitionsRequestTopic{{Topic: k.Prefix + rest, Count: partitions}}
	k.withClient(t, func(ctx context.Context, client *kgo.Client) {
		reply, err := request.RequestWith(ctx, client)
		require.NoError(t, err)
		require.NoError(t, kerr.ErrorForCode(reply.Topics[0].ErrorCode))
	})
	Eventually(t, "the new partitions", func() error {
		if got := len(k.Ends(t, rest)); got != int(partitions) {
			return fmt.Errorf("there are %d", got)
		}
		return nil
	})
}

// Expire removes all that the topic Prefix + rest has, as its retention would.
func (k *Kafka) Expire(t testing.TB, rest string) {
	t.Helper()
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: k.Prefix + rest}}
	for partition, end := range k.Ends(t, rest) {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.DeleteRecordsRequestTopicPartition{Partition: int32(partition), Offset: end})
	}
	k.withClient(t, func(ctx context.Context, client *kgo.Client) {
		reply, err := request.RequestWith(ctx, client)
		require.NoError(t, err)
		for _, p := range reply.Topics[0].Partitions {
			require.NoError(t, kerr.ErrorForCode(p.ErrorCode))
		}
	})
}

// The times that ask for a partition's first offset, for the one after its last, and for its newest record.
const earliestOffset, latestOffset, newestRecord = -2, -1, -3

// Times returns those of the first and the newest record of each partition of the topic Prefix + rest.
func (k *Kafka) Times(t testing.TB, rest string) (times []time.Time) {
	t.Helper()
	k.withClient(t, func(ctx context.Context, client *kgo.Client) {
		for _, p := range slices.Concat(lookUp(ctx, t, client, k.Prefix+rest, 0), lookUp(ctx, t, client, k.Prefix+rest, newestRecord)) {
			require.Positive(t, p.Timestamp, "partition %d is empty", p.Partition)
			times = append(times, time.UnixMilli(p.Timestamp))
		}
	})
	return times
}

// Ends returns the next offset of each partition of the topic Prefix + rest, and nil if there is no such topic.
func (k *Kafka) Ends(t testing.TB, rest string) (ends []int64) {
	t.Helper()
	k.withClient(t, func(ctx context.Context, client *kgo.Client) {
		ends = listOffsets(ctx, t, client, k.Prefix+rest, latestOffset)
	})
	return ends
}

func listOffsets(ctx context.Context, t testing.TB, client *kgo.Client, topic string, which int64) (offsets []int64) {
	t.Helper()
	for _, p := range lookUp(ctx, t, client, topic, which) {
		offsets = append(offsets, p.Offset)
	}
	return offsets
}

// lookUp returns what each partition has at a time, in their order.
func lookUp(ctx context.Context, t testing.TB, client *kgo.Client, topic string, which int64) (found []kmsg.ListOffsetsResponseTopicPartition) {
	t.Helper()
	Eventually(t, "the offsets of "+topic, func() error {
		describe := kmsg.NewPtrMetadataRequest()
		describe.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
		metadata, err := describe.RequestWith(ctx, client)
		if err != nil || metadata.Topics[0].ErrorCode == kerr.UnknownTopicOrPartition.Code {
			return err
		} else if err := kerr.ErrorForCode(metadata.Topics[0].ErrorCode); err != nil {
			return err
		}
		list := kmsg.NewPtrListOffsetsRequest()
		list.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
		for _, p := range metadata.Topics[0].Partitions {
			list.Topics[0].Partitions = append(list.Topics[0].Partitions,
				kmsg.ListOffsetsRequestTopicPartition{Partition: p.Partition, CurrentLeaderEpoch: -1, Timestamp: which})
		}
		reply, err := list.RequestWith(ctx, client)
		if err != nil {
			return err
		}
		found = make([]kmsg.ListOffsetsResponseTopicPartition, len(metadata.Topics[0].Partitions))
		for _, p := range reply.Topics[0].Partitions {
			if found[p.Partition] = p; p.ErrorCode != 0 {
				return kerr.ErrorForCode(p.ErrorCode)
			}
		}
		return nil
	})
	return found
}

// Records returns what each partition of the topic Prefix + rest holds, committed or not, and nil if there is no such topic.
func (k *Kafka) Records(t testing.TB, rest string) [][]*kgo.Record {
	t.Helper()
	return k.read(t, k.Prefix+rest, kgo.ReadUncommitted())
}

// Committed is Records for a read_committed consumer. It waits for the end of the transactions that are open.
func (k *Kafka) Committed(t testing.TB, rest string) [][]*kgo.Record {
	t.Helper()
	return k.read(t, k.Prefix+rest, kgo.ReadCommitted())
}

func (k *Kafka) read(t testing.TB, topic string, level kgo.IsolationLevel) (records [][]*kgo.Record) {
	t.Helper()
	k.withClient(t, func(ctx context.Context, client *kgo.Client) {
		next, ends := listOffsets(ctx, t, client, topic, earliestOffset), listOffsets(ctx, t, client, topic, latestOffset)
		if next == nil {
			return
		}
		records = make([][]*kgo.Record, len(ends))
		client.AddConsumeTopics(topic)
		for partition, end := range ends {
			for next[partition] < end {
				fetches := client.PollFetches(ctx)
				require.NoError(t, fetches.Err())
				fetches.EachRecord(func(r *kgo.Record) {
					// The marks that end transactions take offsets too.
					if next[r.Partition] = r.Offset + 1; !r.Attrs.IsControl() {
						records[r.Partition] = append(records[r.Partition], r)
					}
				})
			}
		}
	}, kgo.KeepControlRecords(), kgo.FetchIsolationLevel(level))
	return records
}
