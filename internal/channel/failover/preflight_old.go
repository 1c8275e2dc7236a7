package failover

import (
	"context"
	"slices"

	"binraft/internal/channel/instance"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
	"binraft/syncer"
)

// inspectOld returns what the old source holds, if it can be reached and drained.
func (p *preflight) inspectOld(ctx context.Context) gtid.Set {
	conn, err := p.connectOld(ctx)
	if client.Answered(err) {
		p.unreadable = true
		p.report.Refuse("the old source answers, so it has to be made read-only, but %v. "+
			"Give a login that works on both servers, with admin_user and admin_password (--admin-user, --admin-password)", err)
		return gtid.Set{}
	} else if err != nil {
		if risk := p.riskOfNoFence(ctx, p.operation, p.record.Started, err); risk != "" {
			p.riskf("%s", risk)
		}
		return gtid.Set{}
	}
	holdings, err := p.readOld(conn)
	conn.Quit()
	p.failed(err)
	if halted := p.planned.Syncer.Halted; halted != "" {
		p.riskf("the syncer no longer follows the old source, so what that has committed since will be lost (%s)", halted)
		return gtid.Set{}
	}
	p.failed(p.checkDraining(ctx))
	return holdings
}

// readOld records how the old source is set up, and returns what it holds.
func (p *preflight) readOld(conn *client.Conn) (none gtid.Set, err error) {
	record := &p.record
	p.report.Check(conn, grants.Need{Privilege: "SYSTEM_VARIABLES_ADMIN", Reason: "to make the old source read-only"},
		grants.Need{Privilege: "EVENT", Reason: "to see which scheduled events are enabled"})
	access, err := conn.Access()
	if err != nil {
		return none, err
	}
	record.OldAccess = &access
	if record.BeforeFence[record.OldUUID], err = instance.ReadPersisted(conn, instance.AccessVariables); err != nil {
		return none, err
	}
	if !instance.CanPersist(conn) {
		p.warn("MySQL 5.7 cannot persist the fence: put super_read_only into the old source's option file")
	}
	if p.planned.Syncer.SemiSync {
		if record.SemiSync, err = conn.SemiSync(); err != nil {
			return none, err
		}
	}
	events, err := listEvents(conn)
	if err != nil {
		return none, err
	}
	record.Events = enabledNames(events)
	if record.Scheduler, err = conn.Value("@@GLOBAL.event_scheduler"); err != nil {
		return none, err
	}
	return conn.Holdings()
}

// checkDraining makes sure, with the syncer's login, that the cluster can get all that the old source commits.
func (p *preflight) checkDraining(ctx context.Context) error {
	if filters := client.FiltersIn(p.planned.Seen.Variables); filters.Any() {
		p.riskf("the old source has %s, so the candidate lacks what that kept out of the binlog", filters)
	}
	conn, err := client.Connect(ctx, p.record.Old.Source)
	if err != nil {
		p.unreadable = true
		p.report.Refuse("the syncer cannot fetch the old source's last commits: %v; mend its login with `binraft source start`", err)
		return nil
	}
	defer conn.Quit()
	if !p.checkSyncerGrants(conn) {
		return nil
	}
	channels, err := conn.Channels()
	if at := slices.IndexFunc(channels, func(c client.Channel) bool { return c.Applying }); at >= 0 {
		p.riskf("the old source replicates from %s, which read-only does not stop and the candidate will not; stop that first", channels[at].Addr)
	}
	return err
}

func (p *preflight) checkSyncerGrants(conn *client.Conn) bool {
	account, err := grants.Read(conn)
	return !p.failed(err) && p.report.Require(account, syncer.Needs()...)
}
