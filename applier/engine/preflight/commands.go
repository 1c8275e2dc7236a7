package preflight

import (
	"context"

	"github.com/sirupsen/logrus"

	"binraft/applier/jobfile"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// ForCutover adds to a report all that a new job would be refused for on its sources, and with targets on those too.
// It returns the privileges that the job may come to need.
func (a *Attempt) ForCutover(ctx context.Context, targets bool, report *grants.Report) (advised map[*grants.Account][]grants.Need) {
	found := &findings{Report: *report}
	defer func() { *report = found.Report }()
	var sources []*inspection
	for number := range a.Job.Sources {
		in, err := a.inspect(ctx, number, found)
		if err != nil {
			found.note(err)
			return nil
		}
		defer in.rules.Close()
		in.run(ctx)
		sources = append(sources, in)
	}
	if targets {
		a.checkTargets(ctx, sources, found)
	}
	return found.advised
}

// Visible refuses an account from which a MySQL source may hide selected tables, or columns of them. A check would pass those over.
func Visible(ctx context.Context, job *jobfile.Job, log logrus.FieldLogger) error {
	attempt, found := &Attempt{Job: job, Log: log}, &findings{}
	for number, from := range job.Sources {
		if from.URL.Scheme != "mysql" {
			continue
		}
		in, err := attempt.inspect(ctx, number, found)
		if err != nil {
			return err
		}
		found.note(in.connectAndCheckTables(ctx))
		in.rules.Close()
	}
	return found.err(ctx, "job "+job.Name+" cannot be checked")
}

func (in *inspection) connectAndCheckTables(ctx context.Context) error {
	conn, err := client.Connect(ctx, in.source.URL.Endpoints()[0])
	if err != nil {
		return err
	}
	defer conn.Quit()
	conn.Timeout = statementTimeout
	server, err := in.describeServer(conn)
	if err != nil {
		return err
	}
	return in.checkTables(server)
}
