package engine

import (
	"context"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/engine/resync"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/gtid"
)

func (a *Attempt) openStore() (err error) {
	if a.checkpoint.Store = (endpoint.StoreParts{Store: a.options.Store}); a.checkpoint.Store.Store != nil {
		return nil
	}
	store, err := a.options.Connectors.OpenStore(a.life, a.job.StoreURL(), a.job.Name)
	if err == nil {
		a.checkpoint.Store = store
	}
	return err
}

func (a *Attempt) openReaders() error {
	for _, src := range a.router.Sources {
		if src.Reader.Reader != nil {
			continue
		}
		reader, err := a.options.Connectors.OpenReader(a.life, a.job.ReaderSettings(src.CopyURL()))
		if err != nil {
			return fmt.Errorf("source %s: %w", src.CopyURL(), err)
		}
		src.Use(reader)
	}
	return nil
}

func (a *Attempt) closeReaders() {
	for _, src := range a.router.Sources {
		if src.Reader.Reader != nil {
			src.Reader.Close()
			src.Reader = endpoint.ReaderParts{}
		}
	}
}

func (a *Attempt) changeSettings(i int) endpoint.ChangeSettings {
	src := a.router.Sources[i]
	return endpoint.ChangeSettings{Job: a.job.Name, URL: src.Binlog, Server: src.URL, Source: i, Selects: src.Rules.Reads, PassUndefined: true,
		Schemas: func(schema string) bool { return a.followsSchema(i, schema) }, Parents: pipeline.RepeatsCascades(a.job),
		Skip: skipped(a.job), Marks: !a.job.TwoWay.IsZero(), Log: a.log}
}

// skipped returns the transactions that the job file keeps from the targets.
func skipped(job *jobfile.Job) gtid.Set {
	skip, _ := gtid.Parse(job.Skip) // the job file has checked it
	return skip
}

// zone returns checkpoint.State.Zone, also of a job that is about to get its first.
func (a *Attempt) zone() string {
	if a.checkpoint.State != nil {
		return a.checkpoint.Zone
	} else if slices.ContainsFunc(a.job.Targets, func(t jobfile.Target) bool { return t.Can().Messages }) {
		return endpoint.LocalZone()
	}
	return ""
}

func anyTarget(endpoint.Capabilities) bool { return true }

func hasTables(can endpoint.Capabilities) bool { return can.Tables }

func (a *Attempt) openShards(wanted func(endpoint.Capabilities) bool) error {
	open := a.options.Writer
	if a.checkpoint.ExactlyOnce() {
		open = a.checkpoint.Transaction.OpenWriter
	} else if open == nil {
		open = a.options.Connectors.OpenWriter
	}
	for i := range a.job.Targets {
		for shard, url := range a.job.Targets[i].Shards {
			if !wanted(url.Can) {
				continue
			}
			settings := a.job.WriterSettings(i, shard)
			settings.CopyState, settings.Epoch, settings.Log, settings.Stdout = copyState(a.job, a.checkpoint.State), a.Epoch, a.log, a.options.Stdout
			if a.Epoch != 0 {
				settings.Claim, settings.Notes = a.checkpoint, a.checkpoint
			}
			settings.Zone = a.zone()
			var writer endpoint.WriterParts
			var err error
			switch {
			case a.run == nil:
				if writer, err = open(a.life, settings); err == nil && !url.Can.Tables {
					writer = resync.Share(writer)
				}
			case url.Can.Tables:
				// Shadows have no foreign keys.
				settings.Lane, url.Can.Cascades = a.run.Lane, false
				writer, err = open(a.life, settings)
			default:
				writer = a.run.Writers[len(a.router.Shards)]
			}
			if err != nil {
				return fmt.Errorf("target %s: %w", url, err)
			}
			a.router.Shards = append(a.router.Shards, &pipeline.Shard{URL: url, Target: &a.job.Targets[i], Writer: a.checkpoint.InTurn(writer), Lendable: writer,
				Applied: make([]gtid.Set, len(a.job.Sources))})
		}
	}
	return nil
}

func (a *Attempt) closeShards() {
	for _, to := range a.router.Shards {
		to.Writer.Close()
	}
	a.router.Shards = nil
}

// fence shuts out earlier runners. A writer whose target keeps no epoch cannot tell that this is one of those, so the claim is checked last.
func (a *Attempt) fence(ctx context.Context) error {
	if err := a.router.Shards.Fence(ctx, a.Epoch); err != nil {
		return err
	}
	return a.checkpoint.Check(ctx)
}

func copyState(job *jobfile.Job, state *checkpoint.State) endpoint.CopyState {
	from := job.Sources[0]
	bulk := len(job.Sources) == 1 && from.URL.Can.DistinctKeys && from.Binlog.IsZero() && len(job.Rules) == 0 &&
		len(job.Targets) == 1 && !job.Accepts(jobfile.AcceptExistingRows)
	switch resumed := state != nil && state.Phase == checkpoint.Copying; {
	case bulk && resumed:
		return endpoint.ResumedBulkLoad
	case bulk:
		return endpoint.NewBulkLoad
	case resumed:
		return endpoint.ResumedCopy
	}
	return endpoint.NewCopy
}
