package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"binraft/applier/connector/kafka/liveset"
	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// A sweep reads a topic for the rows that consumers have of some tables, and sends a delete of each.

const marksNote = "swept"

// mark is what the checkpoint knows of a table's messages.
type mark struct {
	// From has, for each partition of the topic with that ID, an offset before which no row of the table is left.
	Topic []byte  `json:"topic"`
	From  []int64 `json:"from"`
	// Unswept tells that the table has ended, and that consumers may still have rows whose messages were gone by then.
	Unswept bool `json:"unswept,omitempty"`
}

// sweep is one over a topic.
type sweep struct {
	*target
	retraction *message.Retraction
	topic      topic
	// starts and ends are the offsets that each partition has.
	starts, ends []int64
	// wanted selects records by their table and their job. beforeDelete, if set, may refuse once a row is found.
	wanted       func(table model.Name, job string) bool
	beforeDelete func() error
}

// survey returns nil if a table has no topic, and so no rows.
func (t *target) survey(ctx context.Context, table model.Name, r *message.Retraction) (_ *sweep, err error) {
	s := &sweep{target: t, retraction: r}
	if s.topic, err = t.findTopic(ctx, t.nameOf(table)); err != nil || s.topic.partitions == 0 {
		return nil, t.classify(ctx, err)
	}
	if s.starts, err = t.offsets(ctx, s.topic, earliest); err == nil {
		s.ends, err = t.offsets(ctx, s.topic, latest)
	}
	return s, t.classify(ctx, err)
}

// editMarks lets edit change the marks, by the tables' quoted names.
func (t *target) editMarks(ctx context.Context, edit func(map[string]mark) error) error {
	marks := map[string]mark{}
	if err := t.notes.read(ctx, marksNote, &marks); err != nil {
		return err
	} else if err := edit(marks); err != nil {
		return err
	}
	t.notes.write(marksNote, marks)
	return nil
}

// fit returns a mark with an offset for each partition. One of an earlier topic of that name says nothing.
func (s *sweep) fit(m mark) mark {
	if string(m.Topic) != string(s.topic.id[:]) {
		m = mark{Topic: s.topic.id[:]}
	}
	m.From = append(m.From, make([]int64, max(0, len(s.ends)-len(m.From)))...)
	return m
}

// expired tells whether the topic has lost messages after a mark.
func (s *sweep) expired(m mark) bool {
	for partition, start := range s.starts {
		if start > m.From[partition] {
			return true
		}
	}
	return m.Unswept
}

// refuseExpired is nil if the job file accepts that consumers keep rows.
func (s *sweep) refuseExpired(table model.Name) error {
	if s.keepsRows {
		s.log.Warnf("the topic %s no longer has all messages of %s, so consumers may keep rows that the source has lost", s.topic.name, table)
		return nil
	}
	return fmt.Errorf("consumers may have earlier rows of %s, and the topic %s no longer has all their messages, so the job cannot send a delete of each. "+
		"Say `accept: [%s]` to delete those that it can, or `truncate: message` if the consumers act on a truncate", table, s.topic.name, endpoint.AcceptExpired)
}

// Sweep implements message.Sweeper.
func (t *target) Sweep(ctx context.Context, r *message.Retraction, table model.Name, ends bool) error {
	s, err := t.survey(ctx, table, r)
	if s == nil || err != nil {
		return err
	}
	return t.editMarks(ctx, func(marks map[string]mark) error {
		m := s.fit(marks[table.Quoted()])
		expired := s.expired(m)
		if expired && !ends {
			if err := s.refuseExpired(table); err != nil {
				return err
			}
		}
		// A record without the header is from the first release, whose truncate would have removed its row.
		s.wanted = func(name model.Name, job string) bool { return name == table && (job == "" || job == t.job) }
		m.Unswept = expired && ends
		m.From, err = s.run(ctx, m.From)
		marks[table.Quoted()] = m
		return err
	})
}

// Begin implements message.Sweeper.
func (t *target) Begin(ctx context.Context, table model.Name) error {
	s, err := t.survey(ctx, table, nil)
	if s == nil || err != nil {
		return err
	}
	return t.editMarks(ctx, func(marks map[string]mark) error {
		if s.fit(marks[table.Quoted()]).Unswept {
			err = s.refuseExpired(table)
		}
		marks[table.Quoted()] = mark{Topic: s.topic.id[:], From: s.ends}
		return err
	})
}

// Clear implements message.Sweeper. It reads a topic once for all the tables that share it.
func (t *target) Clear(ctx context.Context, r *message.Retraction, tables []model.Name) error {
	byTopic := map[string][]model.Name{}
	for _, table := range tables {
		byTopic[t.nameOf(table)] = append(byTopic[t.nameOf(table)], table)
	}
	return t.editMarks(ctx, func(marks map[string]mark) error {
		for _, name := range slices.Sorted(maps.Keys(byTopic)) {
			s, err := t.survey(ctx, byTopic[name][0], r)
			if err == nil && s != nil {
				err = s.clear(ctx, byTopic[name], marks)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *sweep) clear(ctx context.Context, tables []model.Name, marks map[string]mark) error {
	cleared := map[model.Name]bool{}
	for _, table := range tables {
		cleared[table] = true
	}
	s.wanted = func(name model.Name, job string) bool { return job == s.job && cleared[name] }
	// Expired messages are those of an earlier job only if some of its rows are left.
	if s.expired(s.fit(mark{})) {
		s.beforeDelete = sync.OnceValue(func() error { return s.refuseExpired(tables[0]) })
	}
	from, err := s.run(ctx, s.starts)
	for _, table := range tables {
		marks[table.Quoted()] = mark{Topic: s.topic.id[:], From: from}
	}
	return err
}

// run sends the deletes for what the partitions have after some offsets. It returns those before which no row is left then.
func (s *sweep) run(ctx context.Context, from []int64) (past []int64, err error) {
	past = slices.Clone(s.ends)
	for partition := range s.topic.partitions {
		log := reader{cluster: s.cluster, topic: s.topic, partition: partition, next: max(s.starts[partition], from[partition])}
		if sent, err := s.sweepPartition(ctx, log); errors.Is(err, kerr.TopicAuthorizationFailed) {
			return nil, fmt.Errorf("%w. The job reads it to send a delete of each row that is gone; `truncate: message` or `truncate: skip` does without", err)
		} else if err != nil {
			return nil, err
		} else if sent {
			// The mark that ends a transaction comes before the table's next row.
			if past[partition] = s.last.Offset + 1; s.last.Attrs.IsTransactional() {
				past[partition]++
			}
		}
	}
	return past, nil
}

// sweepPartition reads a partition twice: for the last message of each row that is left, and to turn those into deletes.
func (s *sweep) sweepPartition(ctx context.Context, from reader) (sent bool, _ error) {
	log := liveset.NewLog(from.next, max(from.next, s.ends[from.partition]))
	defer log.Close()
	if err := s.each(ctx, from, func(record *kgo.Record) error { return s.note(log, record) }); err != nil {
		return false, err
	}
	left, err := log.Left(!s.exact)
	if err == nil && !left.Empty() && s.beforeDelete != nil {
		err = s.beforeDelete()
	}
	if err != nil || left.Empty() {
		return false, err
	}
	var messages []message.Message
	size := 0
	if err := s.each(ctx, from, func(record *kgo.Record) error {
		// Equal rows count down, so that a sweep which goes on after a crash gives no ID to a second one.
		for n := left.Count(record.Offset) - 1; n >= 0; n-- {
			if size >= message.BatchBytes {
				if err := s.Send(ctx, messages); err != nil {
					return err
				}
				messages, size = nil, 0
			}
			messages = s.retraction.AppendDelete(messages, record.Key, record.Value, from.partition, fmt.Sprintf("%d.%d", record.Offset, n))
			size += len(record.Value)
		}
		return nil
	}); err != nil {
		return false, err
	}
	if err := s.Send(ctx, messages); err != nil {
		return false, err
	}
	// At least once, a transaction must not stay open while the next partition is read.
	return len(messages) > 0, s.Confirm(ctx)
}

// each visits a partition's records up to its end.
func (s *sweep) each(ctx context.Context, from reader, visit func(*kgo.Record) error) error {
	for end := s.ends[from.partition]; from.next < end; {
		fetched, err := from.fetch(ctx, metadataPause)
		if err != nil {
			return s.classify(ctx, err)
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

// note tells the log what a record does to the tables.
func (s *sweep) note(log *liveset.Log, record *kgo.Record) error {
	if record.Attrs.IsControl() {
		// The key has a version and a type, each of 16 bits.
		const abort = 0
		log.End(record.ProducerID, len(record.Key) >= 4 && binary.BigEndian.Uint16(record.Key[2:]) == abort)
		return nil
	}
	effect, producer, job := s.retraction.Effect(record.Key, record.Value), int64(liveset.NoTransaction), ""
	if i := slices.IndexFunc(record.Headers, func(h kgo.RecordHeader) bool { return h.Key == headerJob }); i >= 0 {
		job = string(record.Headers[i].Value)
	}
	if !s.wanted(effect.Table, job) {
		return nil
	} else if record.Attrs.IsTransactional() {
		producer = record.ProducerID
	}
	return log.Add(liveset.Change{Offset: record.Offset, Producer: producer, Goes: effect.Goes, Comes: effect.Comes, Counted: effect.Keyless, ID: effect.ID})
}
