package failover

import (
	"fmt"

	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
)

// describePlan takes what the candidate lacks, and the read-only settings that it has persisted.
func (o *operation) describePlan(behind gtid.Set, persisted map[string]string) []string {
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
	plan = append(plan, fmt.Sprintf("point the syncer at %s", candidate), fmt.Sprintf("open %s for writes; %s", candidate, o.describeRestart(persisted)))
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

func (o *operation) describeRestart(persisted map[string]string) string {
	switch kept := o.accessToKeep(persisted); {
	case len(kept) > 0:
		return "it keeps its persisted read-only setting, so a restart closes it again"
	case len(persisted) > 0:
		return "its persisted read-only settings are removed, so after a restart its option file and command line decide"
	default:
		return "after a restart, its option file and command line decide whether it is read-only"
	}
}
