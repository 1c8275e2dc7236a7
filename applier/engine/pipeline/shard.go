package pipeline

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/gtid"
)

// Shard is a target, or one shard of it.
type Shard struct {
	URL    endpoint.URL
	Target *jobfile.Target
	Writer endpoint.WriterParts
	// Lendable is Writer for a resync, which takes its own turns at the runner's transaction.
	Lendable endpoint.WriterParts
	// Applied has, by source, the transactions that it had when it was fenced, by its own record.
	Applied []gtid.Set
}

// Shards are those of all targets, in the job file's order.
type Shards []*Shard

// Each calls do for all shards side by side, and lets each finish. An error that stops the job comes before a retryable one.
func (s Shards) Each(do func(int, *Shard) error) error {
	if len(s) == 1 {
		return do(0, s[0])
	}
	errs := make([]error, len(s))
	var group errgroup.Group
	for i, to := range s {
		group.Go(func() error {
			errs[i] = do(i, to)
			return errs[i]
		})
	}
	first := group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !endpoint.IsRetryable(err) }); i >= 0 {
		return errs[i]
	}
	return first
}

// Fence shuts out the runners with lower epochs from the shards that keep one.
func (s Shards) Fence(ctx context.Context, epoch int64) error {
	return s.Each(func(_ int, to *Shard) error {
		if to.Writer.Fencer == nil {
			return nil
		}
		applied, err := to.Writer.Fencer.Fence(ctx, epoch)
		for i := range applied {
			to.Applied[i] = applied[i].Clone()
		}
		return err
	})
}

// Forget removes the job's records from the shards.
func (s Shards) Forget(ctx context.Context) error {
	return s.Each(func(_ int, to *Shard) error {
		if to.Writer.Fencer != nil {
			return to.Writer.Fencer.Forget(ctx)
		}
		return nil
	})
}

// Keeps tells a target that holds a table's present rows. A message only tells what happened, under the rule of that time.
func Keeps(t jobfile.Target) bool {
	return !t.Can().Messages || t.Cache == "set"
}

// KeepsRows tells whether some target of a job Keeps rows.
func KeepsRows(job *jobfile.Job) bool { return slices.ContainsFunc(job.Targets, Keeps) }
