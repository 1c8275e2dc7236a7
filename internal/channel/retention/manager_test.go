package retention

import (
	"context"
	"net/http"
	"testing"

	"github.com/google/uuid"
	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/health"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
	"binraft/internal/units"
	"binraft/raftnode"
)

// retained is a cluster with five files. File n starts after transaction n.
type retained struct {
	*cluster
	manager *Manager
	reports map[uint64]health.Report
	// paused and warnings are as the last round of Lead left them.
	paused, reason string
	warnings       []string
}

func upTo(last int64) (set gtid.Set) {
	for n := range last {
		set.Add(gtid.GTID{SID: gtid.SID{UUID: uuid.UUID{1}}, Number: n + 1})
	}
	return set
}

func newRetained(t *testing.T) *retained {
	r := &retained{cluster: newCluster(t), reports: map[uint64]health.Report{}}
	for n := range int64(5) {
		r.openFile(upTo(n + 1).Subtract(upTo(n)))
	}
	quiet, _ := test.NewNullLogger()
	r.manager = &Manager{
		History: history.History{State: r.state}, Group: &group.Group{Raft: r, State: r.state}, Members: r, Logger: logrus.NewEntry(quiet),
		ArchiveStatus: func() *types.Archive { return nil }, PauseIngest: func(reason string) { r.reason = reason },
	}
	return r
}

func (r *retained) Reports(_ context.Context, members []raftnode.Member) (reports []health.Report) {
	for _, member := range members {
		reports = append(reports, r.reports[member.ID])
	}
	return reports
}

// Watch has one round.
func (r *retained) Watch(_ context.Context, each func(raftnode.Membership, map[uint64]health.Report) bool) {
	each(r.Status().Membership, r.reports)
	r.paused, r.warnings = r.reason, r.manager.Warnings()
}

func (r *retained) report(member uint64, room int64, readerIn uint64) {
	var report health.Report
	report.Disk.Room, report.Slowest.File, report.Slowest.By = room, readerIn, "a replica"
	r.reports[member] = report
}

func (r *retained) hold(position gtid.Set) {
	r.must(state.Command{UpdateRegistry: &state.RegistryUpdate{Holds: map[string]*state.Hold{"job": {Position: position}}}})
}

func (r *retained) asLeader(call func(ctx context.Context, term uint64)) {
	r.manager.Group.Lead(r.t.Context(), 1, call)
}

func (r *retained) first() uint64 {
	first, _ := r.state.Range()
	return first
}

func TestWhatKeepsAFile(t *testing.T) {
	t.Parallel()
	archive := func(r *retained) { r.must(state.Command{SetArchive: &state.Archive{URL: "file:///a", Through: 3}}) }
	for name, test := range map[string]struct {
		prepare func(*retained)
		// first is the oldest file after a round of retention or a purge, and forced that after a forced purge.
		first, forced uint64
		because       string
	}{
		"nothing":                    {func(*retained) {}, 5, 5, ""},
		"a hold":                     {func(r *retained) { r.hold(upTo(3)) }, 3, 5, `the hold "job" still needs binraft-bin.000003`},
		"a hold that has lost files": {func(r *retained) { r.hold(upTo(0)) }, 5, 5, ""},
		"a reader before a hold":     {func(r *retained) { r.hold(upTo(3)); r.report(3, diskReserve, 2) }, 2, 5, "a replica still needs binraft-bin.000002"},
		"the archive":                {archive, 4, 4, "binraft-bin.000004 is not archived yet"},
		"the archive, and no reader": {func(r *retained) { archive(r); r.hold(upTo(1)); r.report(2, diskReserve, 1) }, 4, 4, "not archived yet"},
		"a failover":                 {func(r *retained) { r.must(state.Command{SetFailover: &state.Failover{Generation: 1}}) }, 1, 5, "a failover is under way"},
	} {
		r := newRetained(t)
		test.prepare(r)
		r.must(state.Command{SetRetention: &state.Retention{Size: 1, HardCap: 1 << 20}})
		r.asLeader(r.manager.Lead)
		assert.Equal(t, test.first, r.first(), name)

		r = newRetained(t)
		test.prepare(r)
		r.asLeader(func(ctx context.Context, _ uint64) {
			request := types.PurgeRequest{To: binlog.FileName(5), DryRun: true}
			preview, _ := r.manager.Purge(ctx, request)
			assert.EqualValues(t, 1, r.first(), name)
			request.DryRun = false
			result, err := r.manager.Purge(ctx, request)
			assert.NoError(t, err, name)
			assert.Equal(t, preview, result, name)
			assert.Equal(t, test.first, r.first(), name)
			assert.Len(t, result.Files, int(test.first-1), name)
			assert.Contains(t, result.KeptBecause, test.because, name)
			request.Force = true
			_, err = r.manager.Purge(ctx, request)
			assert.NoError(t, err, name)
			assert.Equal(t, test.forced, r.first(), name)
		})
	}
}

func TestFullDisksOfAQuorumPauseIngestAndOverrideReaders(t *testing.T) {
	t.Parallel()
	r := newRetained(t)
	r.must(state.Command{SetRetention: &state.Retention{Size: 1, HardCap: 1 << 20}})
	r.report(1, diskReserve, 2)
	r.report(2, diskReserve-1, 0)
	r.asLeader(r.manager.Lead)
	require.Empty(t, r.paused, "a silent member does not count as full")
	require.EqualValues(t, 2, r.first())
	require.Contains(t, r.warnings[0], "a replica still needs binraft-bin.000002")

	r.report(3, 0, 0)
	r.asLeader(r.manager.Lead)
	require.Contains(t, r.paused, "the disks of [n2 n3]")
	require.EqualValues(t, 5, r.first())
	require.Empty(t, r.reason, "the pause outlasted the term")
}

func TestAHoldThatHasLostHistoryIsReported(t *testing.T) {
	t.Parallel()
	r := newRetained(t)
	r.hold(upTo(2))
	require.Empty(t, r.manager.Warnings())
	r.must(state.Command{PurgeTo: 3})
	require.Contains(t, r.manager.Warnings()[0], `history is gone that 1 of the holds need, such as "job"`)
}

func TestRequestsAreChecked(t *testing.T) {
	t.Parallel()
	r := newRetained(t)
	_, err := r.manager.Purge(t.Context(), types.PurgeRequest{To: binlog.FileName(2)})
	require.ErrorIs(t, err, types.ErrNotLeader)
	r.asLeader(func(ctx context.Context, _ uint64) {
		_, err := r.manager.Purge(ctx, types.PurgeRequest{To: binlog.FileName(6)})
		assert.Equal(t, http.StatusNotFound, types.StatusOf(err))
		_, err = r.manager.SetRetention(ctx, types.RetentionRequest{RetainSize: new(units.Size(100))})
		assert.NoError(t, err)
		_, err = r.manager.SetRetention(ctx, types.RetentionRequest{HardCap: new(units.Size(99))})
		assert.ErrorContains(t, err, "is below retain_size")
	})
	require.Equal(t, state.Retention{Size: 100}, r.state.Settings().Retention)
}
