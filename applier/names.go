package applier

import (
	"context"
	"errors"
	"fmt"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// nameCheck holds the names in a job file against those of its sources.
type nameCheck struct {
	*runner
	census   *rules.Census
	listings []endpoint.Listing
}

// listSources comes before a new job reads any definition, since which it wants depends on how the server compares names.
func listSources(ctx context.Context, r *runner) (*nameCheck, error) {
	var settled *checkpoint.Scope
	if r.state != nil {
		// A job that starts over has missed the DDL in between. A table may be gone, but no rule may have lost its table.
		settled = &checkpoint.Scope{Tables: r.job.Tables, Exclude: r.job.Exclude}
	}
	n := &nameCheck{runner: r, census: rules.NewCensus(r.job, settled)}
	return n, n.list(ctx)
}

func (n *nameCheck) list(ctx context.Context) (err error) {
	n.listings = make([]endpoint.Listing, len(n.inputs))
	for i, in := range n.inputs {
		listing := &n.listings[i]
		if in.reader.Live == nil {
			_, err = in.reader.Tables(ctx, func(name model.Name) bool {
				listing.Tables = append(listing.Tables, name)
				return false
			})
			n.census.Count(in.rules, listing.Listing)
		} else if *listing, err = in.reader.Live.List(ctx); err == nil {
			err = n.census.CountListing(in.rules, listing.Listing, listing.Addr, func(name model.Name) (bool, error) { return in.reader.Live.Denied(ctx, name) })
		}
		if err != nil {
			return fmt.Errorf("source %s: %w", in.CopyURL(), err)
		}
	}
	return nil
}

// settleNew follows once a new job has its definitions, and refuses names that match nothing.
func (n *nameCheck) settleNew(ctx context.Context) error {
	for i, in := range n.inputs {
		at := &n.state.Sources[i]
		if !n.state.Scope.Log && in.mirror == nil {
			at.Catalog = at.Catalog.On(n.listings[i].Listing)
		}
		if in.mirror == nil {
			at.Server.SystemZone = n.listings[i].SystemZone
		}
		in.rules.IgnoreCase(at.Catalog.IgnoresCase())
		n.census.Count(in.rules, at.Catalog.Listing())
	}
	startsEarlier := n.state.Scope.Log && n.job.StartFrom != "" && n.job.StartFrom != "now"
	for i, in := range n.inputs {
		at := &n.state.Sources[i]
		if at.Lineage.Inherited = in.rules.Inherited(); startsEarlier && (n.census.Err() != nil || in.rules.MayWithhold()) {
			changes, err := n.readAhead(ctx, i)
			if err != nil {
				return err
			}
			if at.Lineage.Inherited, err = in.rules.Foresee(changes); err != nil {
				return err
			}
		}
		in.rules.Inherit(at.Lineage.Inherited)
	}
	n.state.Scope.Matched = true
	return n.verdict()
}

func (n *nameCheck) verdict() error {
	problems := []error{n.census.Err()}
	for i, in := range n.inputs {
		problems = append(problems, in.rules.Vet(n.state.Sources[i].Catalog))
	}
	return errors.Join(problems...)
}

// readAhead counts the tables that a source's log brings between the job's position and the present, and returns the changes that keep a table.
func (n *nameCheck) readAhead(ctx context.Context, i int) (changes []model.TableChange, err error) {
	in := n.inputs[i]
	err = in.changes.ScanDDL(ctx, n.state.Sources[i].Start(), func(item *endpoint.Item) {
		for _, change := range item.DDL.Tables {
			if change.After == nil {
				continue
			}
			if n.census.CountTable(in.rules, change.After.Name); change.Before != nil && change.Before != change.After {
				changes = append(changes, change)
			}
		}
	})
	if _, stops := errors.AsType[*endpoint.TransactionError](err); stops {
		return changes, nil // the job itself stops there, with all before it applied
	}
	return changes, err
}

// recallNames gives the rules of a job that resumes what its checkpoint knows, and checks the names that its file has
// gained since. It asks the sources only about those that the checkpoint cannot account for. It tells whether all names have matched.
func recallNames(ctx context.Context, r *runner) (matched bool, err error) {
	was := r.state.Scope
	n, all := &nameCheck{runner: r, census: rules.NewCensus(r.job, &was)}, rules.NewCensus(r.job, nil)
	for i, in := range r.inputs {
		at := &r.state.Sources[i]
		if !was.Matched && at.Catalog.IgnoresCase() {
			if err := in.rules.VetFolding(at.Catalog); err != nil {
				return false, err
			}
		}
		in.rules.IgnoreCase(at.Catalog.IgnoresCase())
		in.rules.Inherit(at.Lineage.Inherited)
		n.census.Count(in.rules, at.Catalog.Listing())
		all.Count(in.rules, at.Catalog.Listing())
	}
	// The checkpoint's names were never checked, and what they miss now may have been dropped.
	if !was.Matched {
		problems := []error{all.CaseErr()}
		for i, in := range r.inputs {
			problems = append(problems, all.LeakErr(in.rules, r.state.Sources[i].Catalog))
		}
		if err := errors.Join(problems...); err != nil {
			return false, err
		}
	}
	for i := 0; was.Log && i < len(r.inputs) && n.census.Open(); i++ {
		if _, err := n.readAhead(ctx, i); err != nil {
			return false, err
		}
	}
	if n.census.Open() {
		if err := r.openReaders(); err != nil {
			return false, err
		} else if err := n.list(ctx); err != nil {
			return false, err
		}
	}
	if was.Matched && was.Rules == r.job.RulesDigest() {
		return true, n.census.Err()
	}
	return was.Matched || all.Err() == nil, n.verdict()
}
