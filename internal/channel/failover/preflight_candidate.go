package failover

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"binraft/internal/channel/instance"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
	"binraft/syncer"
)

// inspectCandidate checks the candidate with the syncer's login, and returns its GTID sets if it got that far.
func (p *preflight) inspectCandidate(ctx context.Context) (executed, purged gtid.Set, inspected bool) {
	conn, err := client.Connect(ctx, p.candidate())
	if p.failed(err) {
		p.candidateSilent = !client.Answered(err)
		return executed, purged, false
	}
	defer conn.Quit()
	if !p.checkSyncerGrants(conn) {
		p.candidateLacksGrants = true
		return executed, purged, false
	}
	p.failed(p.checkSkippedRows(conn))
	facts, err := syncer.Inspect(conn, p.planned)
	if !p.failed(err) && !facts.LogsApplied {
		p.report.Refuse("%s does not log what it applies; restart it with log_replica_updates (log_slave_updates)", conn.Addr())
	}
	if facts.UUID == uuid.Nil {
		return executed, purged, false
	}
	p.record.CandidateUUID, p.record.Warnings = facts.UUID, facts.Warnings
	channels := slices.DeleteFunc(facts.Channels, func(c client.Channel) bool { return c.Name == instance.FailoverChannel })
	if len(channels) > 1 {
		p.report.Refuse("%s replicates from %d sources, and a failover ends all its replication; promote it by hand and repoint the syncer", conn.Addr(), len(channels))
	} else if len(channels) == 1 {
		p.checkChannel(channels[0])
	}
	if purged, err = conn.GTIDs("gtid_purged"); err == nil {
		executed, err = conn.GTIDs("gtid_executed")
	}
	return executed, purged, !p.failed(err)
}

// checkSkippedRows finds binlog filters and skipped errors, with which a server counts a GTID and yet drops its rows.
func (p *preflight) checkSkippedRows(conn *client.Conn) error {
	filters, err := conn.BinlogFilters()
	if err != nil {
		return err
	}
	if filters.Any() {
		p.report.Refuse("%s has %s, so some of its commits would reach nobody; restart it without that, or choose another candidate", conn.Addr(), filters)
	}
	variables, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE variable_name IN ('replica_skip_errors', 'slave_skip_errors')")
	if skipped := variables.Any("replica_skip_errors", "slave_skip_errors"); skipped != "" && skipped != "OFF" {
		p.riskf("%s has replica_skip_errors=%s, so it may lack rows of transactions that it counts as executed", conn.Addr(), skipped)
	}
	return err
}

// checkChannel finds the ways in which a candidate can have the right GTIDs and the wrong rows.
func (p *preflight) checkChannel(channel client.Channel) {
	addr := p.record.Candidate.Addr
	if channel.Applying {
		p.record.CandidateChannel = &channel.Name
	}
	if channel.ApplyError != "" {
		p.report.Refuse("the applier of %s has stopped; mend that first: %s", addr, channel.ApplyError)
	}
	if channel.Delayed {
		p.report.Refuse("%s is a delayed replica, and no source would take writes until its delay has passed; set its SOURCE_DELAY to 0", addr)
	}
	if suspect := p.planned.Syncer.Suspect; suspect != uuid.Nil && channel.SourceUUID == suspect.String() {
		p.report.Refuse("%s replicates straight from a source that lost transactions and reuses their GTIDs; choose a replica of the cluster", addr)
	}
	if channel.Filtered {
		p.riskf("%s has replication filters, so it may lack rows of transactions that it counts as executed", addr)
	}
}

// inspectCandidateAsAdmin records how the candidate is set up, and checks that the admin may change that.
// It takes the transactions that the candidate is to have, and returns its persisted read-only settings.
func (p *preflight) inspectCandidateAsAdmin(ctx context.Context, known gtid.Set) map[string]string {
	if p.candidateSilent {
		return nil
	}
	conn, err := p.connectAdmin(ctx, p.candidate())
	if p.failed(err) {
		return nil
	}
	defer conn.Quit()
	account, err1 := grants.Read(conn)
	installed, err2 := conn.SemiSync()
	persisted, err3 := instance.ReadPersisted(conn, instance.AccessVariables)
	if p.failed(errors.Join(err1, err2, err3, p.readCandidateSettings(conn))) {
		return nil
	}
	p.record.CandidateSemiSync = installed.Enabled
	needs := grants.Each(grants.Object{}, "to make the candidate the source", "SYSTEM_VARIABLES_ADMIN", "REPLICATION_SLAVE_ADMIN", "REPLICATION CLIENT", "RELOAD")
	if p.copiesSemiSync() && installed.Plugin == "" {
		// INSTALL PLUGIN writes mysql.plugin, while the candidate is read-only.
		needs = append(needs, grants.Need{Privilege: "INSERT", On: grants.Table("mysql", "plugin"), Reason: "to install the semi-sync plugin"},
			grants.Need{Privilege: "CONNECTION_ADMIN", Reason: "to install the semi-sync plugin while it is read-only"})
	}
	if p.copiesSemiSync() && !instance.CanPersist(conn) {
		p.warn("MySQL 5.7 cannot persist settings: put the semi-sync ones into the candidate's option file")
	}
	if !p.report.Require(account, append(needs, p.checkEvents(ctx, conn, account, known)...)...) {
		p.candidateLacksGrants = true
	}
	return persisted
}

func (p *preflight) readCandidateSettings(conn *client.Conn) (err error) {
	if p.record.CandidateAccess, err = conn.Access(); err != nil {
		return err
	}
	if p.record.CandidateGlobals, err = instance.ReadGlobals(conn, instance.SourceVariables); err != nil {
		return err
	}
	p.record.CandidatePersisted, err = instance.ReadPersisted(conn, instance.SourceVariables)
	return err
}

// checkEvents returns the privileges that carrying the scheduled events over takes.
func (p *preflight) checkEvents(ctx context.Context, conn *client.Conn, account *grants.Account, known gtid.Set) []grants.Need {
	all := grants.Each(grants.Object{}, "to enable scheduled events under their own definers", "EVENT", "SET_ANY_DEFINER", "SYSTEM_USER")
	if !account.Meets(all[0]) {
		return all // there is no telling whether it has any
	}
	events, err := listEvents(conn)
	caughtUp := true
	if err == nil && len(p.missingEvents(events)) > 0 {
		// An event may still be on its way. If the candidate is further behind, repoint judges.
		var timedOut string
		if timedOut, err = conn.Value(fmt.Sprintf("WAIT_FOR_EXECUTED_GTID_SET(%s, 1)", sqllex.QuoteString(known.String()))); err == nil {
			caughtUp = timedOut == "0"
			events, err = listEvents(conn)
		}
	}
	if p.failed(err) {
		return all[:1]
	}
	if risks := p.chooseEvents(ctx, p.operation, events); caughtUp {
		p.risks = append(p.risks, risks...)
	}
	if len(p.record.Events) > 0 && p.record.Scheduler == "ON" && p.record.CandidateGlobals["event_scheduler"] == "DISABLED" {
		p.report.Refuse("%s has event_scheduler=DISABLED, so the scheduled events %s would not run; restart it with OFF or ON", conn.Addr(), grants.Some(p.record.Events))
	}
	ofOthers := func(e scheduledEvent) bool {
		return e.account() != account.Name && slices.Contains(p.record.Events, e.name)
	}
	if slices.ContainsFunc(events, ofOthers) || !caughtUp {
		return all
	}
	return all[:1]
}
