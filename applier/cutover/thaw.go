package cutover

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/check"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// Thaw makes a job's sources writable, whatever a cutover has left there, and ends one that is under way. If that
// cutover was killed before it had switched, the targets are put back as well.
func Thaw(ctx context.Context, job *jobfile.Job) (failures error) {
	for place, from := range job.Sources {
		if !from.URL.Can.Cutover {
			return fmt.Errorf("%s is not MySQL, so no cutover has frozen it", from.URL)
		}
		g := newGate(job, place)
		failures = errors.Join(failures, withSession(ctx, g.url, func(conn *client.Bulk) error {
			if err := g.endRunningCutover(conn); err != nil {
				return g.explain(err)
			}
			_, carried, err := g.awaitState(conn)
			if err != nil {
				return g.explain(err)
			}
			// A target that is down must not keep the source closed.
			return errors.Join(undoTargetChanges(ctx, job, carried), g.removeAll(ctx, conn))
		}))
	}
	return failures
}

// awaitState waits out a pause, which the server ends in time whatever has become of its cutover.
func (g gate) awaitState(conn *client.Bulk) (closed bool, carried []targetChange, err error) {
	for {
		if closed, carried, err = g.state(conn); !isBusy(err) {
			return closed, carried, err
		}
	}
}

// endRunningCutover kills the session with the run lock of a cutover that is stopped or still runs, which then cannot switch.
func (g gate) endRunningCutover(conn *client.Bulk) error {
	// The sessions of a cutover that was killed are gone within this wait.
	holder, err := conn.Value("IF(GET_LOCK(" + g.lockSQL() + ", 1), NULL, IS_USED_LOCK(" + g.lockSQL() + "))")
	if err != nil || holder == "" {
		return err
	}
	// During a pause, the release of the run lock would count as a switch. While this session has the gate locked, there is no pause.
	for attempt := 0; attempt == 0 || isBusy(err) && attempt < lockAttempts; attempt++ {
		if _, _, err = g.awaitState(conn); err == nil {
			err = g.tryLock(conn, "DO 0")
		}
	}
	if ignoreMissing(err) != nil {
		return fmt.Errorf("%s takes writes, but a long transaction keeps the cutover that is under way from being ended: %w", g.url, err)
	}
	closed := false
	if err == nil {
		if closed, _, err = g.state(conn); err != nil {
			return err
		}
	}
	if held, err := conn.Value("IS_USED_LOCK(" + g.lockSQL() + ")"); err != nil {
		return err
	} else if closed && held != holder {
		return errors.New("a cutover was in its pause, and may have switched the application: if it has not, or to take it back, run --thaw again")
	}
	if err := conn.Exec("KILL " + holder); err != nil && client.ErrorCode(err) != mysql.ER_NO_SUCH_THREAD {
		return err
	}
	return conn.Exec("DO GET_LOCK("+g.lockSQL()+", 5)", "UNLOCK TABLES")
}

func undoTargetChanges(ctx context.Context, job *jobfile.Job, carried []targetChange) error {
	for i, h := range carried {
		if h.Target < 0 || h.Target >= len(job.Targets) || h.Shard < 0 || h.Shard >= len(job.Targets[h.Target].Shards) {
			continue
		}
		url := job.Targets[h.Target].Shards[h.Shard]
		if h.Gate != "" {
			err := withSession(ctx, url, func(conn *client.Bulk) error {
				return execRetrying(conn, gate{id: h.Gate}.closeSQL()+" WHERE id = "+sqllex.QuoteString(h.Row))
			})
			if ignoreMissing(err) != nil {
				return fmt.Errorf("%s may take writes too, as the guards of an earlier cutover are open there: %w", url, err)
			}
		} else if err := withSession(ctx, url, func(conn *client.Bulk) error { return dropTrigger(conn, h.Name) }); err != nil {
			return fmt.Errorf("drop the trigger %s and %d more on the target before the job runs: %w", h.Name, len(carried)-i-1, err)
		}
	}
	return nil
}

// removeAll opens the guards, which takes no table lock, enables the events that the cutover has disabled, and then removes the guards.
func (g gate) removeAll(ctx context.Context, conn *client.Bulk) error {
	if err := execRetrying(conn, "UPDATE "+g.table()+" SET closed = FALSE WHERE closed"); ignoreMissing(err) != nil {
		return fmt.Errorf("%s may still refuse writes: %w", g.url, err)
	}
	if err := g.resumeEvents(ctx); err != nil {
		return fmt.Errorf("%s takes writes, but its events may still be disabled, so mend this and run --thaw again: %w", g.url, err)
	}
	if err := g.remove(conn, everyGuard); err != nil {
		return fmt.Errorf("%s takes writes, but still has triggers named %s...: %w", g.url, check.GuardPrefix, err)
	}
	return nil
}
