package applier

import (
	"context"
	"fmt"

	"binraft/applier/connector"
	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/connector/mysql/mirror"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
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
	mirror    *mirror.Mirror
	feeds     map[*model.Table]*feed
}

// checkHistory returns a *endpoint.PurgedError unless the log has all that comes after position.
func (in *input) checkHistory(ctx context.Context, position gtid.Set) error {
	info, err := cluster.Describe(ctx, in.Binlog.Endpoints())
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
		reader, err := connector.OpenReader(r.life, r.job.ReaderSettings(in.CopyURL()))
		if err != nil {
			return fmt.Errorf("source %s: %w", in.CopyURL(), err)
		}
		in.reader = reader
		if in.snapshots = in.reader.Live; !in.Snapshot.URL.IsZero() {
			in.mirror = mirror.New(in.reader.Live, in.Snapshot.URL, in.Snapshot.Job)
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

// streamConfig reads a source's log from the checkpoint on.
func (r *runner) streamConfig(i int, at *checkpoint.Source) binlog.Config {
	in := r.inputs[i]
	skip, _ := gtid.Parse(r.job.Skip) // the job file has checked it
	var own []*model.Table
	if !r.job.TwoWay.IsZero() {
		own = write.Traces()
	}
	return binlog.Config{Job: r.job.Name, Source: i, Own: own, Members: in.Binlog.Endpoints(), From: at.Position.Clone(), Catalog: at.Catalog,
		Schemas: in.rules.SelectsSchema, Selects: in.rules.Selects, Skip: skip, Log: r.log}
}
