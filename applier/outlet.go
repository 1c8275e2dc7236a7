package applier

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/gtid"
)

// outlet is a target, or one shard of it.
type outlet struct {
	URL    endpoint.URL
	Target *jobfile.Target
	writer endpoint.WriterParts
	// applied is what it had at the start, by its own record.
	applied []gtid.Set
}

func anyTarget(endpoint.Capabilities) bool     { return true }
func hasTables(can endpoint.Capabilities) bool { return can.Tables }

func (r *runner) openOutlets(wanted func(endpoint.Capabilities) bool) error {
	open := r.options.Writer
	if open == nil {
		open = r.options.Connectors.OpenWriter
	}
	for i := range r.job.Targets {
		for shard, url := range r.job.Targets[i].Shards {
			if !wanted(url.Can) {
				continue
			}
			settings := r.job.WriterSettings(i, shard)
			settings.CopyState, settings.Epoch, settings.Log, settings.Stdout = r.copyState(), r.epoch, r.log, r.options.Stdout
			if r.epoch != 0 {
				settings.Claim = claim{r.store, &r.saver}
			}
			writer, err := open(r.life, settings)
			if err != nil {
				return fmt.Errorf("target %s: %w", url, err)
			}
			r.outlets = append(r.outlets, &outlet{URL: url, Target: &r.job.Targets[i], writer: writer, applied: make([]gtid.Set, len(r.job.Sources))})
		}
	}
	return nil
}

func (r *runner) closeOutlets() {
	for _, o := range r.outlets {
		o.writer.Close()
	}
	r.outlets = nil
}

// eachOutlet calls do for all outlets side by side, and lets each finish.
func (r *runner) eachOutlet(do func(int, *outlet) error) error {
	if len(r.outlets) == 1 {
		return do(0, r.outlets[0])
	}
	errs := make([]error, len(r.outlets))
	var group errgroup.Group
	for i, o := range r.outlets {
		group.Go(func() error {
			errs[i] = do(i, o)
			return errs[i]
		})
	}
	first := group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !endpoint.IsRetryable(err) }); i >= 0 {
		return errs[i]
	}
	return first
}

// fence shuts out earlier runners. A writer whose target keeps no epoch cannot tell that this is one of those, so the claim is checked last.
func (r *runner) fence(ctx context.Context) error {
	if err := r.eachOutlet(func(_ int, o *outlet) error {
		if o.writer.Fencer == nil {
			return nil
		}
		applied, err := o.writer.Fencer.Fence(ctx, r.epoch)
		for i := range applied {
			o.applied[i] = applied[i].Clone()
		}
		return err
	}); err != nil {
		return err
	}
	return claim{r.store, &r.saver}.Check(ctx)
}

func (r *runner) forget(ctx context.Context) error {
	return r.eachOutlet(func(_ int, o *outlet) error {
		if o.writer.Fencer != nil {
			return o.writer.Fencer.Forget(ctx)
		}
		return nil
	})
}

func (r *runner) copyState() endpoint.CopyState {
	job, from := r.job, r.job.Sources[0]
	bulk := len(job.Sources) == 1 && from.URL.Can.DistinctKeys && from.Binlog.IsZero() && len(job.Rules) == 0 &&
		len(job.Targets) == 1 && !job.Accepts(jobfile.AcceptExistingRows)
	switch resumed := r.state != nil && r.state.Phase == checkpoint.Copying; {
	case bulk && resumed:
		return endpoint.ResumedBulkLoad
	case bulk:
		return endpoint.NewBulkLoad
	case resumed:
		return endpoint.ResumedCopy
	}
	return endpoint.NewCopy
}
