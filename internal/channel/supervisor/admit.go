package supervisor

import (
	"context"
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/syncer"
)

// admitted is a server that has passed the checks for an instance.
type admitted struct {
	addr     string
	uuid     uuid.UUID
	serverID uint32
	clone    *state.Clone
	// unlogged marks a replica that does not log what it applies, and so can never be the source.
	unlogged bool
}

func (a *admitted) applyTo(stored *state.Instance) {
	if stored.UUID != uuid.Nil && stored.UUID != a.uuid {
		if stored.ServerID != a.serverID {
			stored.FormerUUIDs = nil
		} else {
			stored.FormerUUIDs = append(slices.Clip(stored.FormerUUIDs), stored.UUID)
		}
		stored.Joined, stored.Clone = false, nil
	}
	stored.Addr, stored.UUID, stored.ServerID = a.addr, a.uuid, a.serverID
	if a.clone != nil && (stored.Clone == nil || stored.Clone.ByPolicy) {
		stored.Clone = a.clone
	}
}

// admission checks a server before the cluster changes anything on it. It goes on after a finding, so that one reply names all.
type admission struct {
	admitted
	supervisor *Supervisor
	settings   *state.Settings
	name       string
	conn       *client.Conn
	status     instance.Status
	report     grants.Report
}

// admit returns the server at an address if it can be the named instance, and with clone, if it can be filled by one.
func (s *Supervisor) admit(ctx context.Context, settings *state.Settings, name, addr string, clone bool) (*admitted, error) {
	if settings.Seen.UUID == uuid.Nil {
		return nil, types.Conflict("the cluster has no source yet; first use `binraft source start`")
	}
	if members, _ := s.members.get(); slices.Contains(members, addr) {
		return nil, types.Conflict("%s is the MySQL port of a member; give the address of a MySQL server", addr)
	}
	if err := s.config.RefuseOwnPort(ctx, addr); err != nil {
		return nil, err
	}
	conn, err := instance.Connect(ctx, settings.Admin(addr))
	if code := client.ErrorCode(err); code == mysql.ER_ACCESS_DENIED_ERROR || code == mysql.ER_HOST_NOT_PRIVILEGED {
		return nil, types.BadGateway("%v. The account has to exist there before the server can replicate it: create it after SET sql_log_bin = 0", err)
	} else if err != nil {
		return nil, types.BadGateway("%v", err)
	}
	defer conn.Quit()
	variables, err := syncer.CheckSettings(conn, settings)
	if err != nil {
		return nil, syncer.Refusal(err)
	}
	a := &admission{admitted: admitted{addr: addr, unlogged: variables.Any("log_replica_updates", "log_slave_updates") != "ON"}, supervisor: s, settings: settings, name: name, conn: conn}
	if settings.Policy().AdminUser != "" || clone {
		instance.CheckAdmin(conn, &a.report)
	} else {
		a.report.Check(conn, grants.Need{Privilege: "REPLICATION CLIENT", Reason: "to watch it"})
	}
	if !a.report.LacksPrivileges() {
		a.report.Note(a.check(ctx, clone))
	}
	refusal := addr + " cannot be an instance"
	if known, _ := settings.Topology.ByName(name); known.Addr == addr {
		refusal = name + " is left as it is"
	}
	switch {
	case a.report.Empty():
		return &a.admitted, nil
	case a.report.LacksPrivileges():
		return nil, types.Conflict("%s:%v\nOn a replica, first run SET sql_log_bin = 0, or the grant is an errant transaction.", refusal, a.report.Err())
	default:
		return nil, types.Conflict("%s:%v", refusal, a.report.Err())
	}
}

func (a *admission) check(ctx context.Context, clone bool) (err error) {
	if a.status, err = instance.ReadStatus(a.conn); err != nil {
		return err
	}
	if a.serverID, err = readServerID(a.conn); err != nil {
		return err
	}
	a.uuid = a.status.UUID
	instance.CheckSettings(a.conn, &a.report)
	isSource := a.checkIdentity(ctx)
	if source, _ := a.settings.Source(); source.Name == a.name && !isSource {
		a.report.Refuse("%s is the source, and this is another server; use `binraft failover` to replace the source", a.name)
	}
	if isSource {
		a.unlogged = false
		a.checkSource(clone)
		return nil
	}
	hasData, err := instance.HasData(a.conn)
	if err != nil {
		return err
	}
	// The syncer's account comes with the data, if it is not there yet.
	if err := checkForSyncer(ctx, a.settings, a.addr, &a.report); err != nil && hasData && !clone {
		a.report.Note(err)
	}
	if clone {
		return a.checkClone(ctx)
	}
	if executed := a.status.Executed; hasData && !executed.Empty() && executed.Intersect(a.supervisor.state.Progress().Executed).Empty() && !a.replicatesOurs() {
		a.report.Refuse("it has only transactions that the cluster never had, and is not known to be empty, so it may be the wrong server. " +
			"Load a copy of the source with its GTIDs, or have all its data replaced with clone (--clone)")
	}
	return nil
}

// replicatesOurs tells whether the server has been pointed at the cluster or its source.
func (a *admission) replicatesOurs() bool {
	return slices.ContainsFunc(a.status.Channels, func(c client.Channel) bool {
		return c.SourceUUID == a.settings.Identity.UUID.String() || c.SourceUUID == a.settings.Seen.UUID.String()
	})
}

// checkIdentity refuses a server that shares its server_uuid or server_id with another, and tells whether it is the source.
func (a *admission) checkIdentity(ctx context.Context) (isSource bool) {
	const sameID = "it has the server_id %d, as %s does, and would drop the transactions of that server; give it another"
	for _, other := range a.settings.Topology.Instances {
		switch same := other.UUID == a.uuid; {
		case other.Name == a.name || same && other.Enlisted:
		case other.Addr == a.addr:
			a.report.Refuse("it is the instance %s already", other.Name)
		case same:
			a.report.Refuse("it has the server_uuid of the instance %s, so it is that server under another address, or else a copy whose auto.cnf must be deleted", other.Name)
		case other.ServerID == a.serverID:
			a.report.Refuse(sameID, a.serverID, other.Name)
		}
	}
	if a.addr == a.settings.Syncer.Source.Addr {
		if a.uuid != a.settings.Seen.UUID {
			a.report.Refuse("it has the source's address, and is not the server that the syncer last followed")
		}
		return true
	}
	_, listed := a.settings.Source()
	if listed && a.uuid != a.settings.Seen.UUID {
		return false
	}
	sourceID, sameRun, err := a.compareWithSource(ctx)
	switch {
	case a.uuid != a.settings.Seen.UUID && err == nil && sourceID == a.serverID:
		a.report.Refuse(sameID, a.serverID, "the source")
	case a.uuid == a.settings.Seen.UUID && err != nil:
		a.report.Refuse("it has the source's server_uuid under another address, and the source cannot be asked whether it is the same: %v", err)
	case a.uuid == a.settings.Seen.UUID && !sameRun:
		a.report.Refuse("it has the source's server_uuid, as a copy of its data directory does; delete its auto.cnf and restart it")
	}
	return a.uuid == a.settings.Seen.UUID
}

// compareWithSource returns the source's server id, and whether it is the very process that is being admitted.
func (a *admission) compareWithSource(ctx context.Context) (serverID uint32, sameRun bool, err error) {
	source, err := client.Connect(ctx, a.settings.Syncer.Source)
	if err != nil {
		return 0, false, err
	}
	defer source.Quit()
	const place = "CONCAT_WS(':', @@GLOBAL.hostname, @@GLOBAL.port, @@GLOBAL.datadir)"
	serverID, err1 := readServerID(source)
	status, err2 := instance.ReadStatus(source)
	theirs, err3 := source.Value(place)
	ours, err4 := a.conn.Value(place)
	return serverID, serverID == a.serverID && status.Boot == a.status.Boot && ours == theirs, errors.Join(err1, err2, err3, err4)
}

func (a *admission) checkSource(clone bool) {
	if clone {
		a.report.Refuse("it is the source, which is never cloned over")
	}
	if at := slices.IndexFunc(a.status.Channels, func(c client.Channel) bool { return c.Applying }); at >= 0 {
		a.report.Refuse("it is the source, and itself replicates from %s, which its successor would not; stop that first", a.status.Channels[at].Addr)
	}
}

func (a *admission) checkClone(ctx context.Context) error {
	setup, err := instance.ReadSetup(a.conn, a.settings.Policy().DetectAfter)
	if err != nil {
		return err
	}
	if setup.NoClone != "" {
		a.report.Refuse("it cannot be cloned: %s", setup.NoClone)
	} else if err := instance.CheckDonor(ctx, a.settings.Admin(a.settings.Syncer.Source.Addr)); !client.Retryable(err) {
		a.report.Note(err) // every donor has the source's tables, and is checked again before it gives
	}
	if !slices.ContainsFunc(a.settings.Topology.Instances, func(i state.Instance) bool { return i.Name != a.name }) {
		a.report.Refuse("there is no instance to clone from; first add the source or a replica")
	}
	a.clone = &state.Clone{After: setup.LastClone}
	return nil
}
