package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"binraft/internal/admin"
	"binraft/internal/gtid"
	"binraft/internal/source"
	"binraft/internal/state"
	"binraft/syncer"
)

var errOtherServer = errors.New("another server answers at its address")

// plan checks both servers, changing nothing, and returns the record to begin with.
func (d *Driver) plan(ctx context.Context, settings *state.Settings, request admin.FailoverRequest) (*state.Failover, error) {
	if settings.Seen.UUID == uuid.Nil {
		return nil, admin.Conflict("the cluster has never had a source to fail over from; use `binraft source start`")
	}
	record := newRecord(settings, request)
	executed, purged, err := inspectCandidate(ctx, settings, record)
	if err != nil {
		return nil, err
	}
	oldHoldings, err := inspectOld(ctx, settings, record)
	if err != nil {
		return nil, err
	}
	// The candidate was read first, so all that it replicated is in one of the other two.
	progress := d.config.State.Progress()
	known := progress.Executed.Union(oldHoldings)
	if err := checkHistory(record, settings.Syncer.Suspect, executed.Subtract(known), purged.Subtract(known), progress.Purged.Subtract(executed)); err != nil {
		return nil, err
	}
	if err := checkCandidateAdmin(ctx, record); err != nil {
		return nil, err
	}
	if copiesSemiSync(record) && record.SemiSync.WaitCount > 1 {
		warn(record, fmt.Sprintf("the old source waits for %d semi-sync replicas, and the candidate will wait for one, the cluster; raise that once others are attached", record.SemiSync.WaitCount))
	}
	record.Plan = describePlan(record, known.Subtract(executed))
	return record, nil
}

func newRecord(settings *state.Settings, request admin.FailoverRequest) *state.Failover {
	record := &state.Failover{
		Generation: settings.Generation, State: admin.FailoverRunning, Step: stepApproach, Started: time.Now().UTC(), Force: request.Force,
		Old: settings.Syncer, OldUUID: settings.Seen.UUID, Candidate: settings.Syncer.Source, SemiSync: settings.Seen.Safety.SemiSync,
	}
	if last := settings.Failover; last != nil {
		record.Revision = last.Revision
		// An abort at the last step can leave the syncer at a server from which it never streamed.
		if last.Step == stepOpen && last.Candidate.Addr == settings.Syncer.Source.Addr && last.OldUUID == settings.Seen.UUID {
			record.OldUUID = last.CandidateUUID
		}
	}
	record.Candidate.Addr, record.Candidate.TLS.ServerName = request.MySQLAddr, ""
	if request.MySQLUser != "" {
		record.Candidate.User, record.Candidate.Password = request.MySQLUser, request.MySQLPassword
	}
	if request.TLS != nil {
		record.Candidate.TLS = source.TLS(*request.TLS)
	}
	record.AdminUser, record.AdminPassword = record.Candidate.User, record.Candidate.Password
	if request.AdminUser != "" {
		record.AdminUser, record.AdminPassword = request.AdminUser, request.AdminPassword
	}
	return record
}

func inspectCandidate(ctx context.Context, settings *state.Settings, record *state.Failover) (executed, purged gtid.Set, err error) {
	conn, err := source.Connect(ctx, record.Candidate)
	if err != nil {
		return executed, purged, err
	}
	defer conn.Quit()
	facts, err := syncer.Inspect(conn, settings)
	if err != nil {
		return executed, purged, err
	}
	record.CandidateUUID, record.CandidateSemiSync, record.Warnings = facts.UUID, facts.SemiSync.Enabled, facts.Warnings
	channels := slices.DeleteFunc(facts.Channels, func(c source.Channel) bool { return c.Name == channelName })
	switch {
	case facts.UUID == record.OldUUID:
		return executed, purged, admin.Conflict("%s is the present source; name one of its replicas", conn.Addr())
	case !facts.LogsApplied:
		return executed, purged, admin.Conflict("%s does not log what it applies; restart it with log_replica_updates (log_slave_updates)", conn.Addr())
	case len(channels) > 1:
		return executed, purged, admin.Conflict("%s replicates from %d sources, and a failover ends all its replication; promote it by hand and repoint the syncer", conn.Addr(), len(channels))
	case len(channels) == 1:
		if err := checkChannel(record, settings.Syncer.Suspect, channels[0]); err != nil {
			return executed, purged, err
		}
	}
	if record.CandidateAccess, err = conn.Access(); err != nil {
		return executed, purged, err
	}
	if purged, err = conn.GTIDs("gtid_purged"); err != nil {
		return executed, purged, err
	}
	executed, err = conn.GTIDs("gtid_executed")
	return executed, purged, err
}

// checkChannel finds the ways in which a candidate can have the right GTIDs and the wrong rows.
func checkChannel(record *state.Failover, suspect uuid.UUID, channel source.Channel) error {
	if channel.Applying {
		record.CandidateChannel = &channel.Name
	}
	switch addr := record.Candidate.Addr; {
	case channel.ApplyError != "":
		return admin.Conflict("the applier of %s has stopped; mend that first: %s", addr, channel.ApplyError)
	case channel.Delayed:
		return admin.Conflict("%s is a delayed replica, and no source would take writes until its delay has passed; set its SOURCE_DELAY to 0", addr)
	case suspect != uuid.Nil && channel.SourceUUID == suspect.String():
		return admin.Conflict("%s replicates straight from a source that lost transactions and reuses their GTIDs; choose a replica of the cluster", addr)
	case channel.Filtered:
		return needsForce(record, fmt.Sprintf("%s has replication filters, so it may lack rows of transactions that it counts as executed", addr))
	}
	return nil
}

// checkNoUpstream uses the syncer's login, which may read the replication status.
func checkNoUpstream(ctx context.Context, record *state.Failover) error {
	conn, err := source.Connect(ctx, record.Old.Source)
	if err != nil {
		return needsForce(record, fmt.Sprintf("the syncer cannot log in to the old source to fetch its last commits (%v)", err))
	}
	defer conn.Quit()
	channels, err := conn.Channels()
	if at := slices.IndexFunc(channels, func(c source.Channel) bool { return c.Applying }); at >= 0 {
		return needsForce(record, fmt.Sprintf("the old source replicates from %s, which read-only does not stop and the candidate will not; stop that first", channels[at].Addr))
	}
	return err
}

// inspectOld returns what the old source holds, if it can be reached and drained.
func inspectOld(ctx context.Context, settings *state.Settings, record *state.Failover) (gtid.Set, error) {
	conn, err := connectOld(ctx, record)
	if err != nil {
		return gtid.Set{}, mayLeaveUnfenced(settings, record, err)
	}
	defer conn.Quit()
	if err := checkGrants(conn, record.AdminUser, "SYSTEM_VARIABLES_ADMIN"); err != nil {
		return gtid.Set{}, err
	}
	access, err := conn.Access()
	if err != nil {
		return gtid.Set{}, err
	}
	record.OldAccess = &access
	if settings.Syncer.SemiSync {
		if record.SemiSync, err = conn.SemiSync(); err != nil {
			return gtid.Set{}, err
		}
	}
	if halted := settings.Syncer.Halted; halted != "" {
		return gtid.Set{}, needsForce(record, fmt.Sprintf("the syncer no longer follows the old source, so what that has committed since will be lost (%s)", halted))
	}
	if err := checkNoUpstream(ctx, record); err != nil {
		return gtid.Set{}, err
	}
	return conn.Holdings()
}

func connectOld(ctx context.Context, record *state.Failover) (*source.Conn, error) {
	return connectTo(ctx, record, record.Old.Source, record.OldUUID)
}

func connectCandidate(ctx context.Context, record *state.Failover) (*source.Conn, error) {
	return connectTo(ctx, record, record.Candidate, record.CandidateUUID)
}

// connectTo makes sure that an address which moves never leads to changing the wrong server.
func connectTo(ctx context.Context, record *state.Failover, server source.Endpoint, want uuid.UUID) (*source.Conn, error) {
	conn, err := connectAdmin(ctx, record, server)
	if err != nil {
		return nil, err
	}
	found, err := conn.Value("@@GLOBAL.server_uuid")
	if err == nil && !strings.EqualFold(found, want.String()) {
		err = fmt.Errorf("%s: %w", server.Addr, errOtherServer)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// mayLeaveUnfenced allows going on without the old source if its commits wait for ACKs that will never come.
func mayLeaveUnfenced(settings *state.Settings, record *state.Failover, cause error) error {
	if source.ErrorCode(cause) != 0 {
		return needsForce(record, fmt.Sprintf("the old source is alive, but cannot be made read-only (%v). Give a login for both servers with "+
			"admin_user and admin_password (--admin-user, --admin-password). Without one, the old source may still take writes", cause))
	}
	if safety := settings.Seen.Safety; !safety.Lossless {
		return needsForce(record, fmt.Sprintf(
			"the old source cannot be reached (%v) and was not lossless (%s), so commits that it acknowledged may be lost, and it may still take writes", cause, safety.Reason))
	}
	warn(record, "the old source cannot be reached; it was lossless, so no commit on it can return any more")
	return nil
}

func needsForce(record *state.Failover, risk string) error {
	if !record.Force {
		return admin.Conflict("%s; repeat with force to accept that", risk)
	}
	warn(record, "forced: "+risk)
	return nil
}

func warn(record *state.Failover, warning string) {
	if !slices.Contains(record.Warnings, warning) {
		record.Warnings = append(record.Warnings, warning)
	}
}

// checkHistory takes what only the candidate has, what it has also purged of that, and what it lacks that the cluster has purged.
func checkHistory(record *state.Failover, suspect uuid.UUID, extra, extraPurged, lacksPurged gtid.Set) error {
	addr := record.Candidate.Addr
	if !extraPurged.Empty() {
		return admin.Conflict("%s has purged transactions that the cluster lacks: %s; choose another candidate", addr, extraPurged)
	}
	if !lacksPurged.Empty() {
		return admin.Conflict("%s lacks transactions that the cluster has purged: %s; choose another candidate", addr, lacksPurged)
	}
	if reused := extra.OfUUID(suspect); !reused.Empty() {
		return admin.Conflict("%s has %s from a source that lost transactions and reuses their GTIDs; choose a replica of the cluster", addr, reused)
	}
	// A replica of the old source itself may be ahead of the cluster, which then fetches the rest from it.
	if errant := extra.Subtract(extra.OfUUID(record.OldUUID)); !errant.Empty() {
		return needsForce(record, fmt.Sprintf("%s has errant transactions, which every replica would then get: %s", addr, errant))
	}
	return nil
}

func copiesSemiSync(record *state.Failover) bool {
	return record.Old.SemiSync && record.SemiSync.Plugin != ""
}

func describePlan(record *state.Failover, behind gtid.Set) []string {
	old, candidate := record.Old.Source.Addr, record.Candidate.Addr
	plan := []string{fmt.Sprintf("make %s read-only, and let it come close; it lacks %d transactions now", candidate, behind.Count())}
	if record.OldAccess != nil {
		plan = append(plan, fmt.Sprintf("set super_read_only on %s, and fetch all that it has committed", old))
	}
	plan = append(plan, fmt.Sprintf("stop following and acknowledging %s", old), fmt.Sprintf("let %s apply all that the cluster holds, and end its replication", candidate))
	if copiesSemiSync(record) {
		plan = append(plan, fmt.Sprintf("give %s the old source's semi-sync settings", candidate))
	}
	return append(plan, fmt.Sprintf("point the syncer at %s", candidate), fmt.Sprintf("open %s for writes", candidate))
}
