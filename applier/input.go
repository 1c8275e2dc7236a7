package applier

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector"
	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/mirror"
	"binraft/applier/connector/mysql/read"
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
	// reader is open only while tables are copied. mysql is the same, if it is one.
	reader endpoint.Reader
	mysql  *read.Reader
	// moments are those of mysql, or of the mirror that it is open on.
	moments moments
	mirror  *mirror.Mirror
	feeds   map[*model.Table]*feed
}

// moments says as of which of the source's transactions a server's rows are.
type moments interface {
	// Executed are visible. Holdings adds those that may be.
	Executed(ctx context.Context) (gtid.Set, error)
	Holdings(ctx context.Context) (gtid.Set, error)
	Pin(ctx context.Context, tables []model.Name, sessions int, log logrus.FieldLogger) (*read.Snapshot, error)
}

// copyURL is where the rows of a copy are read.
func (in *input) copyURL() jobfile.URL {
	if in.Snapshot.URL.IsZero() {
		return in.URL
	}
	return in.Snapshot.URL
}

func (r *runner) openReaders() error {
	for _, in := range r.inputs {
		if in.reader != nil {
			continue
		}
		reader, err := connector.OpenReader(r.life, r.job, in.copyURL())
		if err != nil {
			return fmt.Errorf("source %s: %w", in.copyURL(), err)
		}
		in.reader = reader
		in.mysql, _ = reader.(*read.Reader)
		if in.moments = in.mysql; !in.Snapshot.URL.IsZero() {
			in.mirror = mirror.New(in.mysql, in.Snapshot)
			in.moments = in.mirror
		}
	}
	return nil
}

func (r *runner) closeReaders() {
	for _, in := range r.inputs {
		if in.reader != nil {
			in.reader.Close()
			in.reader, in.mysql = nil, nil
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
