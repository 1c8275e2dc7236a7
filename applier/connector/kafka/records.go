package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/message"
	"binraft/applier/model"
)

// The headers of every record: a message's ID, which a tombstone has nowhere else, and the job's name, by which a sweep spares another's rows.
const headerID, headerJob = "message_id", "binraft_job"

// send gives each message to its partitions.
func (t *topics) send(ctx context.Context, producer *kgo.Client, messages []message.Message) (err error) {
	records := make([]*kgo.Record, 0, len(messages))
	for i := range messages {
		if records, err = t.appendRecords(ctx, records, &messages[i]); err != nil {
			return t.classify(ctx, err)
		}
	}
	if err := produce(ctx, producer, records); err != nil || len(records) == 0 {
		return t.classify(ctx, err)
	}
	// The mark that ends the transaction comes before the table's next row.
	if t.afterSent = records[len(records)-1].Offset + 1; producer != t.client {
		t.afterSent++
	}
	return nil
}

// appendRecords appends a record for each partition that is to get the message.
func (t *topics) appendRecords(ctx context.Context, records []*kgo.Record, m *message.Message) ([]*kgo.Record, error) {
	headers := []kgo.RecordHeader{{Key: headerID, Value: m.ID}, {Key: headerJob, Value: t.jobHeader}}
	if m.NewKey != nil {
		headers = append(headers, kgo.RecordHeader{Key: "__debezium.newkey", Value: m.NewKey})
	} else if m.OldKey != nil {
		headers = append(headers, kgo.RecordHeader{Key: "__debezium.oldkey", Value: m.OldKey})
	}
	add := func(to topic, partition int32) {
		records = append(records, &kgo.Record{Topic: to.name, Partition: partition, Key: m.Key, Value: m.Value, Headers: headers})
	}
	if m.Kind == message.Definition && t.config.ddlTopic != "" {
		to, err := t.named(ctx, t.config.ddlTopic)
		add(to, 0)
		return records, err
	}
	to, err := t.of(ctx, m.Table)
	if err != nil {
		return nil, err
	}
	if m.Cancels != nil {
		add(to, *m.Cancels)
		return records, nil
	} else if m.Kind == message.Row || m.Kind == message.Tombstone {
		key := m.Key
		if m.Keyless {
			key = []byte(m.Table.String())
		}
		add(to, int32(t.byKey.Partition(&kgo.Record{Key: key}, int(to.inUse))))
		return records, nil
	}
	// What concerns a whole table is in order with each of its keys only if every partition has it.
	for partition := range to.partitions {
		add(to, partition)
	}
	if m.Former != (model.Name{}) {
		former, err := t.of(ctx, m.Former)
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
