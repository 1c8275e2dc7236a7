package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"binraft/applier/endpoint"
	"binraft/internal/clock"
)

const (
	// retryTimeout is how long the client may retry by itself before the job hears of an outage.
	retryTimeout  = 30 * time.Second
	metadataPause = 100 * time.Millisecond
)

// cluster is a connection to Kafka, outside any transaction. It is safe for concurrent use.
type cluster struct {
	url     endpoint.URL
	options []kgo.Opt
	client  *kgo.Client
	// batchBytes has, by topic, the int32 that its batches must not exceed.
	batchBytes sync.Map
}

// topic is what the brokers told of one.
type topic struct {
	name       string
	id         [16]byte
	partitions int32
	// inUse is how many of them get rows, once that is decided.
	inUse int32
}

func connect(ctx context.Context, url endpoint.URL) (_ *cluster, err error) {
	c := &cluster{url: url}
	if c.options, err = clientOptions(url); err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	c.options = append(c.options, kgo.ProducerBatchMaxBytesFn(func(topic string) int32 {
		most, _ := c.batchBytes.LoadOrStore(topic, int32(defaultMessageBytes))
		return most.(int32)
	}))
	if c.client, err = kgo.NewClient(c.options...); err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	limited, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	if err := c.client.Ping(limited); err != nil {
		c.client.Close()
		return nil, c.classify(ctx, err)
	}
	return c, nil
}

// takeID returns a producer with a transactional id. The brokers abort the open transaction of its last holder, and refuse that from now on.
func (c *cluster) takeID(ctx context.Context, id string, timeout time.Duration) (*kgo.Client, error) {
	producer, err := kgo.NewClient(append(slices.Clone(c.options), kgo.TransactionalID(id), kgo.TransactionTimeout(timeout))...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	if _, _, err = producer.ProducerID(ctx); err != nil {
		producer.Close()
		return nil, err
	}
	return producer, nil
}

// ensureTopic describes a topic, which it creates from wanted if need be.
func (c *cluster) ensureTopic(ctx context.Context, wanted kmsg.CreateTopicsRequestTopic) (topic, error) {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	found, err := c.findTopic(ctx, wanted.Topic)
	if err != nil || found.partitions > 0 {
		return found, err
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	wanted.ReplicationFactor = brokerDefault
	request.Topics = []kmsg.CreateTopicsRequestTopic{wanted}
	reply, err := request.RequestWith(ctx, c.client)
	for i := 0; err == nil && i < len(reply.Topics); i++ {
		if refusal := kerr.ErrorForCode(reply.Topics[i].ErrorCode); refusal != nil && !errors.Is(refusal, kerr.TopicAlreadyExists) {
			err = fmt.Errorf("it is missing, and the job could not create it, so create it yourself: %w", refusal)
		}
	}
	for err == nil {
		if found, err = c.findTopic(ctx, wanted.Topic); err != nil || found.partitions > 0 {
			return found, err
		}
		err = clock.Sleep(ctx, metadataPause) // a new topic takes a moment to show
	}
	return topic{}, fmt.Errorf("topic %s: %w", wanted.Topic, err)
}

// findTopic gives no partitions for a topic that does not exist.
func (c *cluster) findTopic(ctx context.Context, name string) (topic, error) {
	described, err := c.describe(ctx, name)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return topic{}, fmt.Errorf("topic %s: %w", name, err)
	}
	return topic{name: name, id: described.TopicID, partitions: int32(len(described.Partitions))}, nil
}

func (c *cluster) describe(ctx context.Context, name string) (none kmsg.MetadataResponseTopic, _ error) {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &name}}
	for {
		reply, err := request.RequestWith(ctx, c.client)
		if err != nil {
			return none, err
		}
		for _, t := range reply.Topics {
			if err := kerr.ErrorForCode(t.ErrorCode); err == nil && len(t.Partitions) > 0 {
				return t, nil
			} else if err != nil && (errors.Is(err, kerr.UnknownTopicOrPartition) || !kerr.IsRetriable(err)) {
				return none, err
			}
		}
		if err := clock.Sleep(ctx, metadataPause); err != nil {
			return none, err
		}
	}
}

// setting returns one of a topic's configs.
func (c *cluster) setting(ctx context.Context, topic, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	request := kmsg.NewPtrDescribeConfigsRequest()
	request.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}}}
	reply, err := request.RequestWith(ctx, c.client)
	if err != nil {
		return "", err
	}
	for _, resource := range reply.Resources {
		for _, config := range resource.Configs {
			if config.Name == name && config.Value != nil {
				return *config.Value, nil
			}
		}
		err = kerr.ErrorForCode(resource.ErrorCode)
	}
	return "", err
}

// limitBatches keeps a topic's batches within most bytes, and within its own limit if the account may see that. It precedes the first record.
func (c *cluster) limitBatches(ctx context.Context, topic string, most int32) error {
	text, err := c.setting(ctx, topic, "max.message.bytes")
	if own, unknown := strconv.ParseInt(text, 10, 32); unknown == nil {
		most = max(min(most, int32(own)), recordOverhead)
	}
	c.batchBytes.Store(topic, most)
	if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return nil
	}
	return err
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

// classify takes any error for retryable, but for a broker's final refusal and a certificate that is not trusted.
func (c *cluster) classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	err = fmt.Errorf("%s: %w", c.url, err)
	if isAny(err, kerr.MessageTooLarge, kerr.RecordListTooLarge) {
		return fmt.Errorf("%w: raise the topic's max.message.bytes; or set max_message_bytes in the URL to that, which makes the row a bad one", err)
	} else if errors.Is(err, kerr.TopicAuthorizationFailed) {
		return fmt.Errorf("%w Allow the account Write, Read, Create and DescribeConfigs on it", err)
	} else if errors.Is(err, kerr.InvalidRecord) {
		return fmt.Errorf("%w A compacted topic takes no row of a table without a key in Debezium's format: set its cleanup.policy to delete", err)
	} else if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: name its authority with tls_ca in the URL", err)
	}
	// A new client starts a new sequence, a broker that comes back is there to hold a replica, and a new read starts at what a topic still has.
	recoverable := isAny(err, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID, kerr.InvalidProducerEpoch, kerr.InvalidReplicationFactor, kerr.OffsetOutOfRange)
	// The job's next claim tells a takeover from a transaction that timed out.
	fenced := isAny(err, kerr.ProducerFenced, kerr.InvalidTxnState, kerr.InvalidProducerIDMapping, kerr.ConcurrentTransactions, kerr.TransactionAbortable, kerr.OperationNotAttempted)
	if refusal, is := errors.AsType[*kerr.Error](err); is && !refusal.Retriable && !recoverable && !fenced {
		return err
	}
	return endpoint.Retryable(err)
}
