package cutover

import (
	"context"
	"errors"
	"fmt"

	"binraft/applier/jobfile"
	"binraft/internal/source"
)

// Thaw makes a job's sources writable, whatever a cutover has left there. If that cutover
// was killed before it had switched, the triggers that it gave to the targets go as well.
func Thaw(ctx context.Context, job *jobfile.Job) (failures error) {
	for place, from := range job.Sources {
		if from.URL.Scheme != "mysql" {
			return fmt.Errorf("%s is not MySQL, so no cutover has frozen it", from.URL)
		}
		g := newGate(job, place)
		failures = errors.Join(failures, with(ctx, g.url, func(conn *source.Bulk) error {
			_, carried, err := g.state(conn)
			if err != nil {
				return g.explain(err)
			}
			// A target that is down must not keep the source closed.
			return errors.Join(dropCarried(ctx, job, carried), g.lift(conn))
		}))
	}
	return failures
}

func dropCarried(ctx context.Context, job *jobfile.Job, carried []placedTrigger) error {
	for i, t := range carried {
		if t.Target < 0 || t.Target >= len(job.Targets) {
			continue
		}
		if err := with(ctx, job.Targets[t.Target].Shards[0], func(conn *source.Bulk) error { return dropTrigger(conn, t.Name) }); err != nil {
			return fmt.Errorf("drop the trigger %s and %d more on the target before the job runs: %w", t.Name, len(carried)-i-1, err)
		}
	}
	return nil
}

// lift opens the guards, which takes no table lock, and then removes them.
func (g gate) lift(conn *source.Bulk) error {
	if err := g.open(conn); err != nil {
		return fmt.Errorf("%s may still refuse writes: %w", g.url, err)
	}
	if err := g.remove(conn, everyGuard); err != nil {
		return fmt.Errorf("%s takes writes, but still has triggers named %s...: %w", g.url, guardPrefix, err)
	}
	return nil
}
