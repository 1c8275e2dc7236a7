package cutover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"binraft/applier/connector/mysql/write"
	"binraft/applier/cutover/reverse"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// undo rolls back what a pause does on one shard, unless the switch happens. The shard's server
// does that by itself, and blocks the job until it has, as the job's rows must fire no trigger.
type undo struct {
	job        *jobfile.Job
	shard      *shard
	statements []string
	runLock    *runLock
	// runner runs the lease, and brake holds the job back.
	runner, brake *client.Bulk
	lease         *lease
}

// openUndo returns nil for a shard that gets nothing but counters, which may stay raised.
func openUndo(ctx context.Context, job *jobfile.Job, s *shard) (u *undo, err error) {
	u = &undo{job: job, shard: s, statements: s.setGuardsSQL(true)}
	for _, t := range s.triggers {
		u.statements = append(u.statements, "DROP TRIGGER IF EXISTS "+t.Name.Quoted())
	}
	if u.statements == nil {
		return nil, nil
	}
	if u.runLock, err = acquireRunLock(ctx, s.url, "binraft_handover_"+reverse.ShortHash(job.Name, fmt.Sprint(s.target), s.url.String())); err != nil {
		return nil, err
	}
	if u.runner, err = connect(ctx, s.url); err != nil {
		return nil, err
	}
	if u.brake, err = connect(ctx, s.url); err != nil {
		return nil, err
	}
	return u, s.conn.Exec("DO GET_LOCK(" + u.runLock.nameSQL(":work") + ", 1)")
}

// arm starts the lease and blocks the job. It must come before the shard is changed.
func (u *undo) arm(ctx context.Context, end time.Time) (err error) {
	const patient = "SET lock_wait_timeout = 86400, innodb_lock_wait_timeout = 86400"
	working, leased := u.runLock.nameSQL(":work"), u.runLock.nameSQL(":lease")
	after := []string{
		fmt.Sprintf("SELECT '%s' FROM DUAL WHERE NOT @lapsed", kept),
		"DO IF(@lapsed, 0, RELEASE_LOCK(" + leased + "))",
		// A script has no IF, but it ends at an error: this subquery has two rows unless the lease has lapsed.
		"SET @stop = (SELECT 1 UNION SELECT @lapsed)",
		// A cutover that wakes must not create a trigger after these have been dropped.
		"SET @kill = IFNULL(CONCAT('KILL ', IS_USED_LOCK(" + working + ")), 'DO 0')", "PREPARE end_work FROM @kill", "EXECUTE end_work",
		"DO GET_LOCK(" + working + ", 86400)",
	}
	after = append(append(after, u.statements...), "DO RELEASE_LOCK("+leased+")", fmt.Sprintf("SELECT '%s'", lapsed))
	if u.lease, err = startLease(ctx, u.runner, u.runLock, time.Until(end), []string{patient, endSQL(end)}, after); err != nil {
		return err
	}
	brake := write.BrakeLock(u.job.Name, u.shard.url)
	hold := []string{patient, "DO GET_LOCK(" + brake + ", 86400)", "BEGIN"}
	if u.job.Checkpoint.IsZero() {
		// Each of such a job's transactions starts with a write to one of these rows.
		hold = append(hold, "SELECT COUNT(*) INTO @rows FROM binraft.checkpoints WHERE job = "+sqllex.QuoteString(u.job.Name)+" LOCK IN SHARE MODE")
	}
	_, err = startScript(ctx, u.brake, append(hold, "SELECT 'begun'", "DO GET_LOCK("+leased+", 86400)", "ROLLBACK", "DO RELEASE_LOCK("+brake+")"))
	return err
}

// rollBack makes the lease lapse now, and runs its statements in a new session if that fails.
func (u *undo) rollBack(ctx context.Context) error {
	if u.lease == nil {
		return nil
	}
	// If this fails the run lock is gone, which has ended the lease too.
	_ = u.runLock.expireLease()
	if u.lease.await(ctx) == lapsed {
		return nil
	}
	return withSession(ctx, u.shard.url, func(conn *client.Bulk) error {
		failures := kill(ctx, conn, u.shard.conn)
		for _, statement := range u.statements {
			if err := execRetrying(conn, statement); err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", statement, err))
			}
		}
		u.runner.Close()
		return failures
	})
}
