package syncer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

const (
	watchInterval = 250 * time.Millisecond
	// minSafeTimeout is the shortest semi-sync timeout that counts as never.
	minSafeTimeout = 24 * time.Hour
	// For this long after a run begins, the source may still count the connection of the one before.
	predecessorTime = 3 * time.Second
)

var errPluginInstalled = errors.New("the source now has the semi-sync plugin")

// watcher asks the source, on a connection of its own, how far the cluster is
// behind and whether commits really wait for it.
type watcher struct {
	run   *run
	began time.Time
	// backlog is what the cluster lacked at the first sample, if there has been one.
	backlog *gtid.Set
	// lag follows all unfinished commits, and unacknowledged those among them that the cluster holds.
	lag, unacknowledged ageMeter
}

// watch returns only to end the run.
func (r *run) watch(ctx context.Context) error {
	w := watcher{run: r, began: time.Now()}
	seen := w.began
	for {
		conn, err := client.Connect(ctx, r.settings.Syncer.Source)
		if err == nil {
			err = r.verifyFilters(conn)
		}
		for err == nil {
			tail, _ := r.syncer.config.State.Tail()
			if err = w.sample(ctx, conn); err == nil {
				r.sampled, seen = true, time.Now()
				err = w.pause(ctx, tail)
			}
		}
		if conn != nil {
			conn.Close()
		}
		if _, changed := errors.AsType[*newFiltersError](err); changed || errors.Is(err, errPluginInstalled) {
			return err
		}
		// If the source has died, the run soon ends, and the record in Raft says how it was last seen.
		r.unwatchedSince(ctx, seen)
		r.syncer.update(func(live *Live) {
			live.Lossless, live.Reason, live.Lag = false, "the source's semi-sync status cannot be read: "+err.Error(), nil
			live.Sampled, live.Stall = live.Sampled || client.TooManyConnections(err), ""
		})
		if err := clock.Sleep(ctx, heartbeat); err != nil {
			return err
		}
	}
}

// pause waits for the next sample. tail is the log's end before the last one.
func (w *watcher) pause(ctx context.Context, tail state.Tail) error {
	config, began := w.run.syncer.config, time.Now()
	settings := config.State.Settings()
	live, _ := w.run.syncer.Live()
	if config.IdleInterval > 0 && !settings.Policy().Auto && !settings.Failover.Active() && live.Lag != nil && *live.Lag == 0 && time.Since(w.began) > predecessorTime {
		config.State.Rest(ctx, tail, settings, config.IdleInterval)
	}
	return cmp.Or(ctx.Err(), clock.Sleep(ctx, watchInterval-time.Since(began)))
}

func (w *watcher) sample(ctx context.Context, conn *client.Conn) error {
	config, asked := w.run.syncer.config, time.Now()
	settings, status, err := w.readSemiSync(conn)
	if err != nil {
		return err
	}
	owned, err := conn.Owned()
	if err != nil {
		return err
	}
	// Read in this order, a source that waits for the cluster has executed nothing that the cluster lacks.
	executed, err := conn.GTIDs("gtid_executed")
	if err != nil {
		return err
	}
	held := config.State.Progress().Executed
	behind := !held.ContainsSet(executed)
	commits := unfinished(executed, owned, held, status.WaitSessions > 0)
	lag, err := w.measureLag(conn, commits)
	if err != nil {
		return err
	}
	stall := w.whyStalled(commits.Intersect(held), settings, status)

	reason := w.run.whyNotLossless(settings, status, behind)
	recorded := reason
	current := config.State.Settings()
	if current.Seen.Safety.Lossless && time.Since(w.began) < predecessorTime && status.Clients > 1 {
		status.Clients--
		recorded = w.run.whyNotLossless(settings, status, behind)
	}
	publish := func(live *Live) {
		live.Sampled, live.Lossless, live.Reason, live.Lag, live.Stall, live.Asked = true, reason == "", reason, lag, stall, asked
	}
	if reason != "" {
		w.run.syncer.update(publish)
	}
	// The status says lossless only once a later leader would know it too.
	safety := state.Safety{Lossless: recorded == "", Reason: recorded, SemiSync: settings}
	if current.Seen.Safety != safety {
		if err := w.run.observe(ctx, safety); err != nil {
			return err
		}
		if w.run.settings.Syncer.SemiSync {
			w.run.logger.WithField("reason", recorded).Infof("lossless is now %t", safety.Lossless)
		}
	}
	w.run.syncer.update(publish)
	return nil
}

func (r *run) observe(ctx context.Context, safety state.Safety) error {
	_, err := state.Command{Observe: &state.Observe{Generation: r.settings.Generation, Safety: safety}}.Commit(ctx, r.syncer.config.Raft, r.term)
	return err
}

func (w *watcher) readSemiSync(conn *client.Conn) (settings client.SemiSync, status client.SemiSyncStatus, err error) {
	if !w.run.settings.Syncer.SemiSync {
		return settings, status, nil
	}
	if settings, err = conn.SemiSync(); err != nil || settings.Plugin == "" {
		return settings, status, err
	}
	if !w.run.semiSync {
		return settings, status, errPluginInstalled
	}
	status, err = conn.SemiSyncStatus(settings)
	return settings, status, err
}

// whyNotLossless returns "" if every commit that returns is on a quorum's disks.
func (r *run) whyNotLossless(s client.SemiSync, status client.SemiSyncStatus, behind bool) string {
	switch {
	case !r.settings.Syncer.SemiSync:
		return "semi_sync is off, so the source does not wait for the cluster; turn it on with `binraft source start --semi-sync`"
	case r.filters.Any():
		return whyFiltered(r.filters)
	case s.Plugin == "":
		return "the source has no semi-sync plugin; INSTALL PLUGIN rpl_semi_sync_source (rpl_semi_sync_master before 8.0.26) and enable it"
	case !s.Enabled:
		return fmt.Sprintf("the source has %s=OFF; set it ON", s.Variable("enabled"))
	case !status.Waiting:
		return "the source has fallen back to asynchronous replication"
	case s.TimeoutMillis < uint64(minSafeTimeout.Milliseconds()):
		return fmt.Sprintf("the source falls back to asynchronous replication after a timeout of %d ms; set %s to %d (a day) or more",
			s.TimeoutMillis, s.Variable("timeout"), minSafeTimeout.Milliseconds())
	case !s.WaitNoReplica:
		return fmt.Sprintf("the source falls back to asynchronous replication when the syncer disconnects; set %s=ON", s.Variable("wait_no_replica"))
	case s.WaitPoint != "AFTER_SYNC":
		return fmt.Sprintf("the source waits %s, when others already see the commit; set %s=AFTER_SYNC", s.WaitPoint, s.Variable("wait_point"))
	case status.Clients > s.WaitCount:
		return fmt.Sprintf("the source has another semi-sync replica that can ACK in the cluster's place (%d in all); make the others asynchronous", status.Clients)
	case behind:
		return "the cluster does not yet hold all that the source committed without waiting for it"
	}
	return ""
}
