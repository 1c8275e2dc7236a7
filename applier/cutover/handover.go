package cutover

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"binraft/applier/check"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/cutover/accounts"
	"binraft/applier/cutover/reverse"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// shard is one URL of a target, and what a cutover does there besides rows.
type shard struct {
	// number is its place among the shards of the target.
	target, number int
	url            endpoint.URL
	server         server
	pairs          []check.Pair
	// The shard gets viewsAndRoutines before the pause, triggers during it, and events after the switch.
	viewsAndRoutines, triggers []catalog.Object
	events                     []event
	// accounts is nil unless the cutover carries them.
	accounts *accounts.Plan
	// toEnable has the events that are disabled here and enabled on the source, as when cutting back to a former source.
	toEnable []model.Name
	// guards are those that an earlier cutover, away from this server, left on the job's tables.
	guards []guard
	// conn and undo are for the pause.
	conn *client.Bulk
	undo *undo
}

// planHandover works out what each shard needs, and creates its missing accounts, views and routines.
func (c *cutover) planHandover(ctx context.Context) error {
	if err := c.preflight(ctx); err != nil {
		return err
	}
	if slices.ContainsFunc(c.shards, func(s *shard) bool { return s.viewsAndRoutines != nil || s.lacksAccounts() }) {
		// An object needs its definer, and a grant its object.
		if err := c.carryAccounts(ctx, (*accounts.Plan).Create, "created", &c.result.Accounts.Created); err != nil {
			return err
		}
		if err := c.createViewsAndRoutines(ctx); err != nil {
			return err
		}
		if err := c.carryAccounts(ctx, (*accounts.Plan).Grant, "granted privileges to", &c.result.Accounts.Granted); err != nil {
			return err
		}
		// The job may have brought some meanwhile, and the account must see them all.
		if err := c.preflight(ctx); err != nil {
			return err
		}
	}
	pairs := c.checker.Pairs()
	for _, s := range c.shards {
		if s.viewsAndRoutines != nil {
			return fmt.Errorf("the %s is still missing: drop what else has its name there, or name it in --leave-out", s.place(s.viewsAndRoutines[0]))
		}
		if s.lacksAccounts() {
			return fmt.Errorf("after its grants were carried, the account %s: run the cutover again, or name it in --leave-out-accounts", s.accounts.Gaps()[0])
		}
		s.pairs = slices.DeleteFunc(slices.Clone(pairs), func(p check.Pair) bool { return p.Target != s.target || p.Shard != s.number })
		err := withSession(ctx, s.url, func(conn *client.Bulk) (err error) {
			s.guards, err = listGuards(conn)
			s.guards = slices.DeleteFunc(s.guards, func(g guard) bool { return !s.holds(g.table) })
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *shard) holds(table model.Name) bool {
	return slices.ContainsFunc(s.pairs, func(p check.Pair) bool { return p.Copy.Name == table })
}

// targetChanges lists what the pause will do here that must be undone unless the switch happens.
func (s *shard) targetChanges() (all []targetChange) {
	for _, t := range s.triggers {
		all = append(all, targetChange{Target: s.target, Shard: s.number, Name: t.Name})
	}
	for _, g := range s.guards {
		all = append(all, targetChange{Target: s.target, Shard: s.number, Gate: g.gate, Row: g.row})
	}
	return slices.Compact(all)
}

// setGuardsSQL opens or closes the guards of an earlier cutover.
func (s *shard) setGuardsSQL(closed bool) (statements []string) {
	rows := map[string][]string{}
	for _, g := range s.guards {
		rows[g.gate] = append(rows[g.gate], sqllex.QuoteString(g.row))
	}
	for _, id := range slices.Sorted(maps.Keys(rows)) {
		statements = append(statements, fmt.Sprintf("UPDATE %s SET closed = %t WHERE id IN (%s)", gate{id: id}.table(), closed, strings.Join(rows[id], ", ")))
	}
	return statements
}

func (p *pause) handOver(ctx context.Context) error {
	readers, read := make([]*client.Bulk, len(p.sources)), map[*model.Table]uint64{}
	for i, f := range p.sources {
		readers[i] = f.reader
	}
	counters := make([]map[model.Name]uint64, len(p.shards))
	for i, s := range p.shards {
		var err error
		if counters[i], err = s.readCounters(readers, read, p.highest); err != nil {
			return err
		}
	}
	var tasks errgroup.Group
	for i, s := range p.shards {
		tasks.Go(func() error {
			if s.undo != nil {
				if err := s.undo.arm(ctx, p.deadline.Add(p.end.Sub(p.deadline)/2)); err != nil {
					return err
				}
			}
			return s.takeOver(s.conn, counters[i])
		})
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	// Shards may share a server, so no position is read until all are done.
	for _, s := range p.shards {
		executed, err := s.conn.GTIDs("gtid_executed")
		if err != nil {
			return err
		}
		p.result.Targets = append(p.result.Targets, Target{URL: s.url.String(), ExecutedGTIDSet: executed.String()})
		for _, t := range s.triggers {
			add(&p.result.Triggers, t.Name.String())
		}
	}
	return nil
}

// takeOver makes a shard ready for the application's writes.
func (s *shard) takeOver(conn *client.Bulk, counters map[model.Name]uint64) error {
	if err := raiseCounters(conn, counters); err != nil {
		return err
	}
	for _, statement := range s.setGuardsSQL(false) {
		if err := execRetrying(conn, statement); err != nil {
			return fmt.Errorf("cannot open the guards of an earlier cutover: %w", err)
		}
	}
	// The triggers come last, as they change the session's settings.
	for _, t := range s.triggers {
		if err := createObject(conn, t); err != nil {
			return fmt.Errorf("cannot create the trigger %s: %w", t.Name, write.ExplainObject("trigger", err))
		}
	}
	return nil
}

// takeOverAgain is for a shard that was put back though the switch has happened.
func (c *cutover) takeOverAgain(ctx context.Context, s *shard) error {
	var readers []*client.Bulk
	for _, g := range c.gates {
		conn, err := connect(ctx, g.url)
		if err != nil {
			return err
		}
		defer conn.Quit()
		readers = append(readers, conn)
	}
	counters, err := s.readCounters(readers, map[*model.Table]uint64{}, c.highest)
	if err == nil {
		err = withSession(ctx, s.url, func(conn *client.Bulk) error { return s.takeOver(conn, counters) })
	}
	if err == nil && s.triggers != nil {
		return fmt.Errorf("%s was without its triggers for a moment after the switch: look at the rows that were written then", s.url)
	}
	return err
}

// dropGuards removes the guards that takeOver has opened.
func (s *shard) dropGuards(ctx context.Context) error {
	if len(s.guards) == 0 {
		return nil
	}
	return withSession(ctx, s.url, func(conn *client.Bulk) error {
		done := map[string]bool{}
		for _, g := range s.guards {
			if !done[g.gate] {
				done[g.gate] = true
				if err := (gate{id: g.gate}).remove(conn, func(g guard) bool { return s.holds(g.table) }); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// moves returns the tables of one source, each with its copies.
func (c *cutover) moves(place int) (moves []reverse.Move) {
	places := map[model.Name]int{}
	for _, s := range c.shards {
		for _, pair := range s.pairs {
			if pair.Source != place {
				continue
			}
			table := pair.Route.From.Name
			if _, known := places[table]; !known {
				places[table], moves = len(moves), append(moves, reverse.Move{Table: table})
			}
			move := &moves[places[table]]
			move.Copies = append(move.Copies, reverse.Copy{Server: s.server.uuid, Table: pair.Copy.Name})
		}
	}
	slices.SortFunc(moves, func(a, b reverse.Move) int { return a.Table.Compare(b.Table) })
	return moves
}

// otherDirection returns the job that runs the other direction of a two-way sync.
// It needs a pass through the guards, and could not register for one, as it started before the gate existed.
func (c *cutover) otherDirection(ctx context.Context, conn *client.Bulk) (jobs []string, err error) {
	if c.job.TwoWay.IsZero() {
		return nil, nil
	}
	writers, err := conn.Query("SELECT DISTINCT job FROM binraft.checkpoints")
	if err != nil {
		return nil, ignoreMissing(err)
	}
	for _, writer := range writers {
		state, err := checkpoint.LoadProgress(ctx, write.StoreOn(conn, writer["job"]))
		if err != nil {
			return nil, err
		}
		if state != nil && state.Scope.TwoWay && len(state.Sources) == 1 && state.Sources[0].Server.UUID == c.shards[0].server.uuid.String() {
			jobs = append(jobs, writer["job"])
		}
	}
	return jobs, nil
}
