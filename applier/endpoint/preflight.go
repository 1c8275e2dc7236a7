package endpoint

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// Preflight is a connector's checks of a job that is about to run. They change nothing, and a nil one passes.
type Preflight struct {
	// Source checks a source's settings and grants, and its log.
	Source func(context.Context, *SourceCheck)
	// Visible refuses an account from which a source may hide selected tables, or columns of them.
	Visible func(context.Context, *SourceCheck) error
	// Log asks only the servers in SourceCheck.Binlog whether the log has the selected tables.
	Log func(context.Context, *SourceCheck)
	// Target checks one shard, and Store the place that a job file names under `checkpoint`.
	Target, Store func(context.Context, *TargetCheck) error
}

// Findings is the one report on all sources and targets of a job.
type Findings struct {
	grants.Report
	// Advised are privileges that the job may come to need, and without which it then stops unharmed.
	// They refuse no job, and are listed along with whatever does, so that one round of grants is enough.
	Advised map[*grants.Account][]grants.Need
	// Restarting is a refusal that a server also gives while it restarts. The job decides how long to try.
	Restarting error
}

// Note records an error, if any, that kept a check from its verdict.
func (f *Findings) Note(err error) {
	switch {
	case IsRetryable(err):
		f.NoteRetryable(err)
	case client.RefusedLogin(err):
		f.Restarting = err
		f.NoteRetryable(err)
	default:
		f.Report.Note(err)
	}
}

// Advise adds to Advised.
func (f *Findings) Advise(account *grants.Account, needs ...grants.Need) {
	if f.Advised == nil {
		f.Advised = map[*grants.Account][]grants.Need{}
	}
	f.Advised[account] = append(f.Advised[account], needs...)
}

// Attempt is the start of a job that a preflight judges, and takes the findings.
type Attempt struct {
	Findings
	Policy
	// Begun tells that the job has a checkpoint, and MayHaveBegun that its store could not be read.
	Begun, MayHaveBegun bool
	// Retry tells that this runner has had the job before.
	Retry bool
	// ReadsSources tells a job that has yet to read definitions, and Copies that it reads rows too. Any other needs only the log.
	ReadsSources, Copies bool
	// HasLog tells that the job could follow a log, whatever its mode.
	HasLog bool
	Log    logrus.FieldLogger
}

// Selection is a job's choice of one source's tables, and their names on the targets.
type Selection interface {
	Selects(model.Name) bool
	SelectsSchema(schema string) bool
	Rename(model.Name) model.Name
	// IgnoreCase tells it whether the source ignores the letter case of names.
	IgnoreCase(bool)
}

// SourceCheck is the preflight of one source.
type SourceCheck struct {
	*Attempt
	URL, Binlog URL
	// Patterns are the job file's `tables`.
	Patterns  []string
	Selection Selection
	// CopiesObjects tells whether some target is to get a schema's views and routines.
	CopiesObjects func(schema string) bool
	// Tables are the selected ones, as the checkpoint has them. For a new job LoadTables reads them, if a target's check needs them.
	Tables     []*model.Table
	LoadTables func(context.Context)
	// Settings are the server's, as far as the Source check has read them for the targets' checks.
	Settings map[string]string
}

// TargetCheck is the preflight of one shard, or of a store.
type TargetCheck struct {
	*Attempt
	URL     URL
	Sources []*SourceCheck
	// Tables are those that the job writes, in the order of the target's names. Of one whose definition is Unknown, only the name counts.
	Tables []*model.Table
	// Current tells a new job that starts now. For any other, DDL may lie between the columns of Tables and the target's.
	Current bool
}

// ReadsItself is the refusal of a target table that is also a source table.
func ReadsItself(name model.Name) error {
	return fmt.Errorf("the job would write to %s, which it also reads: name fewer `tables`, or give it a rule with `to`", name)
}

// Occupied lists what a target's table has that the job file does not accept.
func (p Policy) Occupied(url URL, name model.Name, found Found, copies bool) (problems []error) {
	switch {
	case !found.HasRows || !copies || p.Accepts(AcceptExistingRows):
	case !p.TwoWay.IsZero():
		problems = append(problems, fmt.Errorf("%s on %s already has rows: only one direction of a two-way sync copies, so give the other `mode: incremental`", name, url))
	default:
		problems = append(problems, fmt.Errorf("%s on %s already has rows: empty it, or say `accept: [%s]` to write over them", name, url, AcceptExistingRows))
	}
	if err := p.CheckTriggers(url, name, found.Triggers); err != nil {
		problems = append(problems, err)
	}
	return problems
}

// CheckTriggers refuses the triggers of a target's table, unless the job file accepts them.
func (p Policy) CheckTriggers(url URL, table model.Name, triggers []string) error {
	if len(triggers) == 0 || p.Accepts(AcceptTriggers) {
		return nil
	}
	return fmt.Errorf("%s on %s has the trigger %s, which would repeat what the source's did: drop it until the cutover, or say `accept: [%s]`",
		table, url, triggers[0], AcceptTriggers)
}
