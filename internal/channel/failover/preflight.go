package failover

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
	"binraft/syncer"
)

// replicaGrantAdvice follows GRANT statements for the candidate.
const replicaGrantAdvice = "\nWhat is granted on a live source replicates. On the candidate itself, first run SET sql_log_bin = 0, or the grant " +
	"is an errant transaction, and lift super_read_only for that moment."

// preflight checks both servers and changes neither. It goes on after a finding, so that one reply names all.
type preflight struct {
	*Driver
	*operation
	planned *state.Settings

	// report has what refuses the failover in any case, and risks what force accepts.
	report grants.Report
	risks  []string
	// unreadable tells that a server could not be asked.
	unreadable                            bool
	candidateSilent, candidateLacksGrants bool
}

// preflight completes the record of a new failover, or returns why it cannot start.
func (d *Driver) preflight(ctx context.Context, settings *state.Settings, o *operation) error {
	if settings.Seen.UUID == uuid.Nil {
		return types.Conflict("the cluster has never had a source to fail over from; use `binraft source start`")
	}
	p := &preflight{Driver: d, operation: o, planned: settings}
	executed, purged, inspected := p.inspectCandidate(ctx)
	if o.record.CandidateUUID == o.record.OldUUID {
		return types.Conflict("%s is the present source; name one of its replicas", o.record.Candidate.Addr)
	}
	if candidate, known := settings.Topology.ByUUID(o.record.CandidateUUID); known && candidate.Priority == 0 {
		p.riskf("the instance %s has priority 0, which means that it is never promoted", candidate.Name)
	} else if known && candidate.Clone != nil {
		p.report.Refuse("the instance %s is to be cloned; wait for that, or choose another candidate", candidate.Name)
	}
	oldHoldings := p.inspectOld(ctx)
	// The candidate was read first, so all that it replicated is in one of the other two.
	progress := d.state.Progress()
	known := progress.Executed.Union(oldHoldings)
	if inspected {
		p.checkHistory(executed.Subtract(known), purged.Subtract(known), progress.Purged.Subtract(executed))
	}
	persisted := p.inspectCandidateAsAdmin(ctx, known)
	if err := d.canSeal(); err != nil && !o.secrets.adminIsSyncer(o.record.Old.Source) {
		p.riskf("the password of %q would stay in the members' files, and have to be changed: %v", o.record.AdminUser, err)
	}
	if o.copiesSemiSync() && o.record.SemiSync.WaitCount > 1 {
		o.warn(fmt.Sprintf("the old source waits for %d semi-sync replicas, and the candidate will wait for one, the cluster; raise that once others are attached", o.record.SemiSync.WaitCount))
	}
	o.record.Plan = o.describePlan(known.Subtract(executed), p.describeRestart(persisted))
	return p.verdict()
}

func (p *preflight) riskf(format string, args ...any) {
	p.risks = append(p.risks, fmt.Sprintf(format, args...))
}

// failed reports the error, if there is one.
func (p *preflight) failed(err error) bool {
	if err != nil {
		p.report.Note(err)
		p.unreadable = p.unreadable || types.StatusOf(syncer.Refusal(err)) == http.StatusBadGateway
	}
	return err != nil
}

func (p *preflight) verdict() error {
	if p.report.Empty() {
		if len(p.risks) > 1 && !p.record.Force {
			return types.Conflict("the failover has these risks; repeat with force to accept them all:\n- %s", strings.Join(p.risks, "\n- "))
		}
		for _, risk := range p.risks {
			if err := p.needsForce(risk); err != nil {
				return types.Conflict("%v", err)
			}
		}
		return nil
	}
	// Force would not help, so it goes unmentioned.
	text := fmt.Sprintf("the failover cannot start:%v", p.report.Err())
	if p.candidateLacksGrants {
		text += replicaGrantAdvice
	}
	if len(p.risks) > 0 && !p.record.Force {
		text += "\nBesides:\n- " + strings.Join(p.risks, "\n- ")
	}
	if p.unreadable {
		return types.BadGateway("%s", text)
	}
	return types.Conflict("%s", text)
}

// checkHistory judges the GTID sets of the candidate. extra is what only it has, extraPurged the part of that
// which it has purged, and lacksPurged what it lacks and the cluster has purged.
func (p *preflight) checkHistory(extra, extraPurged, lacksPurged gtid.Set) {
	addr := p.record.Candidate.Addr
	if !extraPurged.Empty() {
		p.report.Refuse("%s has purged transactions that the cluster lacks: %s; choose another candidate", addr, extraPurged)
	}
	if !lacksPurged.Empty() {
		p.report.Refuse("%s lacks transactions that the cluster has purged: %s; choose another candidate", addr, lacksPurged)
	}
	if reused := extra.OfUUID(p.planned.Syncer.Suspect); !reused.Empty() {
		p.report.Refuse("%s has %s from a source that lost transactions and reuses their GTIDs; choose a replica of the cluster", addr, reused)
	}
	p.risks = append(p.risks, p.errantRisks(extra)...)
}

// describePlan lists the steps. behind is what the candidate lacks, and restart how it will start.
func (o *operation) describePlan(behind gtid.Set, restart string) []string {
	record := &o.record
	old, candidate := record.Old.Source.Addr, record.Candidate.Addr
	plan := []string{fmt.Sprintf("make %s read-only, and let it come close; it lacks %d transactions now", candidate, behind.Count())}
	if record.OldAccess != nil {
		plan = append(plan, fmt.Sprintf("set super_read_only on %s, and fetch all that it has committed", old))
	}
	plan = append(plan, fmt.Sprintf("stop following and acknowledging %s", old), fmt.Sprintf("let %s apply all that the cluster holds, and end its replication", candidate))
	if o.copiesSemiSync() {
		plan = append(plan, fmt.Sprintf("give %s the old source's semi-sync settings", candidate))
	}
	plan = append(plan, fmt.Sprintf("point the syncer at %s", candidate), fmt.Sprintf("open %s for writes; %s", candidate, restart))
	if len(record.Events) > 0 {
		scheduler := "on"
		if record.Scheduler != "ON" {
			scheduler = "off"
		}
		plan = append(plan, fmt.Sprintf("enable the scheduled events %s on %s, with event_scheduler %s", grants.Some(record.Events), candidate, scheduler))
	}
	if record.OldAccess != nil && o.copiesSemiSync() {
		plan = append(plan, fmt.Sprintf("turn semi-sync off on %s, so that it can be a replica", old))
	}
	return plan
}

// describeRestart takes the candidate's persisted read-only settings.
func (p *preflight) describeRestart(persisted map[string]string) string {
	switch kept := p.accessToKeep(persisted); {
	case p.supervises(p.record.CandidateUUID):
		return "after a restart it is read-only until the cluster opens it again"
	case len(kept) > 0:
		return "it keeps its persisted read-only setting, so a restart closes it again"
	case len(persisted) > 0:
		return "its persisted read-only settings are removed, so after a restart its option file and command line decide"
	default:
		return "after a restart, its option file and command line decide whether it is read-only"
	}
}
