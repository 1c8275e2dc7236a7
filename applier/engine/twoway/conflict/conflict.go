// Package conflict resolves the conflicts between two databases that both take writes and send them to each other.
//
// A change whose before image is not the target's row is a conflict, and the policy picks a winner. That alone
// does not converge, as a deleted row leaves no version behind. So one side, the arbiter, has the last word:
//
//   - After a conflict on the other side, that side reports a digest of its row.
//   - After a report or a conflict of its own, the arbiter resends its row, or the row's absence.
//   - The other side acknowledges a resend that it equals. It takes one over if its row is still the one
//     that it reported, and else reports again, so a row that is being written never goes back in time.
//   - The arbiter resends once more if a change of the other side crossed the resend.
//
// These signals travel in the logs, in order with the changes of their keys. When the exchange ends, the rows
// were equal with nothing of the other side under way, and changes that apply without conflict keep them so.
package conflict

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Values of model.Signal.Kind.
const (
	report = "report"
	resend = "resend"
	ack    = "ack"
	// reopen is in no log. A job passes it to its own side, to start an exchange: see Doubt.
	reopen = "reopen"
)

// maxUnchanged bounds a side's memory. Forgetting a key only costs one more resend.
const maxUnchanged = 200_000

// Side is the database that a job writes to. It is safe for concurrent use by rounds that share no key.
type Side struct {
	policy  endpoint.TwoWay
	arbiter bool
	// id tells this runner's resends from an earlier one's.
	id string

	mutex   sync.Mutex
	resends int64
	// unchanged has, for a key, the number of its first resend since the other side last changed it.
	unchanged map[string]int64
}

// NewSide returns a side. Exactly one of a pair is the arbiter.
func NewSide(policy endpoint.TwoWay, arbiter bool) *Side {
	return &Side{policy: policy, arbiter: arbiter, id: rand.Text(), unchanged: map[string]int64{}}
}

// Conflict is a change that met another row than it expected, and would have left another.
type Conflict struct {
	Table *model.Table
	// Kind is what arrived: "insert", "update", "delete" or "resend".
	Kind string
	// Incoming and Existing are nil for an absent row. Key has the key in any case.
	Key, Incoming, Existing model.Row
	IncomingWon             bool
}

// Round is one transaction on a side, which holds the locks of all its rows.
type Round struct {
	side *Side
	key  func(*model.Table, model.Row) string
	rows map[string]model.Row
	// answers are the signals that are due, by key and in order.
	answers map[string]*model.Change
	due     []string
}

// Begin starts a round. The function gives a text that is equal for rows with the same key.
func (s *Side) Begin(key func(*model.Table, model.Row) string) *Round {
	return &Round{side: s, key: key, rows: map[string]model.Row{}, answers: map[string]*model.Change{}}
}

// Has tells the round of a row that the side has. Any other key that it meets counts as absent.
func (r *Round) Has(table *model.Table, row model.Row) { r.rows[r.key(table, row)] = row }

// Take returns what to write for a complete change or a signal of the other side.
func (r *Round) Take(change *model.Change) (writes []model.Change, conflicts []Conflict, err error) {
	if change.Signal != nil {
		return r.takeSignal(change)
	}
	halves := []model.Change{*change}
	if change.Before != nil && change.After != nil && r.key(change.Table, change.Before) != r.key(change.Table, change.After) {
		halves = []model.Change{{Table: change.Table, Before: change.Before}, {Table: change.Table, After: change.After}}
	}
	fits := true
	for i := range halves {
		key := r.key(change.Table, halves[i].KeyRow())
		fits = fits && equal(change.Table, halves[i].Before, r.rows[key])
		r.side.noteChange(key)
	}
	for i := range halves {
		half := &halves[i]
		key := r.key(half.Table, half.KeyRow())
		existing := r.rows[key]
		if !equal(half.Table, half.Before, existing) {
			// Even a change that finds its own result needs an exchange: both sides made it, and each will also receive it.
			r.answer(key, half, r.side.opening())
			if equal(half.Table, half.After, existing) {
				continue
			}
			won, err := r.side.wins(half, existing)
			if err != nil {
				return nil, nil, err
			}
			conflicts = append(conflicts, Conflict{Table: half.Table, Kind: KindOf(half), Key: half.KeyRow(), Incoming: half.After, Existing: existing, IncomingWon: won})
			if !won {
				continue
			}
		}
		r.rows[key] = half.After
		writes = append(writes, model.Change{Table: half.Table, Before: existing, After: half.After, Cascades: change.Cascades, Index: change.Index})
	}
	if fits {
		return []model.Change{*change}, nil, nil
	}
	return writes, conflicts, nil
}

// KindOf returns "insert", "update" or "delete".
func KindOf(change *model.Change) string {
	if change.Before == nil {
		return "insert"
	} else if change.After == nil {
		return "delete"
	}
	return "update"
}

// opening is the signal by which a side opens an exchange.
func (s *Side) opening() model.Signal {
	if s.arbiter {
		return model.Signal{Kind: resend}
	}
	return model.Signal{Kind: report}
}

// Doubt returns the signal that makes a side open an exchange for a key of a table, whose rows may differ though no conflict
// has shown it. The key is taken from a row of another definition. The signal is nil if that lacks it.
func Doubt(table, from *model.Table, row model.Row) *model.Change {
	if row == nil || table.Identity() == nil {
		return nil
	}
	key := make(model.Row, len(table.Columns))
	for _, i := range table.Identity() {
		j := from.Index(table.Columns[i].Name)
		if j < 0 || row[j].Kind != model.Present {
			return nil
		}
		var err error
		if key[i] = row[j]; !model.SameForm(&from.Columns[j], &table.Columns[i]) {
			key[i], err = model.Convert(&from.Columns[j], &table.Columns[i], row[j])
		}
		if err != nil {
			return nil
		}
	}
	return &model.Change{Table: table, Before: key, Signal: &model.Signal{Kind: reopen}}
}

func (s *Side) noteChange(key string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	delete(s.unchanged, key)
}

// unchangedSince tells whether the other side has left a key alone since the resend that it acknowledges.
func (s *Side) unchangedSince(key string, signal *model.Signal) bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	since, unchanged := s.unchanged[key]
	return unchanged && signal.Runner == s.id && signal.Number >= since
}

func (s *Side) number(key string, signal *model.Signal) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.resends++; len(s.unchanged) >= maxUnchanged {
		clear(s.unchanged)
	}
	signal.Runner, signal.Number = s.id, s.resends
	s.unchanged[key] = cmp.Or(s.unchanged[key], s.resends)
}

func (r *Round) takeSignal(change *model.Change) ([]model.Change, []Conflict, error) {
	signal, key := change.Signal, r.key(change.Table, change.Before)
	existing := r.rows[key]
	switch {
	case signal.Kind == reopen:
		r.answer(key, change, r.side.opening())
	case (signal.Kind == resend) == r.side.arbiter:
		return nil, nil, errors.New("the two jobs disagree on which database has the last word: say `trusted: source` in one job's two_way, and `trusted: target` in the other's")
	case signal.Kind == report:
		r.answer(key, change, model.Signal{Kind: resend, Digest: signal.Digest})
	case signal.Kind == ack:
		if !r.side.unchangedSince(key, signal) {
			r.answer(key, change, model.Signal{Kind: resend})
		}
	case equal(change.Table, change.After, existing):
		r.answer(key, change, model.Signal{Kind: ack, Runner: signal.Runner, Number: signal.Number})
	case signal.Digest == digest(change.Table, existing):
		r.answer(key, change, model.Signal{Kind: ack, Runner: signal.Runner, Number: signal.Number})
		r.rows[key] = change.After
		return []model.Change{{Table: change.Table, Before: existing, After: change.After}},
			[]Conflict{{Table: change.Table, Kind: resend, Key: change.Before, Incoming: change.After, Existing: existing, IncomingWon: true}}, nil
	default:
		r.answer(key, change, model.Signal{Kind: report})
	}
	return nil, nil, nil
}

// answer keeps one signal for each key. A report opens a new exchange, and so stands for an acknowledgement too.
func (r *Round) answer(key string, about *model.Change, signal model.Signal) {
	if earlier := r.answers[key]; earlier == nil {
		r.due = append(r.due, key)
	} else if earlier.Signal.Kind == report {
		return
	} else if signal.Kind == resend {
		signal.Digest = cmp.Or(signal.Digest, earlier.Signal.Digest)
	}
	r.answers[key] = &model.Change{Table: about.Table, Before: about.KeyRow(), Signal: &signal}
}

// Signals ends the round, and returns the signals to write in the same transaction.
func (r *Round) Signals() []model.Change {
	signals := make([]model.Change, len(r.due))
	for i, key := range r.due {
		signals[i] = *r.answers[key]
		switch signal := signals[i].Signal; signal.Kind {
		case report:
			signal.Digest = digest(signals[i].Table, r.rows[key])
		case resend:
			signals[i].After = r.rows[key]
			r.side.number(key, signal)
		}
	}
	return signals
}

// equal compares rows, either of which may be absent, in the stored columns that both have.
func equal(table *model.Table, a, b model.Row) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	for i := range a {
		if table.Columns[i].Generated == "" && a[i].Known() && b[i].Known() && (a[i].Kind != b[i].Kind || a[i].Text != b[i].Text) {
			return false
		}
	}
	return true
}

func digest(table *model.Table, row model.Row) string {
	sum := sha256.New()
	for i, value := range row {
		if table.Columns[i].Generated == "" {
			fmt.Fprintf(sum, "%d %d %s", value.Kind, len(value.Text), value.Text)
		}
	}
	return fmt.Sprintf("%.16x", sum.Sum(nil))
}

// wins tells whether a change prevails over the row that it found.
func (s *Side) wins(change *model.Change, existing model.Row) (bool, error) {
	if s.policy.Conflict == endpoint.ConflictTrusted {
		return !s.arbiter, nil
	}
	i, err := Version(change.Table, s.policy)
	if err != nil || existing == nil {
		return true, err // an update is later than the row that was deleted
	}
	// A delete is as late as the row that it removed.
	order := compare(change.Table.Columns[i].Class(), change.LastRow()[i], existing[i])
	return order > 0 || order == 0 && !s.arbiter, nil
}

// Version returns the position of the column whose latest value wins, or why a table has none.
func Version(table *model.Table, policy endpoint.TwoWay) (int, error) {
	i := table.Index(policy.Column)
	ordered := []model.Class{model.Integer, model.Decimal, model.Float, model.Double, model.Date, model.DateTime, model.Timestamp}
	if i < 0 || !slices.Contains(ordered, table.Columns[i].Class()) || table.Columns[i].Generated == model.Virtual {
		return 0, fmt.Errorf("%s has no number, date or time named %s, by which to settle its conflicts: add one, or leave the table out", table.Name, policy.Column)
	}
	return i, nil
}

// compare takes NULL for the earliest value.
func compare(class model.Class, a, b model.Value) int {
	if a.Kind != model.Present || b.Kind != model.Present {
		return cmp.Compare(a.Kind, b.Kind)
	}
	if class.HasSign() {
		x, isX := new(big.Rat).SetString(a.Text)
		if y, isY := new(big.Rat).SetString(b.Text); isX && isY {
			return x.Cmp(y)
		}
	}
	return cmp.Compare(a.Text, b.Text)
}
