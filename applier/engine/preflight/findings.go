package preflight

import (
	"context"
	"fmt"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// findings is the one report on all ends of a job.
type findings struct {
	grants.Report
	// advised are privileges that the job may come to need, and without which it then stops unharmed.
	// They refuse no job, and are listed along with whatever does, so that one round of grants is enough.
	advised map[*grants.Account][]grants.Need
	// restarting is a refusal that a server also gives while it restarts. The job decides how long to try.
	restarting error
}

func (f *findings) refuse(format string, args ...any) { f.Refuse(format, args...) }

// note records an error, if any, that kept a check from its verdict.
func (f *findings) note(err error) {
	switch {
	case endpoint.IsRetryable(err):
		f.NoteRetryable(err)
	case client.RefusedLogin(err):
		f.restarting = err
		f.NoteRetryable(err)
	default:
		f.Note(err)
	}
}

func (f *findings) advise(account *grants.Account, needs ...grants.Need) {
	if f.advised == nil {
		f.advised = map[*grants.Account][]grants.Need{}
	}
	f.advised[account] = append(f.advised[account], needs...)
}

func (f *findings) err(ctx context.Context, heading string) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case f.Empty():
		return nil
	case f.Retryable() && f.restarting != nil:
		return causedError{text: heading + ":" + f.Err().Error(), cause: f.restarting}
	case f.Retryable():
		return endpoint.Retryable(fmt.Errorf("%s:%w", heading, f.Err()))
	}
	for account, needs := range f.advised {
		f.Require(account, needs...)
	}
	return fmt.Errorf("%s:%w", heading, f.Err())
}

// causedError has a text that tells of its cause already.
type causedError struct {
	text  string
	cause error
}

func (e causedError) Error() string { return e.text }
func (e causedError) Unwrap() error { return e.cause }

// onTable asks for privileges on a table's schema, and accepts them on the table alone.
func onTable(schema, table, reason string, privileges ...string) []grants.Need {
	needs := grants.Each(grants.Schema(schema), reason, privileges...)
	for i := range needs {
		needs[i].Or = []grants.Need{{Privilege: needs[i].Privilege, On: grants.Table(schema, table)}}
	}
	return needs
}
