// Package node is one member as a process: its listeners with their TLS and limits, its place
// in the membership, and the wiring of its channels to the peer, REST, metrics, MySQL and Canal ports.
package node

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"binraft/api"
	apiclient "binraft/api/client"
	"binraft/binlogserver"
	"binraft/internal/access"
	"binraft/internal/audit"
	"binraft/internal/canal"
	"binraft/internal/channel"
	"binraft/internal/channel/group"
	"binraft/internal/config"
	"binraft/internal/fleet"
	"binraft/internal/httpport"
	"binraft/internal/jobs/subscription"
	"binraft/internal/metrics"
	"binraft/raftnode"
	"binraft/storage"
)

// member is a running node.
type member struct {
	config  config.Config
	logger  *logrus.Entry
	network *network
	trail   *audit.Trail
	fleet   *fleet.Fleet
	// channel is the default one, which has the cluster's membership.
	channel *channel.Channel
	console *console
	port    *mysqlPort
	routers *routerShare
}

// Run runs a member until ctx ends, it is removed, or it fails.
func Run(ctx context.Context, cfg config.Config, logger *logrus.Logger) error {
	return RunOn(ctx, cfg, logger, storage.OSFS())
}

// RunOn is Run on the given file system, through which fault tests fill the disk and lose unsynced writes.
func RunOn(ctx context.Context, cfg config.Config, logger *logrus.Logger, disk storage.FS) (err error) {
	m := &member{config: cfg, logger: logger.WithField("member", cfg.Name)}
	m.trail = audit.Open(cfg.DataDir, cfg.Name, m.logger)
	if m.network, err = newNetwork(cfg, m.trail, m.logger); err != nil {
		return err
	}
	// The links carry the leaders' hand-overs, after ctx has ended.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	transport := m.network.peerDialer().Transport(peerDialTimeout)
	// Many channels ask a peer at the same moment, and a handshake costs more than all else that an idle one does.
	transport.MaxIdleConnsPerHost, transport.IdleConnTimeout = m.network.limits.peer/16, peerIdleTimeout
	client := raftnode.NewClient(m.network.root.Token, transport)
	defer client.Close()
	m.port = &mysqlPort{config: cfg, logger: m.logger}
	m.fleet = fleet.New(life, fleet.Config{
		Wire: m.wire, MostRelayed: m.network.limits.peer / 2, MostChannels: m.network.limits.channels, Logger: m.logger,
		Shared: channel.Shared{
			Config: cfg, Disk: &waitingFS{FS: disk, logger: m.logger}, Client: client, Budget: raftnode.NewBudget(cfg.LogMemory, cfg.BacklogRate),
			REST: func(url string) *apiclient.Client {
				return apiclient.New(url, m.network.root.Token(), new(m.network.adminDialer()))
			},
			SubscriptionBudget: subscription.NewMemory(cfg.SubscriptionMemory), ScrubTurns: semaphore.NewWeighted(1), Audit: m.trail,
			MySQLAddr: m.port.addr, MySQLLimit: m.network.limits.mysql,
		},
	})
	if m.channel, err = m.fleet.OpenHome(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.channel.Log.Close()) }()
	if err = m.run(ctx); errors.Is(err, raftnode.ErrRemoved) {
		m.logger.Warn(raftnode.ErrRemoved)
		return nil
	} else if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (m *member) run(ctx context.Context) (err error) {
	identity, err := m.identify(ctx)
	if err != nil {
		return err
	}
	peerListener, adminListener, err := m.network.listenAtURLs()
	if err != nil {
		return err
	}
	defer peerListener.Close()
	defer adminListener.Close()
	c := m.channel
	if err := m.network.secureMySQL(c.Log); err != nil {
		return err
	}
	m.port.home, m.port.port = c, binlogserver.NewPort(binlogserver.PortConfig{
		TLS: m.network.mysqlTLS(), Greeting: m.fleet.Logins.Greeting, Serve: m.fleet.Logins.Serve, MaxConnections: m.network.limits.mysql, Logger: m.logger,
	})
	m.routers = &routerShare{limits: m.network.limits, mysql: m.port.port}
	defer background(context.WithoutCancel(ctx), m.trail.Run)()

	if err := c.Start(identity, false); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	tokens, trails := &access.Tokens{Root: m.network.root, ReadToken: m.config.ReadToken, Home: c.Group}, audit.Cluster{Trail: m.trail, Home: c.Group}
	m.network.raft.Store(c.Raft)
	m.network.tokens.Store(tokens)
	home := m.fleet.Start(c, map[string]http.HandlerFunc{access.RootPath: group.Answer(m.network.root.Describe), audit.PeerPath: trails.ServePeer})
	defer httpport.Serve(peerListener, m.network.guardPeers(m.fleet), m.network.peer)()
	defer background(ctx, m.network.reload)()
	// Clients must not see less than this member served before it stopped.
	if c.Group.AwaitApplied(ctx, c.Log.HardState().Commit) != nil {
		return nil
	}
	if err := m.port.resume(); err != nil {
		return err
	}
	defer m.port.port.Stop()
	defer home.Close()
	if err := home.Open(); err != nil {
		return err
	}

	options := m.restOptions(home.Backends, tokens, trails)
	if m.config.MetricsAddr != "" {
		listener, err := listen(m.config.MetricsAddr, "--metrics-addr")
		if err != nil {
			return err
		}
		defer httpport.Serve(listener, api.NewMetricsPort(options), m.network.metrics)()
	}
	if m.config.CanalAddr != "" {
		listener, err := listen(m.config.CanalAddr, "--canal-addr")
		if err != nil {
			return err
		}
		defer canal.Serve(ctx, listener, canal.Config{Access: tokens, Audit: m.trail, Call: m.fleet.CallCanal, MaxConnections: m.network.limits.canal, Logger: m.logger})()
	}
	defer httpport.Serve(adminListener, api.New(options), m.network.rest)()
	m.logger.WithFields(logrus.Fields{"admin": m.config.AdminURL, "peer": m.config.PeerURL, "mysql": m.port.addr()}).Info("serving")
	defer background(ctx, m.fleet.Run)()
	c.Run(ctx)
	m.console.announceRemoval(ctx)
	return nil
}

// background runs a loop until ctx ends or the function that it returns is called, which waits for its end.
func background(ctx context.Context, loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	return func() {
		cancel()
		running.Wait()
	}
}

// wire connects a channel to the member's ports.
func (m *member) wire(c *channel.Channel) fleet.Wiring {
	cfg, members, port := m.config, members{channel: c, channels: m.fleet.Channels}, channelPort{m.port, c}
	logger := m.logger
	if c != m.channel {
		cfg.WriteAddr, cfg.ReadAddr, logger = "", "", logger.WithField("channel", c.Group.Channel)
	}
	share, limit := m.routers.join(c.Router)
	routerPorts := &routerPorts{relays: c.Router, config: cfg, log: c.Log, share: share, limit: limit, logger: logger}
	console := &console{members: members}
	if c == m.channel {
		m.console = console
	}
	node := struct {
		*group.Group
		channelPort
	}{c.Group, port}
	return fleet.Wiring{
		PeerRoutes: map[string]http.HandlerFunc{trafficPath: group.Answer(console.traffic)},
		Scrape:     func() metrics.Snapshot { return c.Metrics(port.Ready() == nil, routerPorts.Router) },
		Open:       routerPorts.resume, Close: routerPorts.stop, HasPorts: routerPorts.isOpen,
		Backends: &api.Backends{
			Node: node, Members: members, Server: port, Console: console, Syncer: c.Source, Users: c.Users, Sessions: c.Sessions, Failover: c.Failover,
			Binlog: c.Retention, Recovery: c.Exporter, Holds: c.Holds, Subscriptions: c.Subscriptions, Jobs: c.Jobs,
			Instances: c.Supervisor, Policy: c.Supervisor, Events: c.Supervisor, ErrantFiles: c.Errant, Router: routerPorts, Stopped: c.Raft.Done(),
		},
	}
}

func (m *member) restOptions(home *api.Backends, tokens *access.Tokens, trails audit.Cluster) api.Options {
	// Every member has the Raft ID before it has a leader.
	cluster := cmp.Or(m.config.ClusterName, strconv.FormatUint(m.channel.Raft.Status().Membership.ClusterID, 16))
	return api.Options{
		Access: tokens, Metrics: metrics.Handler(cluster, m.config.Name, m.fleet.Scraped), Logger: m.logger,
		Dialer: m.network.adminDialer(), RequireTLS: m.config.Token != "" && !m.config.AllowPlainHTTP, Upgrading: m.network.upgrading,
		Backends: home, Channels: m.fleet.Channels, Tokens: tokens, Audit: trails,
	}
}
