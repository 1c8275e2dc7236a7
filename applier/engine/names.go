package engine

import (
	"context"
	"errors"
	"fmt"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// nameCheck compares the names in a job file with those of its sources.
type nameCheck struct {
	router   *pipeline.Router
	jobNames *rules.NameCheck
	listings []endpoint.Listing
}

// listSources comes before a new job reads any definition, since which it wants depends on how the server compares names.
func listSources(ctx context.Context, r *pipeline.Router) (*nameCheck, error) {
	var matched *checkpoint.Scope
	if r.Checkpoint.State != nil {
		// A job that starts over has missed the DDL in between. A table may be gone, but no rule may have lost its table.
		matched = &checkpoint.Scope{Tables: r.Job.Tables, Exclude: r.Job.Exclude}
	}
	n := &nameCheck{router: r, jobNames: rules.NewNameCheck(r.Job, matched)}
	return n, n.list(ctx)
}

func (n *nameCheck) list(ctx context.Context) (err error) {
	n.listings = make([]endpoint.Listing, len(n.router.Sources))
	for i, src := range n.router.Sources {
		listing := &n.listings[i]
		if src.Reader.Live == nil {
			_, err = src.Reader.Tables(ctx, func(name model.Name) bool {
				listing.Tables = append(listing.Tables, name)
				return false
			})
			n.jobNames.Count(src.Rules, listing.Listing)
		} else if *listing, err = src.Reader.Live.List(ctx); err == nil {
			err = n.jobNames.CountListing(src.Rules, listing.Listing, listing.Addr, func(name model.Name) (bool, error) { return src.Reader.Live.Denied(ctx, name) })
		}
		if err != nil {
			return fmt.Errorf("source %s: %w", src.CopyURL(), err)
		}
	}
	return nil
}

// checkNew follows once a new job has its definitions, and refuses names that match nothing.
func (n *nameCheck) checkNew(ctx context.Context) error {
	for i, src := range n.router.Sources {
		at := &n.router.Checkpoint.Sources[i]
		if !n.router.Checkpoint.Scope.Log && src.Mirror == nil {
			at.Catalog = at.Catalog.On(n.listings[i].Listing)
		}
		if src.Mirror == nil {
			at.Server.SystemZone = n.listings[i].SystemZone
		}
		src.Rules.IgnoreCase(at.Catalog.IgnoresCase())
		n.jobNames.Count(src.Rules, at.Catalog.Listing())
	}
	startsEarlier := n.router.Checkpoint.Scope.Log && n.router.Job.StartFrom != "" && n.router.Job.StartFrom != "now"
	for i, src := range n.router.Sources {
		at := &n.router.Checkpoint.Sources[i]
		if at.Lineage.Inherited = src.Rules.Inherited(); startsEarlier && (n.jobNames.Err() != nil || src.Rules.MayWithhold()) {
			changes, err := n.readAhead(ctx, i)
			if err != nil {
				return err
			}
			if at.Lineage.Inherited, err = src.Rules.InheritedBefore(changes); err != nil {
				return err
			}
		}
		src.Rules.Inherit(at.Lineage.Inherited)
	}
	n.router.Checkpoint.Scope.Matched = true
	return n.verdict()
}

func (n *nameCheck) verdict() error {
	problems := []error{n.jobNames.Err()}
	for i, src := range n.router.Sources {
		problems = append(problems, src.Rules.CheckWithheld(n.router.Checkpoint.Sources[i].Catalog))
	}
	return errors.Join(problems...)
}

// readAhead counts the tables that a source's log brings between the job's position and the present, and returns the changes that keep a table.
func (n *nameCheck) readAhead(ctx context.Context, i int) (changes []model.TableChange, err error) {
	src := n.router.Sources[i]
	err = src.Changes.ScanDDL(ctx, n.router.Checkpoint.Sources[i].Start(), func(item *endpoint.Item) {
		for _, change := range item.DDL.Tables {
			if change.After == nil {
				continue
			}
			if n.jobNames.CountTable(src.Rules, change.After.Name); change.Before != nil && change.Before != change.After {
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
func recallNames(ctx context.Context, r *pipeline.Router, openReaders func() error) (matched bool, err error) {
	was := r.Checkpoint.Scope
	n, all := &nameCheck{router: r, jobNames: rules.NewNameCheck(r.Job, &was)}, rules.NewNameCheck(r.Job, nil)
	for i, src := range r.Sources {
		at := &r.Checkpoint.Sources[i]
		if !was.Matched && at.Catalog.IgnoresCase() {
			if err := src.Rules.CheckFolding(at.Catalog); err != nil {
				return false, err
			}
		}
		src.Rules.IgnoreCase(at.Catalog.IgnoresCase())
		src.Rules.Inherit(at.Lineage.Inherited)
		src.Rules.Hide(at.Lineage.Working)
		n.jobNames.Count(src.Rules, at.Catalog.Listing())
		all.Count(src.Rules, at.Catalog.Listing())
	}
	// The checkpoint's names were never checked, and what they miss now may have been dropped.
	if !was.Matched {
		problems := []error{all.CaseErr()}
		for i, src := range r.Sources {
			problems = append(problems, all.LeakErr(src.Rules, r.Checkpoint.Sources[i].Catalog))
		}
		if err := errors.Join(problems...); err != nil {
			return false, err
		}
	}
	for i := 0; was.Log && i < len(r.Sources) && n.jobNames.Open(); i++ {
		if _, err := n.readAhead(ctx, i); err != nil {
			return false, err
		}
	}
	if n.jobNames.Open() {
		if err := openReaders(); err != nil {
			return false, err
		} else if err := n.list(ctx); err != nil {
			return false, err
		}
	}
	if was.Matched && was.Rules == r.Job.RulesDigest() {
		return true, n.jobNames.Err()
	}
	return was.Matched || all.Err() == nil, n.verdict()
}
