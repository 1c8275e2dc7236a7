// Package preflight refuses a job whose sources and targets cannot give it what it needs, before
// anything is written. One error lists all that is missing, each refusal with its fix.
package preflight

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

// Attempt is a start of a job, or a new try after an error.
type Attempt struct {
	Job *jobfile.Job
	// Checkpoint is nil for a new job, and if CheckpointErr tells why it could not be read.
	Checkpoint    *checkpoint.State
	CheckpointErr error
	// Retry tells that this runner has had the job before.
	Retry bool
	// SourcesOnly is for a caller that brings its own writer.
	SourcesOnly bool
	Log         logrus.FieldLogger
}

// readsSources tells a job that has yet to read definitions or rows. Any other needs only the log.
func (a *Attempt) readsSources() bool {
	return a.Checkpoint == nil || a.Checkpoint.Phase == checkpoint.Copying || a.Checkpoint.Phase == checkpoint.CatchingUp
}

func (a *Attempt) copies() bool { return a.readsSources() && a.Job.Mode != jobfile.ModeIncremental }

// streams tells a job that goes on after its copy.
func (a *Attempt) streams() bool { return a.Job.HasLog() && !a.Job.OnlyCopies }

// Check inspects both ends, and changes nothing. The error is Retryable only if each failure is.
func (a *Attempt) Check(ctx context.Context) error {
	found := &findings{}
	var sources []*inspection
	for number := range a.Job.Sources {
		in, err := a.inspect(ctx, number, found)
		if err != nil {
			return err
		}
		defer in.rules.Close()
		in.run(ctx)
		sources = append(sources, in)
	}
	if !a.SourcesOnly {
		a.checkTargets(ctx, sources, found)
		a.checkPostgres(ctx, sources, found)
	}
	// The check of a MySQL server has said better why it refused the checkpoint.
	if found.Empty() || client.ErrorCode(a.CheckpointErr) == 0 {
		found.note(a.CheckpointErr)
	}
	return found.err(ctx, "job "+a.Job.Name+" cannot run")
}

// Source checks one source, as for a new job.
func Source(ctx context.Context, job *jobfile.Job, number int, log logrus.FieldLogger) error {
	in, err := (&Attempt{Job: job, Log: log}).inspect(ctx, number, &findings{})
	if err != nil {
		return err
	}
	defer in.rules.Close()
	in.run(ctx)
	return in.err(ctx, fmt.Sprintf("the source %s is not ready for this job", in.source.URL))
}

// inspection is the checks of one source.
type inspection struct {
	*findings
	attempt *Attempt
	job     *jobfile.Job
	number  int
	source  jobfile.Source
	rules   *rules.Rules
	log     logrus.FieldLogger

	// These are what the checks have learnt, as far as they got.
	tables   []*model.Table
	settings client.Row
}

func (a *Attempt) inspect(ctx context.Context, number int, found *findings) (in *inspection, err error) {
	in = &inspection{findings: found, attempt: a, job: a.Job, number: number, source: a.Job.Sources[number], log: a.Log}
	in.rules, err = rules.New(ctx, a.Job, number)
	if a.Checkpoint != nil && err == nil && number < len(a.Checkpoint.Sources) {
		in.rules.IgnoreCase(a.Checkpoint.Sources[number].Catalog.IgnoresCase())
		in.rules.Inherit(a.Checkpoint.Sources[number].Lineage.Inherited)
		in.keepSelected(a.Checkpoint.Sources[number].Catalog.Tables())
	}
	return in, err
}

func (in *inspection) keepSelected(tables []*model.Table) {
	for _, table := range tables {
		if in.rules.Selects(table.Name) {
			in.tables = append(in.tables, table)
		}
	}
}

func (in *inspection) run(ctx context.Context) {
	switch {
	case in.source.URL.Scheme != "mysql" && in.source.Snapshot.URL.IsZero():
		in.readTables(ctx, in.source.URL)
	case !in.source.Snapshot.URL.IsZero():
		in.readTables(ctx, in.source.Snapshot.URL)
		in.checkReportedFilters(ctx)
	case in.attempt.readsSources():
		in.checkServer(ctx)
	default:
		in.checkResumed(ctx)
	}
}

// readTables gives the checks of a new job's databases their tables.
func (in *inspection) readTables(ctx context.Context, url jobfile.URL) {
	if in.attempt.Checkpoint != nil || in.attempt.SourcesOnly || !in.job.WritesToDatabase() {
		return
	}
	reader, err := connector.OpenReader(ctx, in.job, url)
	if err == nil {
		defer reader.Close()
		in.tables, err = reader.Tables(ctx, in.rules.Selects)
	}
	if err != nil {
		in.note(fmt.Errorf("source %s: %w", url, err))
	}
}

func (in *inspection) checkServer(ctx context.Context) {
	conn, err := client.Connect(ctx, in.source.URL.Endpoints()[0])
	if err != nil {
		in.note(fmt.Errorf("source.url: %w", err))
		if !in.source.Binlog.IsZero() {
			in.checkMembers(ctx)
		}
		return
	}
	defer conn.Quit()
	conn.Timeout = statementTimeout
	notePlainText(in.attempt.Log, conn, in.source.URL.TLS)
	server, err := in.describeServer(conn)
	if err != nil {
		in.note(err)
		return
	}
	in.note(in.rules.MatchAs(conn))
	in.note(in.checkTables(server))
	in.readTables(ctx, in.source.URL)
	in.checkCopyGrants(server)
	if in.source.Binlog.IsZero() {
		return
	}
	members, info := in.checkMembers(ctx)
	in.checkLogging(server, info)
	in.note(in.checkFilters(ctx, server, members, info))
	if info != nil && server.hasGTIDs {
		in.note(in.checkLineage(ctx, server, members, *info))
	}
}
