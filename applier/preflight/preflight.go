// Package preflight refuses a job whose source cannot give it what it needs,
// before anything is written. Each refusal names its fix.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/sirupsen/logrus"

	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/applier/rules"
	"binraft/internal/source"
)

// inspection is the checks of one source, and what they have found.
type inspection struct {
	job    *jobfile.Job
	source jobfile.Source
	rules  *rules.Rules
	log    logrus.FieldLogger

	failures []string
	// lasting tells that some failure will not go away by itself.
	lasting bool
}

// Source checks the job's source with the given number, if it is MySQL, and reports
// all failures at once. The error is Passing only if each of them is. It changes nothing.
func Source(ctx context.Context, job *jobfile.Job, number int, log logrus.FieldLogger) error {
	in := &inspection{job: job, source: job.Sources[number], log: log}
	if in.source.URL.Scheme != "mysql" {
		return nil
	}
	var err error
	if in.rules, err = rules.New(ctx, job, number); err != nil {
		return err
	}
	defer in.rules.Close()
	in.run(ctx)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case len(in.failures) == 0:
		return nil
	}
	err = errors.New(fmt.Sprintf("the source %s is not ready for this job:\n- ", in.source.URL) + strings.Join(in.failures, "\n- "))
	if in.lasting {
		return err
	}
	return endpoint.Passing(err)
}

func (in *inspection) run(ctx context.Context) {
	conn, err := source.Connect(ctx, in.source.URL.Endpoints()[0])
	if err != nil {
		in.note(fmt.Errorf("source.url: %w", err))
	} else {
		defer conn.Quit()
		conn.Timeout = statementTimeout
		in.note(in.checkTables(conn))
	}
	if in.source.Binlog.IsZero() {
		return
	}
	members, info := in.checkMembers(ctx)
	if conn == nil {
		return
	}
	server, err := describeServer(conn)
	if err != nil {
		in.note(err)
		return
	}
	in.checkLogging(server, info)
	in.note(in.checkFilters(server, info))
	if info != nil && server.hasGTIDs {
		in.note(in.checkLineage(ctx, server, members, *info))
	}
}

func (in *inspection) refuse(format string, args ...any) {
	in.failures, in.lasting = append(in.failures, fmt.Sprintf(format, args...)), true
}

// note records an error, if any, that kept a check from its verdict.
func (in *inspection) note(err error) {
	if err != nil {
		in.failures = append(in.failures, err.Error())
		in.lasting = in.lasting || !source.Transient(err) && !endpoint.IsPassing(err)
	}
}

// some lists the first few of what may be thousands.
func some(names []string) string {
	const shown = 10
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
