package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/sirupsen/logrus"

	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

const (
	firstBackoff = 100 * time.Millisecond
	mostBackoff  = 5 * time.Second
	notHeld      = mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG
)

// rotation chooses the member to try next.
type rotation struct {
	members []client.Endpoint
	log     logrus.FieldLogger
	outage  func(error) // may be nil
	current int
	// failures counts the attempts, and refusals those that were refused, since the last that was not.
	failures, refusals int
	pauses             backoff.BackOff
}

func (r *rotation) member() client.Endpoint { return r.members[r.current] }

func (r *rotation) report(cause error) {
	if r.outage != nil {
		r.outage(cause)
	}
}

// failed moves on, and waits each time that all members have failed. It returns an error if no further attempt can help.
func (r *rotation) failed(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	} else if _, is := errors.AsType[final](cause); is {
		return cause
	}
	r.failures++
	if r.refusals++; !refused(cause) {
		r.refusals = 0
	} else if r.refusals >= len(r.members) {
		return cause
	}
	r.log.WithField("member", r.member().Addr).WithError(cause).Warn("cannot read the log from this member; trying again")
	r.current = (r.current + 1) % len(r.members)
	if r.failures%len(r.members) != 0 {
		return nil
	}
	r.report(cause)
	if r.failures == len(r.members) {
		r.pauses = clock.Backoff(firstBackoff, mostBackoff)
	}
	return clock.Sleep(ctx, r.pauses.NextBackOff())
}

// refused tells an answer that a member would give again.
func refused(err error) bool {
	// MySQL gives pluginNotLoaded for some users that do not exist.
	const pluginNotLoaded, noPassword, passwordExpired, accountLocked = 1524, 1698, 1862, 3118
	return slices.Contains([]uint16{notHeld, mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, mysql.ER_HOST_NOT_PRIVILEGED,
		mysql.ER_MUST_CHANGE_PASSWORD, pluginNotLoaded, noPassword, passwordExpired, accountLocked}, client.ErrorCode(err))
}

// readSet returns a member's value of a GTID set variable.
func readSet(ctx context.Context, member client.Endpoint, variable string) (gtid.Set, error) {
	conn, err := client.Connect(ctx, member)
	if err != nil {
		return gtid.Set{}, err
	}
	defer conn.Quit()
	return conn.GTIDs(variable)
}

// explainRefusal adds the fix to what the last of the members has said.
func explainRefusal(ctx context.Context, member client.Endpoint, have gtid.Set, cause error) error {
	if !refused(cause) {
		return cause
	} else if client.ErrorCode(cause) != notHeld {
		return fmt.Errorf("no member lets this account read the log; set it with \"binraft user set\", or on MySQL grant it REPLICATION SLAVE: %w", cause)
	}
	// MySQL cuts its message short, and before 8.0 leaves the set out.
	purged, _ := readSet(ctx, member, "gtid_purged")
	if missing := purged.Subtract(have); !missing.Empty() {
		return fmt.Errorf("no member still holds the transactions %s; reset the job and copy again, or start from a later position: %w", missing, cause)
	}
	return fmt.Errorf("no member can serve the log after %q; check that the position belongs to this source, or reset the job and copy again: %w", have, cause)
}
