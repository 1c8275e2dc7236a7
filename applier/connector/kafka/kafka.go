// Package kafka produces messages to Kafka topics, partitioned by key. It creates missing topics, and
// sends in transactions where the brokers allow it, so that they refuse a runner that has been replaced.
package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// retryTimeout is how long the client may retry by itself before the job hears of an outage.
const retryTimeout = 30 * time.Second

// headerID is the record header that holds a message's ID. A tombstone has it nowhere else.
const headerID = "message_id"

// Connectors returns the connector of kafka://.
func Connectors() []endpoint.Connector {
	return []endpoint.Connector{{
		Scheme: "kafka",
		Syntax: endpoint.Syntax{DefaultPort: "9092", FileOptions: []string{"tls_ca", "tls_cert", "tls_key"}},
		Can:    endpoint.Capabilities{Changes: true, Messages: true},
		OpenWriter: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
			w, err := Open(ctx, settings)
			return endpoint.WriterParts{Writer: w, Remove: w.Remove, CheckNames: w.CheckNames}, err
		},
	}}
}

type sink struct {
	url    endpoint.URL
	config config
	client *kgo.Client
	// byKey is the Java client's choice of partition.
	byKey      kgo.TopicPartitioner
	partitions map[string]int32
	byTable    map[model.Name]topic
}

// Open connects to a Kafka cluster.
func Open(ctx context.Context, settings endpoint.WriterSettings) (*message.Writer, error) {
	config, err := configOf(settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.URL, err)
	}
	client, err := kgo.NewClient(config.client...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.URL, err)
	}
	s := &sink{
		url: settings.URL, config: config, client: client, byKey: kgo.StickyKeyPartitioner(nil).ForTopic(""),
		partitions: map[string]int32{}, byTable: map[model.Name]topic{},
	}
	limited, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	if err := client.Ping(limited); err != nil {
		client.Close()
		return nil, s.classify(ctx, err)
	}
	options := message.OptionsOf(settings)
	options.Partitioned, options.MaxBytes = true, int(config.messageBytes)-recordOverhead
	fenced, err := s.fence(ctx, settings)
	if err != nil {
		return nil, err
	}
	return message.NewWriter(fenced, options)
}

func (s *sink) Send(ctx context.Context, messages []message.Message) (err error) {
	records := make([]*kgo.Record, 0, len(messages))
	for i := range messages {
		if records, err = s.appendRecords(ctx, records, &messages[i]); err != nil {
			return s.classify(ctx, err)
		}
	}
	return s.classify(ctx, s.produce(ctx, records))
}

// appendRecords appends a record for each partition that is to get the message.
func (s *sink) appendRecords(ctx context.Context, records []*kgo.Record, m *message.Message) ([]*kgo.Record, error) {
	headers := []kgo.RecordHeader{{Key: headerID, Value: m.ID}}
	if m.NewKey != nil {
		headers = append(headers, kgo.RecordHeader{Key: "__debezium.newkey", Value: m.NewKey})
	} else if m.OldKey != nil {
		headers = append(headers, kgo.RecordHeader{Key: "__debezium.oldkey", Value: m.OldKey})
	}
	add := func(to topic, partition int32) {
		records = append(records, &kgo.Record{Topic: to.name, Partition: partition, Key: m.Key, Value: m.Value, Headers: headers})
	}
	if m.Kind == message.Definition && s.config.ddlTopic != "" {
		to, err := s.topicNamed(ctx, s.config.ddlTopic)
		add(to, 0)
		return records, err
	}
	to, err := s.topicOf(ctx, m.Table)
	if err != nil {
		return nil, err
	}
	if m.Kind == message.Row || m.Kind == message.Tombstone {
		key := m.Key
		if m.Keyless {
			key = []byte(m.Table.String())
		}
		add(to, int32(s.byKey.Partition(&kgo.Record{Key: key}, int(to.partitions))))
		return records, nil
	}
	// What concerns a whole table is in order with each of its keys only if every partition has it.
	for partition := range to.partitions {
		add(to, partition)
	}
	if m.Former != (model.Name{}) {
		former, err := s.topicOf(ctx, m.Former)
		if err != nil {
			return nil, err
		} else if former != to {
			for partition := range former.partitions {
				add(former, partition)
			}
		}
	}
	return records, nil
}

// produce returns once all replicas in sync have every record.
func (s *sink) produce(ctx context.Context, records []*kgo.Record) error {
	ctx, cancel := context.WithTimeout(ctx, retryTimeout)
	defer cancel()
	var (
		mu      sync.Mutex
		failure error
		waiting sync.WaitGroup
	)
	acknowledge := func(record *kgo.Record, err error) {
		defer waiting.Done()
		mu.Lock()
		defer mu.Unlock()
		if err != nil && failure == nil {
			failure = fmt.Errorf("topic %s: %w", record.Topic, err)
			cancel() // no later record may overtake this one
		}
	}
	waiting.Add(len(records))
	for _, record := range records {
		s.client.Produce(ctx, record, acknowledge)
	}
	// ProduceSync would ignore ctx while a request is unanswered.
	err := s.client.Flush(ctx)
	if err == nil {
		waiting.Wait()
	}
	mu.Lock()
	defer mu.Unlock()
	return cmp.Or(failure, err)
}

// classify takes any error for retryable, but for a broker's final refusal and a certificate that is not trusted.
func (s *sink) classify(ctx context.Context, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	err = fmt.Errorf("%s: %w", s.url, err)
	if errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) {
		return fmt.Errorf("%w Set max_message_bytes in the URL to the topic's max.message.bytes, or raise both", err)
	} else if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: name its authority with tls_ca in the URL", err)
	}
	// A new client starts a new sequence, and a broker that comes back is there to hold a replica.
	recoverable := isAny(err, kerr.OutOfOrderSequenceNumber, kerr.UnknownProducerID, kerr.InvalidProducerEpoch, kerr.InvalidReplicationFactor)
	if refusal, is := errors.AsType[*kerr.Error](err); is && !refusal.Retriable && !recoverable {
		return err
	}
	return endpoint.Retryable(err)
}

// Confirm has nothing to wait for: Send does.
func (*sink) Confirm(context.Context) error { return nil }

func (s *sink) Close() { s.client.Close() }
