package cutover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"binraft/applier/cutover/switcher"
	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

// leaseTick is how often a server looks at a run lock.
const leaseTick = 2 * time.Millisecond

// runLock is a session that holds a named lock for as long as the cutover may still be rolled back.
// The lock is released when the application has been switched, or when the cutover dies and so may have switched it.
type runLock struct {
	conn *client.Bulk
	url  endpoint.URL
	name string
}

func acquireRunLock(ctx context.Context, url endpoint.URL, name string) (*runLock, error) {
	conn, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	b := &runLock{conn, url, name}
	got, err := conn.Value("GET_LOCK(" + b.nameSQL("") + ", 1)")
	if err == nil && got != "1" {
		err = fmt.Errorf(`another cutover of this job is under way on %s: wait for it, or end it with "binraft job cutover --thaw"`, url)
	}
	if err != nil {
		conn.Quit()
		return nil, err
	}
	return b, nil
}

// nameSQL is the name, as SQL, of the run lock, or with a suffix of a lock that goes with it.
func (b *runLock) nameSQL(suffix string) string { return sqllex.QuoteString(b.name + suffix) }

// heldSQL is a condition that is true while this session holds the lock.
func (b *runLock) heldSQL() string {
	return fmt.Sprintf("(IS_USED_LOCK(%s) <=> %d)", b.nameSQL(""), b.conn.ID())
}

// require fails if the lock has been lost, as the server sees it through conn.
func (b *runLock) require(conn *client.Bulk) error {
	held, err := conn.Value(b.heldSQL())
	if err == nil && held != "1" {
		return fmt.Errorf("this cutover's session on %s was ended, by --thaw or by a lost connection", b.url)
	}
	return err
}

func (b *runLock) release() {
	if b.conn.Exec("DO RELEASE_LOCK("+b.nameSQL("")+")") != nil {
		b.conn.Close()
	}
}

// expireLease makes the lease that watches this lock lapse now.
func (b *runLock) expireLease() error {
	return b.conn.Exec("DO GET_LOCK(" + b.nameSQL(":recall") + ", 0)")
}

func (b *runLock) forSwitch() switcher.RunLock {
	return switcher.RunLock{Server: b.url.Endpoints()[0], Session: b.conn.ID(), Paused: b.heldSQL() + " AND IS_USED_LOCK(" + b.nameSQL(":lease") + ") IS NOT NULL"}
}

// A lease is a script that a server has received whole, and runs without the cutover: it makes a change,
// waits for a run lock to be released, and undoes the change if the time runs out first. So the server
// alone decides whether the change stands, and a cutover that is stopped cannot hold anything up.
type lease struct {
	done chan struct{}
	// result is "kept" or "lapsed" once done is closed, or empty if the script broke off with err.
	result string
	err    error
}

// endSQL sets @end, the time by the server's clock at which a lease lapses.
func endSQL(end time.Time) string {
	return fmt.Sprintf("SET @end = SYSDATE(6) + INTERVAL %d MICROSECOND", time.Until(end).Microseconds())
}

// startLease runs the statements in before, and returns while the server waits for @end, which is at most limit away. Those in after then find @lapsed set.
// The session holds the lock with the suffix ":lease" until they release it.
func startLease(ctx context.Context, conn *client.Bulk, b *runLock, limit time.Duration, before, after []string) (*lease, error) {
	// The count of ticks is the bound on a server whose SYSDATE stands still, as with --sysdate-is-now.
	wait := fmt.Sprintf("DO BENCHMARK(%d, NOT %s OR IS_USED_LOCK(%s) IS NOT NULL OR SYSDATE(6) >= @end OR SLEEP(%g))",
		max(limit/leaseTick, 1), b.heldSQL(), b.nameSQL(":recall"), leaseTick.Seconds())
	return startScript(ctx, conn, slices.Concat([]string{"DO GET_LOCK(" + b.nameSQL(":lease") + ", 1)"}, before,
		[]string{"SELECT 'begun'", wait, "SET @lapsed = " + b.heldSQL()}, after))
}

// startScript returns once a script has selected the word "begun". Any other word that it selects is its result.
func startScript(ctx context.Context, conn *client.Bulk, statements []string) (*lease, error) {
	l, begun := &lease{done: make(chan struct{})}, make(chan struct{})
	// A pause may be longer than any statement.
	conn.Timeout = 365 * 24 * time.Hour
	go func() {
		defer close(l.done)
		l.err = conn.Scan(strings.Join(statements, "; "), func(columns [][]byte) error {
			if word := string(columns[0]); word == "begun" {
				close(begun)
			} else {
				l.result = word
			}
			return nil
		})
	}()
	select {
	case <-begun:
		return l, nil
	case <-l.done:
		return l, errors.Join(l.err, ctx.Err())
	case <-ctx.Done():
		return l, context.Cause(ctx)
	}
}

// await returns the result, or "" if the server has given none when ctx ends. There is none on a lease that was not started.
func (l *lease) await(ctx context.Context) string {
	if l == nil {
		return ""
	}
	select {
	case <-l.done:
		return l.result
	case <-ctx.Done():
		return ""
	}
}

const (
	kept   = "kept"
	lapsed = "lapsed"
)
