package kafka

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/kafka/liveset"
	"binraft/applier/connector/message"
	"binraft/applier/model"
)

// A sweep reads a table's topic for the rows that consumers have, and sends a delete of each.

// mark is what the checkpoint knows of a table's messages.
type mark struct {
	// From has, for each partition of the topic with that ID, an offset before which no row of the table is left.
	Topic []byte  `json:"topic"`
	From  []int64 `json:"from"`
	// Unswept tells that the table has ended, and that consumers may still have rows whose messages were gone by then.
	Unswept bool `json:"unswept,omitempty"`
}

const sweepAdvice = "Say `truncate: message` if its consumers act on a truncate, or `truncate: skip` to leave them the rows"

func errExpired(table model.Name, topic string) error {
	return fmt.Errorf("the earlier rows of %s are gone, and the topic %s no longer has all their messages, so the job cannot send a delete of each. %s",
		table, topic, sweepAdvice)
}

// Sweep implements message.Sweeper.
func (t *target) Sweep(ctx context.Context, r *message.Retraction) error {
	return t.withMark(ctx, r.Table, func(of topic, m *mark, ends []int64) error {
		starts, err := t.offsets(ctx, of, earliest)
		if err != nil {
			return t.classify(ctx, err)
		}
		expired := m.Unswept
		for partition := range starts {
			expired = expired || starts[partition] > m.From[partition]
		}
		if expired && !r.Ends {
			return errExpired(r.Table, of.name)
		}
		for partition := range of.partitions {
			from := reader{cluster: t.cluster, topic: of, partition: partition, next: max(starts[partition], m.From[partition])}
			if err := t.sweepPartition(ctx, r, from, ends[partition]); errors.Is(err, kerr.TopicAuthorizationFailed) {
				return fmt.Errorf("%w Allow Read on it, so that the job can send a delete of each row of %s. Or: %s", err, r.Table, sweepAdvice)
			} else if err != nil {
				return err
			}
		}
		m.From, m.Unswept = ends, expired
		return t.Confirm(ctx)
	})
}

// Begin implements message.Sweeper.
func (t *target) Begin(ctx context.Context, table model.Name) error {
	return t.withMark(ctx, table, func(of topic, m *mark, ends []int64) error {
		if m.Unswept {
			return errExpired(table, of.name)
		}
		m.From = ends
		return nil
	})
}

// withMark lets edit change a table's mark, given where its topic ends now. Without a topic there is nothing to do.
func (t *target) withMark(ctx context.Context, table model.Name, edit func(of topic, m *mark, ends []int64) error) error {
	of, err := t.findTopic(ctx, t.nameOf(table))
	if err != nil || of.partitions == 0 {
		return t.classify(ctx, err)
	}
	ends, err := t.offsets(ctx, of, latest)
	if err != nil {
		return t.classify(ctx, err)
	}
	marks := map[string]mark{}
	if t.notes != nil {
		documents, err := t.notes.LoadDocuments(ctx)
		if err != nil {
			return err
		} else if text := documents[t.noteName]; text != nil && json.Unmarshal(text, &marks) != nil {
			return fmt.Errorf("the document %s of the job's checkpoint is damaged: restore it, or start over with `binraft job reset`", t.noteName)
		}
	}
	m := marks[table.Quoted()]
	if string(m.Topic) != string(of.id[:]) {
		m = mark{Topic: of.id[:]}
	}
	m.From = append(m.From, make([]int64, max(0, len(ends)-len(m.From)))...)
	if err := edit(of, &m, ends); err != nil || t.notes == nil {
		return err
	}
	marks[table.Quoted()] = m
	text, _ := json.Marshal(marks) // only text and numbers
	return t.notes.SaveDocuments(ctx, map[string][]byte{t.noteName: text})
}

// sweepPartition reads a partition twice: for the last message of each row that is left, and to turn those into deletes.
func (t *target) sweepPartition(ctx context.Context, r *message.Retraction, from reader, end int64) error {
	log := liveset.NewLog(from.next, end)
	defer log.Close()
	if err := t.each(ctx, from, end, func(record *kgo.Record) error { return note(log, r, record) }); err != nil {
		return err
	}
	left, err := log.Left(!t.exact)
	if err != nil || left.Empty() {
		return err
	}
	var messages []message.Message
	size := 0
	if err := t.each(ctx, from, end, func(record *kgo.Record) error {
		for n := range left.Count(record.Offset) {
			place := strconv.Itoa(int(from.partition)) + "." + strconv.FormatInt(record.Offset, 10) + "." + strconv.Itoa(n)
			if messages, size = r.AppendDelete(messages, record.Key, record.Value, place), size+len(record.Value); size < message.BatchBytes {
				continue
			} else if err := t.Send(ctx, messages); err != nil {
				return err
			}
			messages, size = nil, 0
		}
		return nil
	}); err != nil {
		return err
	}
	if err := t.Send(ctx, messages); err != nil {
		return err
	}
	// At least once, a transaction must not stay open while the next partition is read.
	return t.Confirm(ctx)
}

// each visits the records up to an offset.
func (t *target) each(ctx context.Context, from reader, end int64, visit func(*kgo.Record) error) error {
	for from.next < end {
		fetched, err := from.fetch(ctx, metadataPause)
		if err != nil {
			return t.classify(ctx, err)
		}
		for _, record := range fetched.Records {
			if record.Offset >= end {
				break
			} else if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// note tells the log what a record does to the table.
func note(log *liveset.Log, r *message.Retraction, record *kgo.Record) error {
	if record.Attrs.IsControl() {
		// The key has a version and a type, each of 16 bits.
		const abort = 0
		log.End(record.ProducerID, len(record.Key) >= 4 && binary.BigEndian.Uint16(record.Key[2:]) == abort)
		return nil
	}
	effect, producer := r.Effect(record.Key, record.Value), int64(liveset.NoTransaction)
	if record.Attrs.IsTransactional() {
		producer = record.ProducerID
	}
	return log.Add(liveset.Change{Offset: record.Offset, Producer: producer, Goes: effect.Goes, Comes: effect.Comes, Counted: effect.Keyless, ID: effect.ID})
}
