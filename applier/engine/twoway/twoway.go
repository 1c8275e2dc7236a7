// Package twoway is what a job adds to its replay when another job runs in the opposite direction. That job's writes
// show in this one's log as returned transactions, which must not go back. DDL on one side can also cross
// writes of the other. Conflicts between rows are resolved in the writer, with package conflict.
package twoway

import (
	"context"
	"fmt"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/twoway/conflict"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// Sync is one direction of a two-way sync, while it follows its one source.
type Sync struct {
	router *pipeline.Router
	// returned tells that the latest transaction came from the target, and open has the DDL that it has crossed.
	returned bool
	open     []checkpoint.Crossing
	fittings map[*model.Table]fitting
}

// New returns one that is between transactions.
func New(router *pipeline.Router) *Sync {
	return &Sync{router: router, fittings: map[*model.Table]fitting{}}
}

// peer is the target of a two-way job, which the job file has made sure can be one.
func (s *Sync) peer() endpoint.Peer { return s.router.Shards[0].Writer.Peer }

// Pair tells a two-way job's target its part. Without a trusted side, both jobs pick the same arbiter by the servers' UUIDs at their start.
func (s *Sync) Pair(ctx context.Context, fresh bool) error {
	if s.router.Job.TwoWay.IsZero() {
		return nil
	}
	source := s.router.Checkpoint.Sources[0].Server.UUID
	if trusted := s.router.Job.TwoWay.Trusted; trusted != "" {
		s.router.Checkpoint.TargetDecides = trusted == endpoint.TrustTarget
	} else if fresh {
		s.router.Checkpoint.TargetDecides = s.peer().Server()+s.router.Shards[0].URL.Database() < source+s.router.Sources[0].URL.Database()
	}
	return s.peer().Pair(ctx, source, s.router.Checkpoint.TargetDecides)
}

// CheckTable refuses a table whose conflicts could not be found or resolved.
func (s *Sync) CheckTable(m *pipeline.Mapping) error {
	switch name := m.From.Name; {
	case m.From.Identity() == nil:
		return fmt.Errorf("%s has no key, so its rows cannot be matched in a two-way sync: give it a primary key, or leave it out", name)
	case m.From.Engine != "" && m.From.Engine != "innodb":
		return fmt.Errorf("%s is not an InnoDB table, so its changes cannot carry an origin mark: convert it, or leave it out", name)
	case len(s.router.UnloggedCascades(m.Source, m.From)) > 0 && !s.router.Job.Accepts(jobfile.AcceptLostCascades):
		return fmt.Errorf("a foreign key of %s cascades, which the log does not show, so a conflict there would go unseen: leave the table out, or say `accept: [%s]`",
			name, jobfile.AcceptLostCascades)
	case s.router.Job.TwoWay.Conflict == endpoint.ConflictLatest:
		_, err := conflict.Version(m.From, s.router.Job.TwoWay)
		return err
	}
	return nil
}

// Filter leaves of a returned transaction only its signals, and fits the rest to the target's tables.
// A job's mark is its transaction's first change. continues tells an item that is not its transaction's first.
func (s *Sync) Filter(ctx context.Context, item *endpoint.Item, continues bool) (err error) {
	at, changes := &s.router.Checkpoint.Sources[item.Source], item.Changes
	if item.Changes = nil; !continues {
		s.returned = false
	}
	for i := range changes {
		if changes[i].Table.Name.Schema != model.OwnSchema {
			if !s.returned {
				item.Changes = append(item.Changes, changes[i])
			} else {
				item.Changes = s.appendDoubts(item.Changes, item.Source, &changes[i])
			}
			continue
		}
		mark := s.router.Sources[item.Source].Changes.ReadMark(&changes[i])
		if mark.Origin != "" {
			if s.returned, err = s.peer().Began(ctx, mark.Origin); err != nil {
				return err
			} else if s.returned && mark.Definer != 0 {
				at.ReturnedDDLThread = mark.Definer
			} else if s.returned {
				if err := s.enter(ctx, item, mark.Origin); err != nil {
					return err
				}
			}
		} else if mark.Signal != "" && s.returned {
			signal, err := conflict.Decode(mark.Signal, func(name model.Name) *model.Table {
				if !s.router.Sources[item.Source].Rules.Selects(name) {
					return nil
				}
				return at.Catalog.Table(name)
			})
			if err != nil {
				return fmt.Errorf("transaction %s: %w", item.GTID, err)
			} else if signal != nil {
				item.Changes = s.appendDoubts(append(item.Changes, *signal), item.Source, signal)
			}
		}
	}
	s.fitAhead(item)
	return nil
}

// TakeReturnedDDL tells DDL that the job in the other direction has run, which the target has already. It uses up that job's mark.
func (s *Sync) TakeReturnedDDL(item *endpoint.Item) bool {
	at := &s.router.Checkpoint.Sources[item.Source]
	if at.ReturnedDDLThread == 0 || at.ReturnedDDLThread != item.DDL.Session.Thread {
		return false
	}
	at.ReturnedDDLThread = 0
	return true
}
