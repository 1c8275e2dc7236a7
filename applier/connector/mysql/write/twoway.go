package write

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/read"
	"binraft/applier/endpoint"
	"binraft/applier/engine/twoway/conflict"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

const (
	// A signal is inserted and deleted in one transaction, and so is only in the log.
	createSignals = `CREATE TABLE IF NOT EXISTS binraft.signals (
	thread BIGINT NOT NULL, place INT NOT NULL, message LONGBLOB NOT NULL, PRIMARY KEY (thread, place)) ENGINE = InnoDB`
	createConflicts = `CREATE TABLE IF NOT EXISTS binraft.conflicts (
	id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY, found_at TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6), job VARCHAR(64) NOT NULL,
	table_schema VARCHAR(64) NOT NULL, table_name VARCHAR(64) NOT NULL, row_key TEXT NOT NULL, gtid VARCHAR(128) NOT NULL,
	kind VARCHAR(16) NOT NULL, winner VARCHAR(16) NOT NULL, incoming JSON, existing JSON, KEY (found_at)) ENGINE = InnoDB CHARSET = utf8mb4`
)

// Server implements endpoint.Peer.
func (w *Writer) Server() string { return w.uuid }

// Pair implements endpoint.Peer.
func (w *Writer) Pair(ctx context.Context, sourceUUID string, arbiter bool) error {
	defer w.watch(ctx)()
	w.origin, w.side = sourceUUID, conflict.NewSide(w.Policy.TwoWay, arbiter)
	return classify(ensure(w.control.conn, map[string]string{"signals": createSignals, "conflicts": createConflicts}))
}

// Began implements endpoint.Peer.
func (w *Writer) Began(ctx context.Context, origin string) (began bool, err error) {
	defer w.watch(ctx)()
	transaction, notGTID := gtid.ParseGTID(origin)
	if notGTID != nil {
		return origin == w.uuid, nil
	}
	if !w.executedOrOwned.Contains(transaction) {
		w.executedOrOwned, err = w.control.conn.Holdings()
	}
	return w.executedOrOwned.Contains(transaction), classify(err)
}

// Holdings implements endpoint.Peer.
func (w *Writer) Holdings(ctx context.Context) (gtid.Set, error) {
	defer w.watch(ctx)()
	executedOrOwned, err := w.control.conn.Holdings()
	return executedOrOwned, classify(err)
}

// Definition implements endpoint.Peer.
func (w *Writer) Definition(ctx context.Context, table model.Name) (*model.Table, error) {
	defer w.watch(ctx)()
	definition, err := catalog.LoadTable(w.control.conn, table)
	return definition, classify(err)
}

// markMismatch marks an error that a missing table or column on the target explains.
func (b *binding) markMismatch(err error) error {
	if code := client.ErrorCode(err); catalog.IsMissing(err) || code == mysql.ER_BAD_FIELD_ERROR || code == mysql.ER_NO_DEFAULT_FOR_FIELD {
		return &endpoint.SchemaMismatch{Table: b.given.Name, Cause: err}
	}
	return err
}

// putTwoWay is put for tables that users write to as well. It starts over if a row appears between its lookup and its write.
func (s *session) putTwoWay(steps []step, outcome *endpoint.Outcome, rollback string, open func() error) error {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		var own endpoint.Outcome
		err := open()
		for rest := steps; err == nil && len(rest) > 0; {
			// A cascade may change rows that were looked up, so the lookup is repeated after it.
			count := cmp.Or(slices.IndexFunc(rest, func(s step) bool { return s.binding.cascades(&s.Change) })+1, len(rest))
			err, rest = s.resolve(rest[:count], &own, attempt == attempts), rest[count:]
		}
		if err == nil {
			outcome.Add(own)
		}
		if !isPermanent(err) || attempt == attempts {
			return err
		}
		if err := s.undo(rollback); err != nil {
			return err
		}
	}
}

// resolve locks the steps' rows, resolves their conflicts and writes the result: singly, if an error is to name its row.
func (s *session) resolve(steps []step, outcome *endpoint.Outcome, singly bool) error {
	bindings := map[*model.Table]*binding{}
	round := s.writer.side.Begin(func(table *model.Table, row model.Row) string { return bindings[table].keys.Identify(row) })
	if err := s.lookUp(steps, bindings, round); err != nil {
		return err
	}
	var writes []step
	for _, next := range steps {
		if next.Upsert {
			writes = append(writes, next)
			continue
		}
		changes, conflicts, err := round.Take(&next.Change)
		if err != nil {
			return fmt.Errorf("%s: %w", next.describe(s.writer), err)
		}
		for _, change := range changes {
			writes = append(writes, step{Change: change, binding: next.binding, transaction: next.transaction})
		}
		for _, found := range conflicts {
			if err := s.record(found, next.transaction.GTID); err != nil {
				return err
			}
		}
		outcome.Conflicts += len(conflicts)
	}
	if err := s.signal(round.Signals()); err != nil {
		return err
	}
	if !singly {
		return s.putMerged(writes, outcome)
	}
	for i := range writes {
		if err := s.sendChange(writes[i].binding, &writes[i].Change); client.ErrorCode(err) == mysql.ER_DUP_ENTRY {
			return fmt.Errorf("%s: %w; two different rows with one unique value cannot be settled: change one of them on each side, then run the job again",
				writes[i].describe(s.writer), err)
		} else if err != nil {
			return writes[i].binding.markMismatch(fmt.Errorf("%s: %w", writes[i].describe(s.writer), err))
		}
	}
	return s.send()
}

func (s *session) lookUp(steps []step, bindings map[*model.Table]*binding, round *conflict.Round) error {
	keys := map[*binding][]model.Row{}
	for i := range steps {
		b := steps[i].binding
		if b.identity == nil || steps[i].Signal == nil && !steps[i].Complete() {
			return fmt.Errorf("%s: two-way sync needs a key on both sides, and whole rows in the log: set binlog_row_image=FULL", steps[i].describe(s.writer))
		}
		bindings[b.layout] = b
		for _, row := range [...]model.Row{steps[i].Before, steps[i].After} {
			if row != nil {
				keys[b] = append(keys[b], row.Pick(b.identity))
			}
		}
	}
	if err := s.send(); err != nil {
		return err
	}
	for b, wanted := range keys {
		rows, err := read.Lock(s.conn, b.layout, b.identity, wanted)
		if err != nil {
			return b.markMismatch(err)
		}
		for _, row := range rows {
			round.Has(b.layout, row)
		}
	}
	return nil
}

func (s *session) record(found conflict.Conflict, transaction gtid.GTID) error {
	table, winner := found.Table, "existing"
	if found.IncomingWon {
		winner = "incoming"
	}
	s.start("INSERT INTO binraft.conflicts (job, table_schema, table_name, row_key, gtid, kind, winner, incoming, existing) VALUES (")
	for _, text := range []string{s.writer.Job, table.Name.Schema, table.Name.Table, table.Describe(found.Key), transaction.String(), found.Kind, winner} {
		s.sql = append(sqllex.AppendString(s.sql, text), ',')
	}
	for _, row := range [...]model.Row{found.Incoming, found.Existing} {
		if row == nil {
			s.sql = append(s.sql, "NULL,"...)
		} else {
			document, _ := json.Marshal(table.ShowRow(row)) // only text
			s.sql = append(sqllex.AppendString(s.sql, string(document)), ',')
		}
	}
	s.sql[len(s.sql)-1] = ')'
	return s.finish(expectation{})
}

func (s *session) signal(signals []model.Change) error {
	if len(signals) == 0 {
		return nil
	}
	for i := range signals {
		s.start(fmt.Sprintf("INSERT INTO binraft.signals VALUES (CONNECTION_ID(), %d, ", i))
		s.sql = append(sqllex.AppendString(s.sql, string(conflict.Encode(&signals[i]))), ')')
		if err := s.finish(expectation{}); err != nil {
			return err
		}
	}
	return s.add(fmt.Sprint("DELETE FROM binraft.signals WHERE thread = ", s.conn.ID()))
}
