package resync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"binraft/applier/engine/pipeline"
	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// refusal tells why a job can copy no table again, or is nil.
func refusal(job *jobfile.Job) error {
	if !job.TwoWay.IsZero() {
		return errors.New("a resync would lose the writes that the target of a two-way sync has yet to send")
	} else if slices.ContainsFunc(job.Targets, func(t jobfile.Target) bool { return !t.Can().Changes }) {
		return errors.New("a folder's tables cannot be replaced: copy into a new folder")
	}
	return nil
}

// foreignRows names the risk by which a job's targets may have rows that its sources lack, or is "".
func foreignRows(job *jobfile.Job) string {
	for _, risk := range []string{jobfile.AcceptExistingRows, jobfile.AcceptKeptRows} {
		if job.Accepts(risk) {
			return risk
		}
	}
	return ""
}

// Automatic tells a job whose file lets it resync any table by itself.
func Automatic(job *jobfile.Job) bool {
	return job.ResyncLimit > 0 && refusal(job) == nil && foreignRows(job) == ""
}

// checkReplace refuses to replace a database's table that has what the job cannot bring back. Was is as in endpoint.Shadow.
func checkReplace(ctx context.Context, job *jobfile.Job, to *pipeline.Shard, table model.Name, was *model.Table) error {
	if risk := foreignRows(job); was == nil || risk != "" {
		switch _, hasRows, err := to.Writer.Shadows.Inspect(ctx, table); {
		case err != nil:
			return err
		case hasRows && was == nil:
			return fmt.Errorf("%s on %s already has rows, which this job has not written: empty it, or leave the table out with `exclude`", table, to.URL)
		case hasRows:
			return fmt.Errorf("with `accept: [%s]`, %s on %s may have rows that the source lacks, and a resync would lose them: remove that from `accept` to allow one", risk, table, to.URL)
		}
	}
	if was == nil || len(was.Columns) == 0 {
		return nil // its run looks again, and knows the columns
	}
	return to.Writer.Shadows.CheckReplace(ctx, was)
}
