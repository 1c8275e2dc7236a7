package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/message"
	"binraft/applier/model"
)

// The headers of every record: a message's ID, which a tombstone has nowhere else, and the job's name, by which a sweep spares another's rows.
const headerID, headerJob = "message_id", "binraft_job"

// send gives each message to its partitions, and does not wait for them.
func (t *topics) send(ctx context.Context, out *outbox, messages []message.Message) error {
	p, err := out.take(ctx)
	for i := 0; err == nil && i < len(messages); i++ {
		err = t.pack(ctx, p, &messages[i])
	}
	if err != nil {
		return t.classify(ctx, err)
	} else if len(p.records) > 0 {
		t.last = &p.records[len(p.records)-1]
	}
	out.post(p)
	return nil
}

// pack adds a record for each partition that is to get the message.
func (t *topics) pack(ctx context.Context, p *parcel, m *message.Message) error {
	first := len(p.headers)
	p.headers = append(p.headers, kgo.RecordHeader{Key: headerID, Value: p.keep(m.ID)}, kgo.RecordHeader{Key: headerJob, Value: t.jobHeader})
	if m.NewKey != nil {
		p.headers = append(p.headers, kgo.RecordHeader{Key: "__debezium.newkey", Value: p.keep(m.NewKey)})
	} else if m.OldKey != nil {
		p.headers = append(p.headers, kgo.RecordHeader{Key: "__debezium.oldkey", Value: p.keep(m.OldKey)})
	}
	record := kgo.Record{Key: p.keep(m.Key), Value: p.keep(m.Value), Headers: p.headers[first:]}
	add := func(to topic, partition int32) {
		record.Topic, record.Partition = to.name, partition
		p.records = append(p.records, record)
	}
	if m.Kind == message.Definition && t.config.ddlTopic != "" {
		to, err := t.named(ctx, t.config.ddlTopic)
		add(to, 0)
		return err
	}
	to, err := t.of(ctx, m.Table)
	if err != nil {
		return err
	}
	if m.Cancels != nil {
		add(to, *m.Cancels)
		return nil
	} else if m.Kind == message.Row || m.Kind == message.Tombstone {
		add(to, t.partitionOf(m, to))
		return nil
	}
	// What concerns a whole table is in order with each of its keys only if every partition has it.
	for partition := range to.partitions {
		add(to, partition)
	}
	if m.Former == (model.Name{}) {
		return nil
	}
	former, err := t.of(ctx, m.Former)
	for partition := int32(0); former != to && partition < former.partitions; partition++ {
		add(former, partition)
	}
	return err
}

func (t *topics) partitionOf(m *message.Message, in topic) int32 {
	if t.keyed.Key = m.Key; m.Keyless {
		t.keyed.Key = []byte(m.Table.String())
	}
	return int32(t.byKey.Partition(&t.keyed, int(in.inUse)))
}
