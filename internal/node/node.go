// Package node is one member as a process: its listeners with their TLS and limits, its place
// in the membership, and the wiring of its channel to the peer, REST, metrics and MySQL ports.
package node

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/sirupsen/logrus"

	"binraft/api"
	apiclient "binraft/api/client"
	"binraft/internal/channel"
	"binraft/internal/channel/group"
	"binraft/internal/config"
	"binraft/internal/httpport"
	"binraft/internal/metrics"
	"binraft/raftnode"
	"binraft/storage"
)

// member is a running node.
type member struct {
	config    config.Config
	logger    *logrus.Entry
	network   *network
	latencies *metrics.Latencies
	channel   *channel.Channel
}

// Run runs a member until ctx ends, it is removed, or it fails.
func Run(ctx context.Context, cfg config.Config, logger *logrus.Logger) error {
	return RunOn(ctx, cfg, logger, storage.OSFS())
}

// RunOn is Run on the given file system, through which fault tests fill the disk and lose unsynced writes.
func RunOn(ctx context.Context, cfg config.Config, logger *logrus.Logger, disk storage.FS) (err error) {
	m := &member{config: cfg, logger: logger.WithField("member", cfg.Name), latencies: metrics.NewLatencies()}
	if m.network, err = newNetwork(cfg, m.logger); err != nil {
		return err
	}
	m.channel, err = channel.Open(ctx, channel.Config{
		Config: cfg, Disk: &waitingFS{FS: disk, logger: m.logger}, Latencies: m.latencies, Logger: m.logger,
		PeerTransport: func() *http.Transport { return m.network.peerDialer.Transport(peerDialTimeout) },
		REST:          func(url string) *apiclient.Client { return apiclient.New(url, cfg.Token, &m.network.adminDialer) },
	})
	if err != nil {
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
	portTLS, err := m.mysqlTLS()
	if err != nil {
		return err
	}

	c := m.channel
	port, console := &mysqlPort{config: m.config, channel: c, logger: m.logger}, &console{members: members{c}}
	if err := c.Start(identity, channel.Port{TLS: portTLS, MaxConnections: m.network.limits.mysql, Addr: port.addr}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Raft.Stop()) }()
	m.network.raft.Store(c.Raft)
	routes := c.PeerRoutes()
	routes[trafficPath] = group.Answer(console.traffic)
	defer httpport.Serve(peerListener, m.network.refusePlainPeers(c.Raft.Handler(routes)), m.network.peer)()
	// Clients must not see less than this member served before it stopped.
	if c.Group.AwaitApplied(ctx, c.Log.HardState().Commit) != nil {
		return nil
	}
	if err := port.resume(); err != nil {
		return err
	}
	defer c.Server.Stop()

	routerPorts := m.newRouterPorts()
	defer routerPorts.stop()
	if err := routerPorts.resume(); err != nil {
		return err
	}

	options := m.restOptions(port, routerPorts, console)
	if m.config.MetricsAddr != "" {
		listener, err := listen(m.config.MetricsAddr, "--metrics-addr")
		if err != nil {
			return err
		}
		defer httpport.Serve(listener, api.NewMetricsPort(options), m.network.metrics)()
	}
	defer httpport.Serve(adminListener, api.New(options), m.network.rest)()
	m.logger.WithFields(logrus.Fields{"admin": m.config.AdminURL, "peer": m.config.PeerURL, "mysql": port.addr()}).Info("serving")
	c.Run(ctx)
	console.announceRemoval(ctx)
	return nil
}

// newRouterPorts returns ports that take their descriptors from the MySQL port's, and only while they are open.
func (m *member) newRouterPorts() *routerPorts {
	c, limits := m.channel, m.network.limits
	share := func(open bool) {
		if open {
			c.Server.SetMaxConnections(limits.mysqlBesideRouter())
		} else {
			c.Server.SetMaxConnections(limits.mysql)
		}
	}
	limit := func() int { return limits.relayed(c.Server.Connections()) }
	return &routerPorts{relays: c.Router, config: m.config, log: c.Log, share: share, limit: limit, logger: m.logger}
}

func (m *member) restOptions(port *mysqlPort, routerPorts *routerPorts, console *console) api.Options {
	c := m.channel
	// Every member has the Raft ID before it has a leader.
	cluster := cmp.Or(m.config.ClusterName, strconv.FormatUint(c.Raft.Status().Membership.ClusterID, 16))
	scrape := func() metrics.Snapshot { return c.Metrics(port.Ready() == nil, routerPorts.Router) }
	node := struct {
		*group.Group
		*mysqlPort
	}{c.Group, port}
	return api.Options{
		Token: m.config.Token, ReadToken: m.config.ReadToken, Metrics: metrics.Handler(cluster, m.config.Name, m.latencies, scrape), Logger: m.logger,
		Dialer: m.network.adminDialer, RequireTLS: m.config.Token != "" && !m.config.AllowPlainHTTP, Upgrading: m.network.upgrading,
		Node: node, Members: members{c}, Server: port, Console: console, Syncer: c.Source, Users: c.Users, Failover: c.Failover,
		Binlog: c.Retention, Recovery: c.Exporter, Holds: c.Holds, Subscriptions: c.Subscriptions, Jobs: c.Jobs,
		Instances: c.Supervisor, Policy: c.Supervisor, Events: c.Supervisor, ErrantFiles: c.Errant, Router: routerPorts,
	}
}
