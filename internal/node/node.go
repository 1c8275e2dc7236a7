// Package node wires one member together: its data directory, Raft, the
// syncer, the MySQL port and the REST API.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api"
	"binraft/binlogserver"
	"binraft/internal/channel/archive"
	"binraft/internal/channel/backlog"
	"binraft/internal/channel/failover"
	"binraft/internal/channel/history"
	"binraft/internal/channel/mend"
	"binraft/internal/channel/state"
	"binraft/internal/config"
	"binraft/internal/httpport"
	"binraft/internal/jobs/host"
	"binraft/internal/jobs/subscription"
	"binraft/internal/metrics"
	"binraft/raftnode"
	"binraft/storage"
	"binraft/syncer"
)

// member is a running node. It is every backend of the REST API.
type member struct {
	config        config.Config
	logger        *logrus.Entry
	log           *storage.Log
	mender        *mend.Mender
	state         *state.State
	history       history.History
	raft          *raftnode.Node
	syncer        *syncer.Syncer
	failover      *failover.Driver
	port          *mysqlPort
	subscriptions *subscription.Manager
	latencies     *metrics.Latencies
	jobs          *host.Manager
	portTLS       *tls.Config
	network       *network

	// editing keeps two requests that each change part of a setting from undoing each other.
	editing sync.Mutex
	// amending keeps one change of the registry in flight, as each names the revision before it.
	amending sync.Mutex
	// leading is the term in which this member leads and has applied all earlier entries, or 0.
	leading  atomic.Uint64
	caughtUp atomic.Bool
	farewell farewell
	// These are the leader's latest.
	archiveFailure   atomic.Pointer[error]
	retentionWarning atomic.Pointer[string]
	refusals         atomic.Pointer[[]string]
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
	disk = &patientFS{FS: disk, logger: m.logger}
	if err = m.openLog(ctx, disk); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.log.Close()) }()
	if m.state, err = loadState(m.log); err != nil {
		return err
	}
	m.history = history.History{State: m.state, Log: m.log, Archives: &archive.Opener{}, AwaitMend: m.mender.Await}

	if err = m.run(ctx); errors.Is(err, raftnode.ErrRemoved) {
		m.logger.Warn(raftnode.ErrRemoved)
		return nil
	} else if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// loadState starts from the local checkpoint, so that a restart does not read the log from its purge point.
func loadState(log *storage.Log) (*state.State, error) {
	loaded := state.New()
	if checkpoint := log.Checkpoint(); checkpoint.Index > 0 {
		return loaded, loaded.Restore(checkpoint.Index, checkpoint.Data)
	}
	if snapshot := log.Snapshot(); snapshot.Index > 0 {
		return loaded, loaded.Restore(snapshot.Index, snapshot.Data)
	}
	return loaded, nil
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
	if m.portTLS, err = m.mysqlTLS(); err != nil {
		return err
	}

	if err := m.startRaft(identity); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.raft.Stop()) }()
	m.network.raft.Store(m.raft)
	m.assemble()
	peerRoutes := m.raft.Handler(map[string]http.HandlerFunc{reportPath: m.serveReport, barrierPath: m.serveBarrier, holdsPath: m.serveHoldChange, host.PeerPath: m.jobs.ServePeer, failover.PeerPath: m.failover.ServePeer, trafficPath: m.serveTraffic, archiveProbePath: m.serveArchiveProbe})
	defer httpport.Serve(peerListener, m.network.refusePlainPeers(peerRoutes), m.network.peer)()
	// Clients must not see less than this member served before it stopped.
	if m.awaitApplied(ctx, m.log.HardState().Commit) != nil {
		return nil
	}
	if err := m.port.resume(); err != nil {
		return err
	}
	defer m.port.server.Stop()
	options := api.Options{
		Token: m.config.Token, ReadToken: m.config.ReadToken, Metrics: m.metricsHandler(), Logger: m.logger,
		Dialer: m.network.adminDialer, RequireTLS: m.config.Token != "" && !m.config.AllowPlainHTTP, Upgrading: m.network.upgrading,
		Node: m, Members: m, Syncer: m, Server: m.port, Users: m, Failover: m, Binlog: m, Recovery: m, Holds: m, Console: m, Subscriptions: m.subscriptions, Jobs: m.jobs,
	}
	closeMetrics, err := m.serveMetrics(options)
	if err != nil {
		return err
	}
	defer closeMetrics()
	defer httpport.Serve(adminListener, api.New(options), m.network.rest)()
	m.logger.WithFields(logrus.Fields{"admin": m.config.AdminURL, "peer": m.config.PeerURL, "mysql": m.port.addr()}).Info("serving")
	return m.work(ctx)
}

func (m *member) startRaft(identity raftnode.Identity) (err error) {
	applied, _ := m.state.Applied()
	m.raft, err = raftnode.Start(raftnode.Config{
		Log: m.log, Identity: identity, Machine: m.state, Applied: applied, PeerURL: m.config.PeerURL, AdminURL: m.config.AdminURL,
		HeartbeatInterval: m.config.HeartbeatInterval, ElectionTimeout: m.config.ElectionTimeout, Token: m.config.Token, Logger: m.logger,
		Compress: m.config.PeerCompression, Transport: m.network.peerDialer.Transport(peerDialTimeout),
	})
	return err
}

func (m *member) assemble() {
	lags := backlog.NewMeter(m.history)
	m.subscriptions = subscription.New(m, m.config.SubscriptionMemory, lags, m.logger)
	m.jobs = host.New(host.Config{
		Host: m, Raft: m.raft, Name: m.config.Name, Dir: m.config.JobDir, MemoryLimit: m.config.JobMemory, Backlog: lags, Patience: jobPatience(m.config), Logger: m.logger,
	})
	m.syncer = syncer.New(syncer.Config{Raft: m.raft, State: m.state, History: m.history, FileSize: m.config.BinlogFileSize, Logger: m.logger, ObserveAck: m.latencies.ObserveAck})
	m.failover = failover.New(failover.Config{Raft: m.raft, History: m.history, Syncer: m.syncer, MySQLAddr: m.servingAddr, Logger: m.logger})
	m.port = &mysqlPort{member: m, server: binlogserver.New(binlogserver.Config{
		History: m.history, Cluster: m, Jobs: m, Password: m.failover.LoginPassword, TLS: m.portTLS, Grace: m.config.ReaderGrace, MaxConnections: m.network.limits.mysql, Logger: m.logger,
	})}
}

// jobPatience outlasts an election, which is no reason to move a job.
func jobPatience(cfg config.Config) time.Duration {
	return max(2500*time.Millisecond, cfg.ElectionTimeout*5/2)
}

// work runs the member's loops until it is told to stop, or Raft stops by itself.
func (m *member) work(ctx context.Context) error {
	loopCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var loops sync.WaitGroup
	loops.Go(func() { m.raft.Lead(loopCtx, m.lead) })
	loops.Go(func() { m.keepHouse(loopCtx) })
	loops.Go(func() { m.adoptPurges(loopCtx) })
	loops.Go(func() { m.scrub(loopCtx) })
	loops.Go(func() { m.mendDamage(loopCtx) })
	loops.Go(func() { m.catchUp(loopCtx) })
	loops.Go(func() { m.jobs.Work(loopCtx) })
	loops.Go(func() { m.failover.Run(loopCtx) })
	select {
	case <-ctx.Done():
		if m.leading.Load() != 0 && len(m.raft.Status().Membership.Voters()) > 1 {
			if err := m.raft.TransferLeadership(loopCtx, ""); err != nil {
				m.logger.WithError(err).Warn("stopping without handing over")
			}
		}
	case <-m.raft.Done():
	}
	stop()
	loops.Wait()
	m.syncer.Wait()
	m.farewell.linger(ctx, m.raft.Err())
	return nil
}
