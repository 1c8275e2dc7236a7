package resync

import (
	"fmt"

	"binraft/applier/jobfile"
)

// CheckAskable fails if a job's file alone is reason to refuse an operator's request, which then need not wait for a runner.
func CheckAskable(job *jobfile.Job) error {
	if risk := foreignRows(job); risk != "" && job.WritesToDatabase() {
		return fmt.Errorf("with `accept: [%s]` the target may have rows that the source lacks, and a resync would lose them: remove that from `accept` to allow one", risk)
	}
	return refusal(job)
}
