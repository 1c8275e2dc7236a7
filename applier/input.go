package applier

import (
	"context"
	"fmt"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/gtid"
)

// input is a source.
type input struct {
	jobfile.Source
	rules *rules.Rules
	// reader is open only while tables are copied.
	reader endpoint.ReaderParts
	// snapshots are those of the reader, or of the mirror that it is open on.
	snapshots endpoint.Snapshots
	mirror    endpoint.Mirror
	changes   endpoint.ChangeParts
	feeds     map[*model.Table]*feed
}

// checkHistory returns a *endpoint.PurgedError unless the log has all that comes after position.
func (in *input) checkHistory(ctx context.Context, position gtid.Set) error {
	info, err := in.changes.Describe(ctx)
	if err != nil {
		return err
	}
	return info.Serves(position)
}

func (r *runner) openReaders() error {
	for _, in := range r.inputs {
		if in.reader.Reader != nil {
			continue
		}
		reader, err := r.options.Connectors.OpenReader(r.life, r.job.ReaderSettings(in.CopyURL()))
		if err != nil {
			return fmt.Errorf("source %s: %w", in.CopyURL(), err)
		}
		in.reader = reader
		if in.snapshots = in.reader.Live; !in.Snapshot.URL.IsZero() {
			in.mirror = in.reader.Mirror(in.Snapshot.Job)
			in.snapshots = in.mirror
		}
	}
	return nil
}

func (r *runner) closeReaders() {
	for _, in := range r.inputs {
		if in.reader.Reader != nil {
			in.reader.Close()
			in.reader = endpoint.ReaderParts{}
		}
	}
}

func (r *runner) changeSettings(i int) endpoint.ChangeSettings {
	in := r.inputs[i]
	return endpoint.ChangeSettings{Job: r.job.Name, URL: in.Binlog, Source: i, Schemas: in.rules.SelectsSchema, Selects: in.rules.Selects,
		Skip: skipped(r.job), Marks: !r.job.TwoWay.IsZero(), Log: r.log}
}

// skipped returns the transactions that the job file keeps from the targets.
func skipped(job *jobfile.Job) gtid.Set {
	skip, _ := gtid.Parse(job.Skip) // the job file has checked it
	return skip
}
