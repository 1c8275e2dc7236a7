package node

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"time"

	"binraft/api"
	"binraft/api/types"
	"binraft/internal/httpport"
	"binraft/internal/metrics"
)

// scrapePatience bounds the parts of a scrape that may wait for a quorum, another member or the archive.
const scrapePatience = time.Second

// metricsHandler names the cluster by its Raft ID unless told otherwise: every member has that before it has a leader.
func (m *member) metricsHandler() http.Handler {
	cluster := cmp.Or(m.config.ClusterName, strconv.FormatUint(m.raft.Status().Membership.ClusterID, 16))
	return metrics.Handler(cluster, m.config.Name, m.latencies, m.snapshot)
}

// serveMetrics opens --metrics-addr, if it is set, and returns the function that closes it.
func (m *member) serveMetrics(options api.Options) (func(), error) {
	if m.config.MetricsAddr == "" {
		return func() {}, nil
	}
	listener, err := listen(m.config.MetricsAddr, "--metrics-addr")
	if err != nil {
		return nil, err
	}
	return httpport.Serve(listener, api.NewMetricsPort(options), m.network.metrics), nil
}

func (m *member) snapshot() metrics.Snapshot {
	ctx, cancel := context.WithTimeout(context.Background(), scrapePatience)
	defer cancel()
	status, progress := m.raft.Status(), m.state.Progress()
	self, _ := status.Membership.ByID(status.ID)
	voters := len(status.Membership.Voters())
	_, appliedBytes := m.state.Applied()
	mends := m.mender.Status()
	s := metrics.Snapshot{
		Ready: m.Ready() == nil,
		Raft: metrics.Raft{
			HasLeader: status.Leader != 0, IsLeader: status.Leading != 0, IsVoter: !self.Learner,
			Term: m.log.HardState().Term, Commit: status.Commit, Applied: status.Applied,
			Voters: voters, Learners: len(status.Membership.Members) - voters,
		},
		Log:     metrics.Log{AppliedBytes: appliedBytes, Transactions: progress.Executed.Count(), LastCommit: progress.LastTime, Damaged: mends.Problem != nil, Mended: mends.Mended},
		Readers: m.port.status().Slaves,
	}
	usage, diskErr := m.log.Usage()
	if diskErr == nil {
		s.Disk = &metrics.Disk{UsedBytes: usage.Bytes, FreeBytes: usage.Free, RoomBytes: usage.Room, Full: status.DiskFull != nil}
	}
	var clusterErr error
	if _, leads := m.Leader(); leads {
		s.Cluster, clusterErr = m.clusterSnapshot(ctx)
	}
	if err := errors.Join(diskErr, clusterErr); err != nil {
		s.Incomplete = true
		m.logger.WithError(err).Debug("a scrape lacks a part")
	}
	return s
}

// clusterSnapshot returns what it could get, also with an error.
func (m *member) clusterSnapshot(ctx context.Context) (*metrics.Cluster, error) {
	holds, subscriptions, jobs := begin(ctx, m.Holds), begin(ctx, m.subscriptions.Subscriptions), begin(ctx, m.promptJobs)
	settings := m.state.Settings()
	c := &metrics.Cluster{Source: m.syncer.Status(), Halted: settings.Syncer.Halted != "", Paused: m.syncer.Paused(), FailingOver: settings.Failover.Active()}
	var retentionErr error
	c.Retention, retentionErr = m.Retention(ctx)
	c.Oldest = c.Retention.OldestCommitAt
	return c, errors.Join(retentionErr, holds(&c.Holds), subscriptions(&c.Subscriptions), jobs(&c.Jobs))
}

// promptJobs gives up on a silent runner early, so that the other jobs are still in time for the scrape.
func (m *member) promptJobs(ctx context.Context) ([]types.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapePatience/2)
	defer cancel()
	return m.jobs.Jobs(ctx)
}

// begin starts get, and returns a function that waits for its value until ctx ends.
// A context alone would not do: get may be waiting for a lock that is held across a commit.
func begin[T any](ctx context.Context, get func(context.Context) (T, error)) (await func(into *T) error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = get(ctx)
		done <- cmp.Or(err, ctx.Err())
	}()
	return func(into *T) error {
		// A value that came in time counts, even if another part has used up the time since.
		if len(done) == 0 {
			select {
			case err := <-done:
				done <- err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		err := <-done
		if err == nil {
			*into = value
		}
		return err
	}
}
