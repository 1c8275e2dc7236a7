package write

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/applier/engine/replay/schedule"
	"binraft/applier/engine/twoway/conflict"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
)

func isLockConflict(err error) bool {
	code := client.ErrorCode(err)
	return code == mysql.ER_LOCK_DEADLOCK || code == mysql.ER_LOCK_WAIT_TIMEOUT
}

// put writes steps in few statements. If one fails, it runs rollback and open again,
// and writes the steps one by one to find the row and the cause.
func (s *session) put(steps []step, outcome *endpoint.Outcome, rollback string, open func() error) error {
	if s.writer.side != nil {
		return s.putTwoWay(steps, outcome, rollback, open)
	}
	if err := open(); err != nil {
		return err
	}
	if err := s.putMerged(steps, outcome); !isPermanent(err) {
		return err
	}
	if err := s.undo(rollback); err != nil {
		return err
	}
	if err := open(); err != nil {
		return err
	}
	if err := s.send(); err != nil {
		return err
	}
	for i := range steps {
		if err := s.putSingle(&steps[i], outcome); err != nil {
			return err
		}
	}
	return nil
}

// putMerged writes net changes. A change that cannot be merged comes after all earlier ones of its family of tables.
func (s *session) putMerged(steps []step, outcome *endpoint.Outcome) error {
	nets, bindings := map[string]*schedule.Net{}, map[*model.Table]*binding{}
	written := 0
	flush := func(family string) error {
		net := nets[family]
		if net == nil {
			return nil
		}
		nets[family] = nil
		rows, err := s.putNet(net, bindings)
		written += rows
		return err
	}
	for i := range steps {
		change, b := &steps[i].Change, steps[i].binding
		if b.merges(change) {
			if nets[b.family] == nil {
				nets[b.family] = schedule.NewNet()
			}
			if bindings[b.layout] = b; nets[b.family].Add(change) {
				continue
			}
		}
		if err := flush(b.family); err != nil {
			return err
		}
		if err := s.putChange(b, change); err != nil {
			return err
		}
		written++
	}
	// Workers that go through the tables and their keys in one order find each other's pages in the target's cache.
	for _, family := range slices.Sorted(maps.Keys(nets)) {
		if err := flush(family); err != nil {
			return err
		}
	}
	if err := s.send(); err != nil {
		return err
	}
	outcome.Merged += max(0, len(steps)-written)
	return nil
}

func (s *session) sendChange(b *binding, change *model.Change) error {
	if err := s.putChange(b, change); err != nil {
		return err
	}
	return s.send()
}

func (s *session) putSingle(step *step, outcome *endpoint.Outcome) error {
	w, b := s.writer, step.binding
	err := s.sendChange(b, &step.Change)
	if errors.Is(err, errRowCount) {
		if err = s.undo("DO 0"); err != nil {
			return err
		}
		switch err = nil; {
		case w.Policy.StopOnMissingRow:
			err = errors.New("the row is missing; put it back, or set on_missing_row: repair")
		case step.After != nil && !(&model.Change{Table: b.layout, After: step.After}).Complete():
			err = errors.New("the row is missing, and the log has only some of its columns; copy it from the source")
		case step.After != nil:
			err = s.sendChange(b, &model.Change{Table: b.layout, After: step.After})
		}
		if err == nil {
			outcome.Missing++
			w.Log.Warnf("%s: the row was missing, and is now as on the source", step.describe(w))
		}
	}
	if client.ErrorCode(err) == mysql.ER_DUP_ENTRY {
		err = fmt.Errorf("key collision: %w; remove or change the row that has this key", err)
	}
	if isPermanent(err) {
		return &endpoint.Refusal{Source: step.transaction.Source, GTID: step.transaction.GTID, Index: step.Index,
			Cause: fmt.Errorf("%s: %w; then run the job again, and it resumes here", step.describe(w), err)}
	}
	return err
}

func (s *step) describe(w *Writer) string {
	return fmt.Sprintf("%s of %s %s on %s, in transaction %s", conflict.KindOf(&s.Change), s.Table.Name, s.Table.Describe(s.Change.KeyRow()), w.URL, s.transaction.GTID)
}
