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
)

// leaseTick is how often a server looks at a beacon.
const leaseTick = 2 * time.Millisecond

// beacon is a session that holds a named lock for as long as the cutover may still be taken back.
// It goes out when the application has been switched, or when the cutover dies and so may have switched it.
type beacon struct {
	conn *client.Bulk
	url  endpoint.URL
	name string
}

func light(ctx context.Context, url endpoint.URL, name string) (*beacon, error) {
	conn, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	b := &beacon{conn, url, name}
	got, err := conn.Value("GET_LOCK(" + b.lock("") + ", 1)")
	if err == nil && got != "1" {
		err = fmt.Errorf(`another cutover of this job is under way on %s: wait for it, or end it with "binraft job cutover --thaw"`, url)
	}
	if err != nil {
		conn.Quit()
		return nil, err
	}
	return b, nil
}

// lock is the name, as SQL, of the beacon's lock or of one that goes with it.
func (b *beacon) lock(suffix string) string { return client.Quote(b.name + suffix) }

// litSQL holds while the beacon is lit.
func (b *beacon) litSQL() string {
	return fmt.Sprintf("(IS_USED_LOCK(%s) <=> %d)", b.lock(""), b.conn.ID())
}

// require fails if the beacon has gone out, as the server sees it through conn.
func (b *beacon) require(conn *client.Bulk) error {
	lit, err := conn.Value(b.litSQL())
	if err == nil && lit != "1" {
		return fmt.Errorf("this cutover's session on %s was ended, by --thaw or by a lost connection", b.url)
	}
	return err
}

func (b *beacon) putOut() {
	if b.conn.Exec("DO RELEASE_LOCK("+b.lock("")+")") != nil {
		b.conn.Close()
	}
}

// recall makes the beacon's lease lapse now.
func (b *beacon) recall() error { return b.conn.Exec("DO GET_LOCK(" + b.lock(":recall") + ", 0)") }

func (b *beacon) forSwitch() switcher.Beacon {
	return switcher.Beacon{Server: b.url.Endpoints()[0], Session: b.conn.ID(), Paused: b.litSQL() + " AND IS_USED_LOCK(" + b.lock(":lease") + ") IS NOT NULL"}
}

// A lease is a script that a server has got whole, and runs without the cutover: it makes a change,
// waits for a beacon to go out, and takes the change back if the time runs out first. So the server
// alone decides whether the change stands, and a cutover that is stopped cannot hold anything up.
type lease struct {
	done chan struct{}
	// verdict is "kept" or "lapsed" once done is closed, or empty if the script broke off with err.
	verdict string
	err     error
}

// endSQL sets @end, the time by the server's clock at which a lease lapses.
func endSQL(end time.Time) string {
	return fmt.Sprintf("SET @end = SYSDATE(6) + INTERVAL %d MICROSECOND", time.Until(end).Microseconds())
}

// startLease runs the statements in before, and returns while the server waits for @end, which is at most limit away. Those in after then find @lapsed set.
// The session holds the beacon's lock ":lease" until they release it.
func startLease(ctx context.Context, conn *client.Bulk, b *beacon, limit time.Duration, before, after []string) (*lease, error) {
	// The count of ticks is the bound on a server whose SYSDATE stands still, as with --sysdate-is-now.
	wait := fmt.Sprintf("DO BENCHMARK(%d, NOT %s OR IS_USED_LOCK(%s) IS NOT NULL OR SYSDATE(6) >= @end OR SLEEP(%g))",
		max(limit/leaseTick, 1), b.litSQL(), b.lock(":recall"), leaseTick.Seconds())
	return startScript(ctx, conn, slices.Concat([]string{"DO GET_LOCK(" + b.lock(":lease") + ", 1)"}, before,
		[]string{"SELECT 'begun'", wait, "SET @lapsed = " + b.litSQL()}, after))
}

// startScript returns once a script has selected the word "begun". Any other word that it selects is its verdict.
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
				l.verdict = word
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

// await returns the verdict, or "" if the server has given none when ctx ends. There is none on a lease that was not started.
func (l *lease) await(ctx context.Context) string {
	if l == nil {
		return ""
	}
	select {
	case <-l.done:
		return l.verdict
	case <-ctx.Done():
		return ""
	}
}

const (
	kept   = "kept"
	lapsed = "lapsed"
)
