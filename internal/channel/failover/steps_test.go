package failover

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
)

// plannedChanges is all that a planned failover does.
var plannedChanges = []string{
	"candidate: SET GLOBAL super_read_only = ON",
	"old: SET PERSIST super_read_only = ON",
	"old: SET PERSIST read_only = ON",
	"syncer: stopped",
	"candidate: SET GLOBAL super_read_only = ON",
	"candidate: STOP REPLICA",
	"candidate: SET GLOBAL super_read_only = ON",
	"candidate: SET PERSIST rpl_semi_sync_source_timeout = 86400000",
	"candidate: SET PERSIST rpl_semi_sync_source_wait_no_replica = true",
	"candidate: SET PERSIST rpl_semi_sync_source_wait_point = 'AFTER_SYNC'",
	"candidate: SET PERSIST rpl_semi_sync_source_wait_for_replica_count = 1",
	"candidate: SET PERSIST rpl_semi_sync_source_enabled = true",
	"candidate: SET GLOBAL super_read_only = ON",
	"candidate: STOP REPLICA",
	"syncer: candidate",
	"candidate: STOP REPLICA",
	"candidate: RESET REPLICA ALL",
	"candidate: SET GLOBAL super_read_only = false",
	"candidate: SET GLOBAL read_only = false",
	"old: SET PERSIST rpl_semi_sync_source_enabled = OFF",
}

var errDenied = mysql.NewError(mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, "denied")

// atStatement has the nth statement that would change a server, counted from 0, answered with what do returns.
func (c *cluster) atStatement(n int, do func() error) {
	var count atomic.Int64
	c.before = func(string) error {
		if count.Add(1)-1 == int64(n) {
			return do()
		}
		return nil
	}
}

// eachStatement runs a test for each statement of the changes, with its number.
func eachStatement(t *testing.T, changes []string, run func(t *testing.T, n int)) {
	statements := slices.DeleteFunc(slices.Clone(changes), func(change string) bool { return strings.HasPrefix(change, "syncer") })
	var tests sync.WaitGroup // not t.Parallel, which would run only a few of their pauses at a time
	for n, statement := range statements {
		tests.Go(func() { t.Run(statement, func(t *testing.T) { run(t, n) }) })
	}
	tests.Wait()
}

func (c *cluster) requireSwitched() {
	old, candidate := c.old.now(), c.candidate.now()
	require.Equal(c.t, "candidate", c.following())
	require.Equal(c.t, variables{"read_only": "ON", "super_read_only": "ON", "rpl_semi_sync_source_enabled": "OFF"}, old.persisted)
	require.Equal(c.t, "OFF", candidate.globals["read_only"])
	require.Equal(c.t, "ON", candidate.persisted["rpl_semi_sync_source_enabled"])
	require.NotContains(c.t, candidate.persisted, "read_only")
	require.Nil(c.t, candidate.replica)
}

func TestAPlannedFailoverFencesBeforeItOpens(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	status, err := c.elect(t.Context()).Failover(t.Context(), c.request())
	require.NoError(t, err)
	require.Equal(t, types.FailoverDone, status.State)
	require.Empty(t, status.Warnings)
	require.Equal(t, plannedChanges, c.history())
	c.requireSwitched()
	record, err := json.Marshal(c.State.Settings().Failover)
	require.NoError(t, err)
	require.NotRegexp(t, "secret|sealed", string(record))
}

func TestTheNextLeaderFinishesFromAnyStatement(t *testing.T) {
	t.Parallel()
	eachStatement(t, plannedChanges, func(t *testing.T, n int) {
		c := newCluster(t)
		term, depose := context.WithCancel(t.Context())
		defer depose()
		c.atStatement(n, func() error {
			depose()
			return context.Canceled
		})
		_, err := c.elect(term).Failover(term, c.request())
		require.Equal(t, http.StatusServiceUnavailable, types.StatusOf(err), err)
		status, err := c.elect(t.Context()).await(t.Context())
		require.NoError(t, err)
		require.Equal(t, types.FailoverDone, status.State)
		c.requireSwitched()
	})
}

// undoable are the changes up to the last step.
var undoable = plannedChanges[:slices.Index(plannedChanges, "syncer: candidate")]

func TestAnAbortPutsBothServersBack(t *testing.T) {
	t.Parallel()
	eachStatement(t, undoable, func(t *testing.T, n int) {
		c := newCluster(t)
		old, candidate := c.old.now(), c.candidate.now()
		hangs := make(chan struct{})
		c.atStatement(n, func() error {
			close(hangs)
			<-t.Context().Done()
			return context.Canceled
		})
		d, started := c.elect(t.Context()), make(chan error, 1)
		go func() {
			_, err := d.Failover(t.Context(), c.request())
			started <- err
		}()
		select {
		case <-hangs:
		case err := <-started:
			require.FailNow(t, "it ended before that statement", err)
		}
		_, err := d.Failover(t.Context(), types.FailoverRequest{MySQLAddr: "another:3306"})
		require.ErrorContains(t, err, "is under way")

		status, err := d.AbortFailover(t.Context())
		require.NoError(t, err)
		require.Equal(t, types.FailoverAborted, status.State)
		require.ErrorContains(t, <-started, "an operator asked for it")
		require.Equal(t, old, c.old.now())
		require.Equal(t, candidate, c.candidate.now())
		require.Equal(t, "old", c.following())
	})
}

func TestADeniedStatementAbortsAtOnce(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	old := c.old.now()
	c.atStatement(4, func() error { return errDenied })
	_, err := c.elect(t.Context()).Failover(t.Context(), c.request())
	require.ErrorContains(t, err, "aborted at step catch_up")
	require.Equal(t, old, c.old.now())
	require.Equal(t, "old", c.following())
}

func TestAfterTheRepointTheOldSourceStaysFenced(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.before = func(change string) error {
		if change == "candidate: RESET REPLICA ALL" {
			return errDenied
		}
		return nil
	}
	d := c.elect(t.Context())
	status, err := d.Failover(t.Context(), c.request())
	require.ErrorContains(t, err, "does not take writes yet")
	require.Equal(t, types.FailoverRunning, status.State)

	status, err = d.AbortFailover(t.Context())
	require.NoError(t, err)
	require.Contains(t, status.Warnings[0], "the old source stays fenced")
	require.Equal(t, "ON", c.old.now().globals["super_read_only"])
	require.Equal(t, "candidate", c.following())
}

func TestTheFenceWaitsForTheOldSourcesLastCommit(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.atStatement(1, func() error {
		c.old.edit(func() { c.old.globals["gtid_executed"] = c.old.uuid.String() + ":1" })
		return nil
	})
	d := c.elect(t.Context())
	go func() { _, _ = d.Failover(t.Context(), c.request()) }()
	require.Eventually(t, func() bool { return len(c.history()) == 3 }, 10*time.Second, time.Millisecond)
	require.Never(t, func() bool { return len(c.history()) > 3 }, 10*pollDelay, time.Millisecond, "the syncer stopped before it had that commit")

	halted := c.State.Settings().Syncer
	halted.Running, halted.Halted = false, "it has purged it"
	c.must(state.Command{SetSyncer: &state.SetSyncer{Generation: 1, Syncer: halted}})
	settings := c.State.AwaitSettings(t.Context(), func(s *state.Settings) bool { return s.Failover.Error != "" })
	require.Contains(t, settings.Failover.Error, "the cluster lacks "+c.old.uuid.String()+":1")
	status, err := d.AbortFailover(t.Context())
	require.NoError(t, err)
	require.Equal(t, types.StepFence, status.Step)
	require.Equal(t, "OFF", c.old.now().globals["read_only"])
}

func TestThePreflightRefusesAndChangesNothing(t *testing.T) {
	t.Parallel()
	const refused, forceHelps = false, true
	other := uuid.NewString() + ":1"
	for want, test := range map[string]struct {
		force bool
		spoil func(c *cluster)
	}{
		"is the present source":                   {refused, func(c *cluster) { c.candidate.addr = c.old.addr }},
		"is a delayed replica":                    {refused, func(c *cluster) { c.candidate.replica["sql_delay"] = "60" }},
		"has stopped; mend that first: duplicate": {refused, func(c *cluster) { c.candidate.replica["last_sql_error"] = "duplicate" }},
		"does not log what it applies":            {refused, func(c *cluster) { c.candidate.globals["log_replica_updates"] = "OFF" }},
		"GRANT SYSTEM_VARIABLES_ADMIN":            {refused, func(c *cluster) { c.old.grants = "EVENT, REPLICATION SLAVE, REPLICATION CLIENT" }},
		"has purged transactions that the cluster lacks": {refused, func(c *cluster) {
			c.candidate.globals["gtid_executed"], c.candidate.globals["gtid_purged"] = other, other
		}},
		"has errant transactions":  {forceHelps, func(c *cluster) { c.candidate.globals["gtid_executed"] = other }},
		"has replication filters":  {forceHelps, func(c *cluster) { c.candidate.replica["replicate_do_db"] = "shop" }},
		"replica_skip_errors=1062": {forceHelps, func(c *cluster) { c.candidate.globals["replica_skip_errors"] = "1062" }},
		"has been unwatched":       {forceHelps, func(c *cluster) { c.old.dead = true }},
	} {
		c := newCluster(t)
		c.old.edit(func() { test.spoil(c) })
		d, request := c.elect(t.Context()), c.request()
		_, err := d.Failover(t.Context(), request)
		require.ErrorContains(t, err, want)
		assert.Equal(t, http.StatusConflict, types.StatusOf(err), want)
		assert.Equal(t, test.force, strings.Contains(err.Error(), "repeat with force"), want)

		request.Force, request.DryRun = true, true
		status, err := d.Failover(t.Context(), request)
		assert.Equal(t, test.force, err == nil, want)
		assert.Equal(t, test.force, strings.Contains(strings.Join(status.Warnings, " "), want), want)
		assert.Empty(t, c.history(), want)
		assert.Nil(t, c.State.Settings().Failover, want)
	}
}

func TestADeadSourceIsReplacedOnlyIfItWasSeenLossless(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.old.edit(func() { c.old.dead = true })
	d := c.elect(t.Context())
	d.lastSeen.saw(time.Now().Add(-time.Minute))
	_, err := d.Failover(t.Context(), c.request())
	require.ErrorContains(t, err, "has been unwatched for 6")

	d.lastSeen.saw(time.Now())
	c.must(state.Command{Observe: &state.Observe{Generation: 1, Safety: state.Safety{Reason: "it timed out"}}})
	_, err = d.Failover(t.Context(), c.request())
	require.ErrorContains(t, err, "was not lossless (it timed out)")

	c.must(state.Command{Observe: &state.Observe{Generation: 1, Safety: state.Safety{Lossless: true}}})
	status, err := d.Failover(t.Context(), c.request())
	require.NoError(t, err)
	require.Contains(t, strings.Join(status.Warnings, " "), "stop it only with kill -9")
	changes := c.history()
	require.Less(t, slices.Index(changes, "syncer: stopped"), slices.Index(changes, "candidate: STOP REPLICA"))
	require.Equal(t, "candidate", c.following())
	require.Equal(t, "OFF", c.candidate.now().globals["read_only"])
}

func TestOnlyTheLeaderFailsOver(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	_, err := New(Config{Group: &group.Group{Raft: c}, History: c.History}).Failover(t.Context(), c.request())
	require.ErrorIs(t, err, types.ErrNotLeader)
	_, err = c.elect(t.Context()).AbortFailover(t.Context())
	require.ErrorContains(t, err, "no failover is under way")
}
