package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"binraft/internal/clock"
)

// The times that ask ListOffsets for a partition's first offset, and for the one after its last.
const earliest, latest = -2, -1

const fetchBytes = 1 << 20

// offsets returns the earliest or the latest offset of each partition.
func (c *cluster) offsets(ctx context.Context, of topic, which int64) ([]int64, error) {
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: of.name}}
	for partition := range of.partitions {
		request.Topics[0].Partitions = append(request.Topics[0].Partitions,
			kmsg.ListOffsetsRequestTopicPartition{Partition: partition, CurrentLeaderEpoch: -1, Timestamp: which})
	}
	offsets := make([]int64, of.partitions)
	return offsets, retry(ctx, of, func(ctx context.Context) error {
		reply, err := request.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		for _, t := range reply.Topics {
			for _, p := range t.Partitions {
				offsets[p.Partition], err = p.Offset, errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
			}
		}
		return err
	})
}

// retry repeats a read while the topic's leaders change.
func retry(ctx context.Context, of topic, read func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	for {
		if err := read(ctx); err == nil {
			return nil
		} else if !kerr.IsRetriable(err) || clock.Sleep(ctx, metadataPause) != nil {
			return fmt.Errorf("reading the topic %s: %w", of.name, err)
		}
	}
}

// reader fetches one partition. Unlike a consumer, it tells how far it has come where offsets have no record, as after a compaction.
type reader struct {
	cluster   *cluster
	topic     topic
	partition int32
	// committed leaves out what transactions have not committed. Otherwise their records come, and the marks that end them.
	committed bool
	next      int64
	// leader is nil until it is known.
	leader *kgo.Broker
}

// fetch returns the next records, for which it waits up to a time.
func (r *reader) fetch(ctx context.Context, wait time.Duration) (fetched kgo.FetchPartition, _ error) {
	request, from := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.FetchOffset, from.PartitionMaxBytes = r.partition, r.next, fetchBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: r.topic.name, TopicID: r.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	request.MinBytes, request.MaxWaitMillis = 1, int32(wait.Milliseconds())
	options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: !r.committed, Offset: r.next, Topic: r.topic.name, Partition: r.partition}
	if r.committed {
		request.IsolationLevel, options.IsolationLevel = 1, kgo.ReadCommitted()
	}
	err := retry(ctx, r.topic, func(ctx context.Context) error {
		leader, err := r.takeLeader(ctx)
		if err != nil {
			return err
		}
		reply, err := request.RequestWith(ctx, leader)
		if err != nil {
			return err
		} else if len(reply.Topics) == 0 || len(reply.Topics[0].Partitions) == 0 {
			return cmp.Or[error](kerr.ErrorForCode(reply.ErrorCode), kerr.LeaderNotAvailable)
		}
		var next int64
		if fetched, next = kgo.ProcessFetchPartition(options, &reply.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil); fetched.Err == nil {
			r.leader, r.next = leader, next
		}
		return fetched.Err
	})
	return fetched, err
}

// takeLeader forgets the leader, so that only a fetch which succeeds keeps it.
func (r *reader) takeLeader(ctx context.Context) (*kgo.Broker, error) {
	if known := r.leader; known != nil {
		r.leader = nil
		return known, nil
	}
	described, err := r.cluster.describe(ctx, r.topic.name)
	for _, p := range described.Partitions {
		if p.Partition == r.partition && p.Leader >= 0 {
			return r.cluster.client.Broker(int(p.Leader)), nil
		}
	}
	return nil, cmp.Or[error](err, kerr.LeaderNotAvailable)
}
