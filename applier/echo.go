package applier

import (
	"context"
	"fmt"

	"binraft/applier/endpoint"
	"binraft/applier/engine/twoway/conflict"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// peer is the target of a two-way job, which the job file has made sure can be one.
func (r *runner) peer() endpoint.Peer { return r.outlets[0].writer.Peer }

// pair tells a two-way job's target its part. Without a trusted side, both jobs pick the same arbiter by the servers' UUIDs at their start.
func (r *runner) pair(ctx context.Context, fresh bool) error {
	if r.job.TwoWay.IsZero() {
		return nil
	}
	source := r.state.Sources[0].Server.UUID
	if trusted := r.job.TwoWay.Trusted; trusted != "" {
		r.state.TargetDecides = trusted == endpoint.TrustTarget
	} else if fresh {
		r.state.TargetDecides = r.peer().Server()+r.outlets[0].URL.Database() < source+r.inputs[0].URL.Database()
	}
	return r.peer().Pair(ctx, source, r.state.TargetDecides)
}

// admitTwoWay refuses a table whose conflicts could not be found or settled.
func (r *runner) admitTwoWay(f *feed) error {
	switch name := f.from.Name; {
	case f.from.Identity() == nil:
		return fmt.Errorf("%s has no key, so its rows cannot be matched in a two-way sync: give it a primary key, or leave it out", name)
	case f.from.Engine != "" && f.from.Engine != "innodb":
		return fmt.Errorf("%s is not an InnoDB table, so its changes cannot carry an origin mark: convert it, or leave it out", name)
	case len(r.unloggedCascades(f.source, f.from)) > 0 && !r.job.Accepts(jobfile.AcceptLostCascades):
		return fmt.Errorf("a foreign key of %s cascades, which the log does not show, so a conflict there would go unseen: leave the table out, or say `accept: [%s]`",
			name, jobfile.AcceptLostCascades)
	case r.job.TwoWay.Conflict == endpoint.ConflictLatest:
		_, err := conflict.Version(f.from, r.job.TwoWay)
		return err
	}
	return nil
}

// dropEchoes leaves of a transaction that came from the target only its signals. A job's mark is its transaction's first change.
func (f *follower) dropEchoes(ctx context.Context, item *endpoint.Item) (err error) {
	at, changes := &f.state.Sources[item.Source], item.Changes
	if item.Changes = nil; len(f.inside) == 0 {
		f.echoing = false
	}
	for i := range changes {
		if changes[i].Table.Name.Schema != model.OwnSchema {
			if !f.echoing {
				item.Changes = append(item.Changes, changes[i])
			} else {
				item.Changes = f.crossings.doubts(item.Changes, item.Source, &changes[i])
			}
			continue
		}
		trace := f.inputs[item.Source].changes.ReadMark(&changes[i])
		if trace.Origin != "" {
			if f.echoing, err = f.peer().Began(ctx, trace.Origin); err != nil {
				return err
			} else if f.echoing && trace.Definer != 0 {
				at.EchoThread = trace.Definer
			} else if f.echoing {
				if err := f.crossings.enter(ctx, item, trace.Origin); err != nil {
					return err
				}
			}
		} else if trace.Signal != "" && f.echoing {
			signal, err := conflict.Decode(trace.Signal, func(name model.Name) *model.Table {
				if !f.inputs[item.Source].rules.Selects(name) {
					return nil
				}
				return at.Catalog.Table(name)
			})
			if err != nil {
				return fmt.Errorf("transaction %s: %w", item.GTID, err)
			} else if signal != nil {
				item.Changes = f.crossings.doubts(append(item.Changes, *signal), item.Source, signal)
			}
		}
	}
	return nil
}

// isEcho tells DDL that the job in the other direction has run.
func (f *follower) isEcho(item *endpoint.Item) bool {
	thread := f.state.Sources[item.Source].EchoThread
	return thread != 0 && thread == item.DDL.Session.Thread
}
