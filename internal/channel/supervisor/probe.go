package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/api/types"
	"binraft/internal/channel/failover"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/liveness"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/syncer"
)

// How often an instance's status is read, its setup, and what costs another login or a long list.
const (
	statusInterval = 500 * time.Millisecond
	setupInterval  = 2 * time.Second
	auditInterval  = 10 * time.Second
	// refusedInterval is the pause while it refuses connections. A source that restarts waits that long to be opened.
	refusedInterval = 200 * time.Millisecond
)

const adviceOnLogin = "; if the account has changed, tell the cluster with `binraft failover policy --admin-user NAME --admin-password-file FILE`"

// prober looks at one instance again and again, on one connection.
type prober struct {
	*agent
	conn  *client.Conn
	login client.Endpoint
	// setupRead is when the setup was last read, and setupActions the agent's count of actions then.
	setupRead, audited time.Time
	setupActions       uint64
	// syncerRefusal says why the syncer could not follow it.
	syncerRefusal string
	// connected is when its receiver was last seen connected, or it was no replica.
	connected time.Time
	history   historyCheck
	pace      pace
}

func (p *prober) run(ctx context.Context) {
	defer p.disconnect()
	for ctx.Err() == nil {
		settings, changed := p.supervisor.state.WatchSettings()
		// Commits that wait can leave the admin one connection, and the fence needs that.
		if p.fencing() {
			p.disconnect()
			p.pause(ctx, statusInterval, settings.Stamp(), changed)
			continue
		}
		actions, seen := p.asks()
		began, reused := time.Now(), p.conn != nil
		err := p.probe(ctx, settings, actions, &seen)
		if err != nil || !reused && p.conn.HasReservedSlot() {
			p.disconnect()
		}
		// The end of one session says nothing of the server. A new login does.
		if err != nil && reused && client.Disconnected(err) {
			continue
		}
		pause, answered := statusInterval, true
		seen.Stamp, seen.Error, seen.Refused, seen.Foreign = settings.Stamp(), "", false, errors.As(err, new(*foreignError))
		if err != nil {
			answer, heard := liveness.OfLogin(err, time.Since(began))
			if seen.Error, seen.Refused = err.Error(), heard && answer != liveness.Unread; seen.Refused {
				pause = refusedInterval
			} else if client.ErrorCode(err) == mysql.ER_ACCESS_DENIED_ERROR {
				seen.Error, pause = seen.Error+adviceOnLogin, setupInterval
			}
			answered = heard && !seen.Refused || errors.As(err, new(ownError)) || seen.Foreign
		}
		if answered {
			p.answers(false)
		}
		p.record(actions, seen)
		p.pause(ctx, pause, settings.Stamp(), changed)
	}
}

// pause ends early when the stamp changes, as nothing is decided on an earlier probe.
func (p *prober) pause(ctx context.Context, length time.Duration, stamp uint64, changed <-chan struct{}) {
	for end := time.After(length); ; {
		select {
		case <-changed:
			var settings *state.Settings
			if settings, changed = p.supervisor.state.WatchSettings(); settings.Stamp() == stamp {
				continue
			}
		case <-p.probeNow:
		case <-end:
		case <-ctx.Done():
		}
		return
	}
}

func (p *prober) disconnect() {
	if p.conn != nil {
		p.conn.Close()
	}
	p.conn, p.setupRead, p.audited, p.connected = nil, time.Time{}, time.Time{}, time.Time{}
}

// foreignError reports another server than the instance at its address.
type foreignError struct{ addr, uuid string }

func (e *foreignError) Error() string {
	return fmt.Sprintf("another server answers at %s, with the server_uuid %s", e.addr, e.uuid)
}

// ownError is a probe's failure on the cluster's side, after the instance has answered.
type ownError struct{ error }

func (p *prober) connect(ctx context.Context, settings *state.Settings) (err error) {
	login := settings.Admin(p.addr)
	if login.LoginTimeout = liveness.Patience; login != p.login {
		p.disconnect()
	}
	if p.login = login; p.conn == nil {
		if p.conn, err = instance.Connect(ctx, login); err == nil {
			p.supervisor.config.Liveness.SawLogin(p.addr)
		}
	}
	return err
}

// probe brings seen up to date. After an error it is as it was.
func (p *prober) probe(ctx context.Context, settings *state.Settings, actions uint64, seen *sighting) error {
	if err := p.connect(ctx, settings); err != nil {
		return err
	}
	held := p.supervisor.state.Progress().Executed
	status, err := instance.ReadStatus(p.conn)
	if err != nil {
		return err
	}
	if p.answers(true); status.UUID != p.uuid {
		return &foreignError{p.addr, status.UUID.String()}
	}
	self, _ := settings.Topology.ByName(p.name)
	source, _ := settings.Source()
	isSource, next := source.Name == p.name, *seen
	// In a failover time counts, and nothing new can be learned.
	hurried := settings.Failover.Active() && settings.Failover.Step != types.StepChoose && !p.setupRead.IsZero() && actions == p.setupActions
	if !hurried && (time.Since(p.setupRead) > setupInterval || actions != p.setupActions) {
		if next.setup, err = instance.ReadSetup(p.conn, settings.Policy().DetectAfter); err != nil {
			return err
		}
		p.setupRead, p.setupActions, p.history.dataChecked = time.Now(), actions, false
	}
	if !hurried && (time.Since(p.audited) > auditInterval || p.syncerRefusal != "" && p.audited.Before(p.setupRead) || isSource && next.schedule == nil && p.audited.Before(p.setupRead)) {
		if err := p.tryLogin(ctx); err != nil {
			return err
		}
		p.audit(ctx, settings, isSource, &next)
	}
	if !isSource {
		next.schedule = nil
	}
	next.status, next.Observation = status, p.observe(status, next.setup, isSource)
	if next.Unmanaged && settings.Policy().AdminUser == "" {
		next.Unfit = "the cluster only watches it, as the syncer's account may not change it; name an admin account with `binraft failover policy --admin-user`"
	}
	if next.behind, next.knownLag = 0, true; !isSource {
		if err := p.history.compare(ctx, p, settings, self, &next); err != nil {
			return err
		}
		p.pace.measure(ctx, p.supervisor, held, &next)
	}
	*seen = next
	return nil
}

// tryLogin finds a changed password or a locked account, which the open session outlives and a failover would not.
func (p *prober) tryLogin(ctx context.Context) error {
	if p.audited.IsZero() {
		return nil // the session is new
	}
	conn, err := client.Connect(ctx, p.login)
	if err == nil {
		conn.Quit()
	} else if client.Answered(err) && !client.Retryable(err) {
		return err
	}
	return nil
}

// audit reads what a failover will need and could not get then: the source's scheduled events, or whether the syncer can follow a replica.
func (p *prober) audit(ctx context.Context, settings *state.Settings, isSource bool, seen *sighting) {
	p.audited, p.syncerRefusal = time.Now(), ""
	if id, err := readServerID(p.conn); err == nil {
		seen.serverID = id
	}
	if isSource {
		if schedule, err := failover.ReadSchedule(p.conn); err == nil && !seen.setup.Unmanaged {
			seen.schedule = &schedule
		}
		return
	}
	var report grants.Report
	if err := checkForSyncer(ctx, settings, p.addr, &report); client.Answered(err) {
		report.Note(err)
	}
	if !report.Empty() && !report.Retryable() {
		p.syncerRefusal = "the syncer could not follow it:" + strings.NewReplacer("\n- ", " ", "\n", " ").Replace(report.Err().Error())
	}
}

// checkForSyncer reports what the syncer would refuse in a server. It returns the error of the syncer's login there.
func checkForSyncer(ctx context.Context, settings *state.Settings, addr string, report *grants.Report) error {
	conn, err := client.Connect(ctx, settings.SyncerLogin(addr))
	if err != nil {
		return err
	}
	defer conn.Quit()
	if report.Check(conn, syncer.Needs()...); !report.LacksPrivileges() {
		_, err = syncer.CheckSettings(conn, settings)
		report.Note(err)
	}
	return nil
}

func readServerID(conn *client.Conn) (uint32, error) {
	text, err := conn.Value("@@GLOBAL.server_id")
	if err != nil {
		return 0, err
	}
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err
}

func (p *prober) observe(status instance.Status, setup instance.Setup, isSource bool) decide.Observation {
	var major, minor int
	_, _ = fmt.Sscanf(status.Version, "%d.%d", &major, &minor) // every MySQL version begins so
	seen := decide.Observation{
		Series: major*100 + minor, Boot: status.Boot, ReadOnly: status.Access.ReadOnly, Fenced: status.Access.SuperReadOnly, SemiSync: status.SemiSync.Enabled,
		Blocked: setup.Blocked, Prepared: setup.Prepared, Unmanaged: setup.Unmanaged, Unfit: cmp.Or(setup.Unfit, p.syncerRefusal),
		LastClone: setup.LastClone, NoClone: setup.NoClone, Cloning: setup.Cloning, HalfCloned: setup.HalfCloned,
	}
	if status.Offline { // on a replica, a fence that broke off has left that
		seen.Blocked, seen.Fenced = "it has offline_mode=ON", false
	}
	replication := &seen.Replication
	for _, channel := range status.Channels {
		replication.Receiving, replication.Applying = replication.Receiving || channel.Receiving, replication.Applying || channel.Applying
		replication.ReceiveError, replication.ApplyError = cmp.Or(replication.ReceiveError, channel.ReceiveError), cmp.Or(replication.ApplyError, channel.ApplyError)
		replication.Attached = len(status.Channels) == 1 && channel.User == p.supervisor.config.Group.Login(instance.User)
		if channel.Connected {
			p.connected = time.Time{}
		}
	}
	if isSource || p.connected.IsZero() || len(status.Channels) == 0 {
		p.connected = time.Now()
	} else {
		replication.Disconnected = time.Since(p.connected)
	}
	return seen
}
