// Package channel is one source's log and all that follows it: the Raft group and its storage, the syncer,
// retention, the archive, instances and failover, the write port, holds, jobs and subscriptions. It builds these parts, which are in its
// sub-packages, and runs their loops. The member gives it a data directory, and serves it on the member's ports.
package channel

import (
	"context"
	"errors"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	apiclient "binraft/api/client"
	"binraft/binlogserver"
	"binraft/internal/channel/archive"
	"binraft/internal/channel/backlog"
	"binraft/internal/channel/checkpoint"
	"binraft/internal/channel/errant"
	"binraft/internal/channel/failover"
	"binraft/internal/channel/group"
	"binraft/internal/channel/health"
	"binraft/internal/channel/history"
	"binraft/internal/channel/holds"
	"binraft/internal/channel/hook"
	"binraft/internal/channel/liveness"
	"binraft/internal/channel/repair"
	"binraft/internal/channel/retention"
	"binraft/internal/channel/router"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor"
	"binraft/internal/clock"
	"binraft/internal/config"
	"binraft/internal/jobs/host"
	"binraft/internal/jobs/subscription"
	"binraft/internal/metrics"
	"binraft/raftnode"
	"binraft/storage"
	"binraft/syncer"
)

// These pace the loops of an idle channel that is one of many.
const idleSourceInterval, idleMembersInterval = 2 * time.Second, 8 * time.Second

// Shared is what all channels of a member have in common.
type Shared struct {
	config.Config
	Disk   storage.FS
	Client *raftnode.Client
	Links  *raftnode.Links
	Budget *raftnode.Budget
	// REST returns a client of another member's admin URL.
	REST               func(adminURL string) *apiclient.Client
	SubscriptionBudget subscription.Memory
	ScrubTurns         *semaphore.Weighted
	Audit              binlogserver.Audit
	Fleet              Fleet
	// MySQLAddr is what clients dial, or "" while the port is closed. MySQLLimit is how many it takes.
	MySQLAddr  func() string
	MySQLLimit int
}

// Fleet is what a channel needs to know of the others.
type Fleet interface {
	Accounts
	HasChannel(name string) bool
	// ServeOn serves a client of the MySQL port from a channel, wherever that lives.
	ServeOn(channel string, conn *binlogserver.Conn, arrival binlogserver.Arrival)
	// OverQuota tells whether a channel has used up its share of this member's disk.
	OverQuota(channel string) bool
}

// Config is one channel's settings. The directories in Shared are the channel's own.
type Config struct {
	Shared
	// Channel is its name. ID is "" for the default channel.
	Channel, ID string
	// WantedArchive is --archive as it applies to this channel.
	WantedArchive func() string
	Logger        *logrus.Entry
}

// Channel is one member's share of a channel. Each part serves its own REST calls.
type Channel struct {
	config   Config
	repairer *repair.Repairer
	history.History
	Latencies *metrics.Latencies

	// These are nil until Start.
	Raft     *raftnode.Node
	Group    *group.Group
	Health   *health.Monitor
	Server   *binlogserver.Server
	Sessions Sessions
	// private serves the processes of jobs and subscriptions, which are no readers that an operator looks after.
	private       *binlogserver.Server
	Source        Source
	Users         *Users
	Failover      *failover.Driver
	Supervisor    *supervisor.Supervisor
	Router        *router.Router
	Errant        *errant.Store
	Retention     *retention.Manager
	Exporter      history.Exporter
	Holds         *holds.Manager
	Jobs          *host.Manager
	Subscriptions *subscription.Manager
	archiver      *archive.Archiver
	liveness      *liveness.Monitor
	hook          *hook.Runner
}

// Open reads the data directory, after repairing from the other members what would keep it from opening.
// The caller closes Log. It can use that to find the member's identity, which Start needs.
func Open(ctx context.Context, cfg Config) (*Channel, error) {
	cfg.Client = cfg.Client.For(cfg.ID)
	latencies := metrics.NewLatencies()
	// The default channel has the cluster's catalog, so it keeps its room on the disk ahead of need.
	options := storage.Options{FS: cfg.Disk, SegmentSize: cfg.SegmentSize, Grows: cfg.ID != "", ObserveSync: latencies.ObserveFsync}
	log, repairer, err := repair.Open(ctx, cfg.DataDir, options, cfg.Client, cfg.Logger)
	if err != nil {
		return nil, err
	}
	loaded, err := checkpoint.Load(log)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return &Channel{config: cfg, repairer: repairer, Latencies: latencies,
		History: history.History{State: loaded, Log: log, Archives: &archive.Opener{}, AwaitRepair: repairer.Await}}, nil
}

// Start joins the Raft group and builds the parts. first has this member of a new channel campaign at once.
// The caller serves PeerRoutes, calls Run, and at last Stop.
func (c *Channel) Start(identity raftnode.Identity, first bool) (err error) {
	cfg := c.config
	var idleSource, idleMembers time.Duration
	if cfg.ID == "" {
		cfg.Links = nil // a member of an older version has none
	} else {
		// Each has a period of its own for its members, or all would need a connection at the same moment.
		idleSource, idleMembers = idleSourceInterval, idleMembersInterval+rand.N(idleMembersInterval).Truncate(time.Second/2)
	}
	applied, _ := c.State.Applied()
	c.Raft, err = raftnode.Start(raftnode.Config{
		Log: c.Log, Identity: identity, Machine: c.State, Applied: applied, PeerURL: cfg.PeerURL, AdminURL: cfg.AdminURL,
		HeartbeatInterval: cfg.HeartbeatInterval, ElectionTimeout: cfg.ElectionTimeout, Logger: cfg.Logger, Compress: cfg.PeerCompression,
		Client: cfg.Client, Links: cfg.Links, Budget: cfg.Budget, Urgent: func() bool { return c.State.Settings().Syncer.SemiSync }, First: first,
	})
	if err != nil {
		return err
	}
	c.Group = &group.Group{Raft: c.Raft, State: c.State, Self: cfg.Name, ElectionTimeout: cfg.ElectionTimeout, Channel: cfg.Channel, ChannelID: cfg.ID}
	c.Health = &health.Monitor{Group: c.Group, Log: c.Log, Repairer: c.repairer, Addr: cfg.MySQLAddr, IdleInterval: idleMembers,
		OverQuota: func() bool { return cfg.Fleet.OverQuota(cfg.Channel) }}
	c.Users = &Users{group: c.Group, accounts: cfg.Fleet}
	c.Exporter = history.Exporter{History: c.History, AwaitCommitted: c.Group.Sync}
	c.Holds = &holds.Manager{Group: c.Group, History: c.History, REST: cfg.REST}
	c.archiver = &archive.Archiver{Group: c.Group, Archives: c.Archives, Files: c.History, Logger: cfg.Logger}

	ingest := syncer.New(syncer.Config{Raft: c.Raft, State: c.State, History: c.History, FileSize: cfg.BinlogFileSize, Logger: cfg.Logger,
		ObserveAck: c.Latencies.ObserveAck, IdleInterval: idleSource, MayBackdate: func() bool { return c.Group.Reached(raftnode.Version5) }})
	c.Retention = &retention.Manager{History: c.History, Group: c.Group, Members: c.Health, ArchiveStatus: c.archiver.Status, PauseIngest: ingest.Pause, Logger: cfg.Logger}
	lags := backlog.NewMeter(c.History)
	c.buildFailover(ingest, lags)
	c.Source = Source{syncer: ingest, group: c.Group, retention: c.Retention, health: c.Health, router: c.Router}

	jobs := &jobServices{c.Group, c.Holds, c.Exporter, c}
	c.Subscriptions = subscription.New(jobs, cfg.SubscriptionBudget, lags, cfg.Logger)
	patience := max(2500*time.Millisecond, cfg.ElectionTimeout*5/2) // an election is no reason to move a job
	c.Jobs = host.New(host.Config{Host: jobs, Raft: c.Raft, Name: cfg.Name, Dir: cfg.JobDir, Channel: cfg.Channel, HasChannel: cfg.Fleet.HasChannel,
		MemoryLimit: cfg.JobMemory, Backlog: lags, Patience: patience, Logger: cfg.Logger})

	server := binlogserver.Config{History: c.History, Cluster: c.Group, Jobs: jobs, Channel: cfg.Channel, Audit: cfg.Audit,
		Grace: cfg.ReaderGrace, MaxConnections: cfg.MySQLLimit, Logger: cfg.Logger}
	c.private = binlogserver.New(server)
	server.Password = c.Failover.LoginPassword
	c.Server = binlogserver.New(server)
	c.Health.Server, c.Sessions = c.Server, Sessions{c.Group, c.Server}
	return nil
}

// Stop ends the clients' connections, and leaves the Raft group. It returns the failure that had ended that, if any.
func (c *Channel) Stop() error {
	c.Server.Stop()
	c.private.Stop()
	return c.Raft.Stop()
}

// Serve serves a client of the MySQL port until it leaves.
func (c *Channel) Serve(conn *binlogserver.Conn, arrival binlogserver.Arrival) {
	if arrival.Private != nil {
		c.private.Serve(conn, arrival)
	} else {
		c.Server.Serve(conn, arrival)
	}
}

// buildFailover builds the parts that look after the instances, replace the source, and lead clients to it.
func (c *Channel) buildFailover(ingest *syncer.Syncer, lags *backlog.Meter) {
	cfg := c.config
	c.liveness = liveness.New(c.Group)
	c.hook = hook.New(hook.Config{Group: c.Group, Program: cfg.Hook, Timeout: cfg.HookTimeout, Logger: cfg.Logger})
	c.Errant = errant.New(errant.Config{Group: c.Group, DataDir: cfg.DataDir, Logger: cfg.Logger})
	c.Supervisor = supervisor.New(supervisor.Config{
		Group: c.Group, History: c.History, Syncer: ingest, Liveness: c.liveness, Health: c.Health, Errant: c.Errant, Backlog: lags, Logger: cfg.Logger,
		RefuseOwnPort: func(ctx context.Context, addr string) error { return c.Router.RefuseOwnPort(ctx, addr) },
	})
	c.Router = router.New(router.Config{Group: c.Group, Route: c.Supervisor.Route, Wait: cfg.RouterWait, Logger: cfg.Logger})
	c.Failover = failover.New(failover.Config{
		Group: c.Group, History: c.History, Syncer: ingest, MySQLAddr: c.Health.ServingAddr, Logger: cfg.Logger,
		Candidates: c.Supervisor.Candidates, AwaitPortsClosed: c.Router.AwaitClosed, RefuseOwnPort: c.Router.RefuseOwnPort, AwaitHook: c.hook.AwaitStarted,
	})
}

// PeerRoutes are what the channel answers on the peer port, beside Raft's own routes.
func (c *Channel) PeerRoutes() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		group.SyncPath: c.Group.ServeSync, health.PeerPath: group.Answer(c.Health.Own), holds.PeerPath: c.Holds.ServePeer,
		archive.ProbePath: c.archiver.ServeProbe, failover.PeerPath: c.Failover.ServePeer, host.PeerPath: c.Jobs.ServePeer,
		liveness.PeerPath: c.liveness.ServePeer, router.PeerPath: c.Router.ServePeer, errant.PeerPath: c.Errant.ServePeer,
		sessionsPath: c.Sessions.servePeer,
	}
}

// Run runs the parts' loops until Raft stops by itself, or ctx ends. A leader then hands over first.
func (c *Channel) Run(ctx context.Context) {
	peers := repair.Peers{Client: c.config.Client, Self: c.config.Name, Membership: func() raftnode.Membership { return c.Raft.Status().Membership }}
	loopCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	loops.Go(func() { c.Raft.Lead(loopCtx, c.lead) })
	loops.Go(func() {
		checkpoint.Run(loopCtx, c.State, c.Log, func() uint64 { return c.Raft.Status().Applied }, c.config.Logger)
	})
	loops.Go(func() { c.Retention.AdoptPurges(loopCtx) })
	loops.Go(func() { c.repairer.Scrub(loopCtx, c.config.ScrubTurns) })
	loops.Go(func() { c.repairer.Run(loopCtx, peers) })
	loops.Go(func() { c.Group.CatchUp(loopCtx, c.config.HeartbeatInterval/4) })
	loops.Go(func() { c.Jobs.Work(loopCtx) })
	loops.Go(func() { c.Failover.Run(loopCtx) })
	loops.Go(func() { c.liveness.Run(loopCtx) })
	loops.Go(func() { c.Router.Run(loopCtx) })
	loops.Go(func() { c.Errant.Run(loopCtx) })
	select {
	case <-ctx.Done():
		if c.Group.Leads() && len(c.Raft.Status().Membership.Voters()) > 1 {
			if err := c.Raft.TransferLeadership(loopCtx, ""); err != nil {
				c.config.Logger.WithError(err).Warn("stopping without handing over")
			}
		}
	case <-c.Raft.Done():
	}
	stop()
	loops.Wait()
	c.Source.syncer.Wait()
}

// lead does the leader's duties for one term.
func (c *Channel) lead(ctx context.Context, term uint64) {
	for command := c.nextSetup(); command != nil; command = c.nextSetup() {
		if _, err := command.Commit(ctx, c.Raft, term); err != nil && clock.Sleep(ctx, c.config.HeartbeatInterval) != nil {
			return
		}
	}
	c.Group.Lead(ctx, term, c.Source.syncer.Lead, c.Failover.Lead, c.Retention.Lead, c.archiver.Lead,
		c.Supervisor.Lead, c.liveness.Lead, c.Router.Lead, c.hook.Lead,
		func(ctx context.Context, _ uint64) { c.Subscriptions.Lead(ctx) },
		func(ctx context.Context, _ uint64) { c.Jobs.Lead(ctx) })
}

// nextSetup returns the next command that must come before a leader's duties, or nil.
func (c *Channel) nextSetup() *state.Command {
	settings := c.State.Settings()
	if settings.Identity.ServerID == 0 {
		// The upper half of the 31-bit ids, which operators rarely use.
		identity := state.Identity{ServerID: 1<<30 + rand.Uint32N(1<<30), UUID: uuid.New()}
		return &state.Command{Init: &state.Init{Identity: identity, Retention: state.Retention{Size: c.config.RetainSize, Age: c.config.RetainAge}}}
	}
	wanted := c.config.WantedArchive()
	if wanted == "" {
		return nil // the archive stays, so that no leader purges what the others would have archived
	} else if wanted == config.ArchiveOff {
		wanted = ""
	}
	if wanted == settings.Archive.URL {
		return nil
	}
	return &state.Command{SetArchive: &state.Archive{URL: wanted}}
}
