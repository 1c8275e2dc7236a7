package conflict

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// database is one of a pair, with the log that the other has yet to apply.
type database struct {
	side      *Side
	rows      map[string]model.Row
	log       []model.Change
	conflicts int
}

type pair struct {
	t     *testing.T
	table *model.Table
	sides [2]*database
}

func newPair(t *testing.T, policy endpoint.TwoWay) *pair {
	p := &pair{t: t, table: &model.Table{Columns: []model.Column{{Name: "id", Type: "int"}, {Name: "v", Type: "int"}, {Name: "at", Type: "int"}},
		Keys: []model.Key{{Primary: true, Unique: true, Parts: []model.KeyPart{{Column: "id"}}}}}}
	for i := range p.sides {
		p.sides[i] = &database{side: NewSide(policy, i == 0), rows: map[string]model.Row{}}
	}
	return p
}

func row(id, v, at int) model.Row {
	return model.Row{model.Of(fmt.Sprint(id)), model.Of(fmt.Sprint(v)), model.Of(fmt.Sprint(at))}
}

func (p *pair) store(d *database, change model.Change) {
	if change.Before != nil {
		require.Equal(p.t, change.Before, d.rows[change.Before[0].Text])
		delete(d.rows, change.Before[0].Text)
	}
	if change.After != nil {
		require.Nil(p.t, d.rows[change.After[0].Text])
		d.rows[change.After[0].Text] = change.After
	}
}

// write replaces the row of a key on one side, unless it moves onto another row.
func (p *pair) write(side, id int, after model.Row) {
	d := p.sides[side]
	change := model.Change{Table: p.table, Before: d.rows[fmt.Sprint(id)], After: after}
	if equal(p.table, change.Before, after) || after != nil && after[0].Text != fmt.Sprint(id) && d.rows[after[0].Text] != nil {
		return
	}
	p.store(d, change)
	d.log = append(d.log, change)
}

// deliver applies some of the other side's log as one round.
func (p *pair) deliver(side, count int) {
	d, other := p.sides[side], p.sides[1-side]
	round := d.side.Begin(func(_ *model.Table, row model.Row) string { return row[0].Text })
	for _, row := range d.rows {
		round.Has(p.table, row)
	}
	for ; count > 0 && len(other.log) > 0; count, other.log = count-1, other.log[1:] {
		writes, conflicts, err := round.Take(&other.log[0])
		require.NoError(p.t, err)
		for _, write := range writes {
			p.store(d, write)
		}
		d.conflicts += len(conflicts)
	}
	for _, signal := range round.Signals() {
		sent, err := Decode(string(Encode(&signal)), func(model.Name) *model.Table { return p.table })
		require.NoError(p.t, err)
		d.log = append(d.log, *sent)
	}
}

func (p *pair) converge() {
	for turn := 0; len(p.sides[0].log)+len(p.sides[1].log) > 0; turn++ {
		require.Less(p.t, turn, 20, "the exchange does not end")
		p.deliver(turn%2, len(p.sides[1-turn%2].log))
	}
}

// So few values make rows that are equal by chance, and ties, common.
func TestAnyInterleavingConverges(t *testing.T) {
	seeds := uint64(500) // the race detector makes each many times slower
	if testing.Short() {
		seeds = 4000
	}
	for seed := range seeds {
		policy := endpoint.TwoWay{Conflict: []string{endpoint.ConflictLatest, endpoint.ConflictTrusted}[seed%2], Column: "at"}
		p, random := newPair(t, policy), rand.New(rand.NewPCG(seed, 0))
		for range 4 + random.IntN(30) {
			side, id := random.IntN(2), random.IntN(2)
			switch random.IntN(12) {
			case 0:
				p.sides[side].side = NewSide(policy, side == 0) // the job restarts
			case 1:
				p.write(side, id, row(1-id, 0, 0))
			case 2, 3:
				p.write(side, id, nil)
			case 4, 5, 6:
				p.write(side, id, row(id, random.IntN(2), random.IntN(2)))
			default:
				p.deliver(side, 1+random.IntN(2))
			}
		}
		p.converge()
		require.Equal(t, p.sides[0].rows, p.sides[1].rows, "seed %d", seed)
	}
}

func TestWhoWins(t *testing.T) {
	latest, trusted := endpoint.TwoWay{Conflict: endpoint.ConflictLatest, Column: "at"}, endpoint.TwoWay{Conflict: endpoint.ConflictTrusted}
	for name, c := range map[string]struct {
		policy               endpoint.TwoWay
		arbiter, other, want model.Row
	}{
		"the later update":           {latest, row(1, 1, 9), row(1, 2, 10), row(1, 2, 10)},
		"the arbiter in a tie":       {latest, row(1, 1, 5), row(1, 2, 5), row(1, 1, 5)},
		"an update over a delete":    {latest, nil, row(1, 2, 5), row(1, 2, 5)},
		"the same, the other way":    {latest, row(1, 1, 5), nil, row(1, 1, 5)},
		"the trusted update":         {trusted, row(1, 1, 2), row(1, 2, 10), row(1, 1, 2)},
		"the trusted delete":         {trusted, nil, row(1, 2, 10), nil},
		"the trusted row that stays": {trusted, row(1, 1, 2), nil, row(1, 1, 2)},
	} {
		p := newPair(t, c.policy)
		p.write(0, 1, row(1, 0, 1))
		p.converge()
		p.write(0, 1, c.arbiter)
		p.write(1, 1, c.other)
		p.converge()
		for _, d := range p.sides {
			require.Equal(t, c.want, d.rows["1"], name)
			require.Equal(t, 1, d.conflicts, name)
		}
	}
}

func TestARowThatOneSideKeepsWritingNeverGoesBack(t *testing.T) {
	p := newPair(t, endpoint.TwoWay{Conflict: endpoint.ConflictLatest, Column: "at"})
	p.write(0, 1, row(1, 0, 0))
	for at := 1; at < 30; at++ {
		p.write(1, 1, row(1, 1, at))
		p.deliver(1, 9)
		require.Equal(t, row(1, 1, at), p.sides[1].rows["1"])
		p.deliver(0, 9)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(`{"kind":"resend","key":{"id":{"bytes":"MQ=="}},"row":{"v":{}}}`)
	f.Add(`{"kind":"ack"}`)
	f.Fuzz(func(t *testing.T, encoded string) {
		p := newPair(t, endpoint.TwoWay{})
		if signal, err := Decode(encoded, func(model.Name) *model.Table { return p.table }); err == nil {
			require.True(t, signal.Before[0].Known())
		}
	})
}
