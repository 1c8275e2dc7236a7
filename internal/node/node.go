// Package node wires one member together: its data directory, Raft, the
// syncer, the MySQL port and the REST API.
package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api"
	"binraft/binlogserver"
	"binraft/internal/archive"
	"binraft/internal/config"
	"binraft/internal/failover"
	"binraft/internal/history"
	"binraft/internal/jobhost"
	"binraft/internal/metrics"
	"binraft/internal/state"
	"binraft/internal/subscription"
	"binraft/raftnode"
	"binraft/storage"
	"binraft/syncer"
)

const (
	maxHeaderBytes = 64 << 10
	requestTimeout = 30 * time.Second // for reading a request
	shutdownGrace  = 2 * time.Second
)

// member is a running node. It is every backend of the REST API.
type member struct {
	config        config.Config
	logger        *logrus.Entry
	log           *storage.Log
	state         *state.State
	history       history.History
	raft          *raftnode.Node
	syncer        *syncer.Syncer
	failover      *failover.Driver
	port          *mysqlPort
	subscriptions *subscription.Manager
	latencies     *metrics.Latencies
	jobs          *jobhost.Manager
	portTLS       *tls.Config
	adminTLS      *tls.Config // for calls on other members

	// editing keeps two requests that each change part of a setting from undoing each other.
	editing sync.Mutex
	// amending keeps one change of the ledger in flight, as each names the revision before it.
	amending sync.Mutex
	// leading is the term in which this member leads and has applied all earlier entries, or 0.
	leading  atomic.Uint64
	caughtUp atomic.Bool
	damage   atomic.Pointer[error]
	// These two are the leader's latest.
	archiveFailure   atomic.Pointer[error]
	retentionWarning atomic.Pointer[string]
}

// Run runs a member until ctx ends, it is removed, or it fails.
func Run(ctx context.Context, cfg config.Config, logger *logrus.Logger) error {
	return RunOn(ctx, cfg, logger, storage.OSFS())
}

// RunOn is Run on the given file system, through which fault tests fill the disk and lose unsynced writes.
func RunOn(ctx context.Context, cfg config.Config, logger *logrus.Logger, disk storage.FS) (err error) {
	m := &member{config: cfg, logger: logger.WithField("member", cfg.Name), latencies: metrics.NewLatencies()}
	if m.log, err = storage.Open(cfg.DataDir, storage.Options{FS: disk, SegmentSize: cfg.SegmentSize, ObserveSync: m.latencies.ObserveFsync}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.log.Close()) }()
	if m.state, err = loadState(m.log); err != nil {
		return err
	}
	m.history = history.History{State: m.state, Log: m.log, Archives: &archive.Opener{}}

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
	peerTLS, err1 := m.config.PeerClientTLS()
	adminTLS, err2 := m.config.AdminClientTLS()
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	m.adminTLS = adminTLS
	identity, err := m.identify(ctx, peerTLS)
	if err != nil {
		return err
	}
	peerListener, adminListener, err := m.listenAtURLs()
	if err != nil {
		return err
	}
	defer peerListener.Close()
	defer adminListener.Close()
	if m.portTLS, err = m.mysqlTLS(); err != nil {
		return err
	}

	if err := m.startRaft(identity, peerTLS); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, m.raft.Stop()) }()
	m.assemble()
	defer m.serveHTTP(peerListener, m.raft.Handler(map[string]http.HandlerFunc{reportPath: m.serveReport, barrierPath: m.serveBarrier, jobhost.PeerPath: m.jobs.ServePeer, trafficPath: m.serveTraffic}))()
	// Clients must not see less than this member served before it stopped.
	if m.awaitApplied(ctx, m.log.HardState().Commit) != nil {
		return nil
	}
	if err := m.port.resume(); err != nil {
		return err
	}
	defer m.port.server.Stop()
	options := api.Options{
		Token: m.config.Token, ReadToken: m.config.ReadToken, Metrics: m.metricsHandler(), Logger: m.logger, ClientTLS: adminTLS,
		Node: m, Members: m, Syncer: m, Server: m.port, Users: m, Failover: m, Binlog: m, Recovery: m, Holds: m, Console: m, Subscriptions: m.subscriptions, Jobs: m.jobs,
	}
	closeMetrics, err := m.serveMetrics(options)
	if err != nil {
		return err
	}
	defer closeMetrics()
	defer m.serveHTTP(adminListener, api.New(options))()
	m.logger.WithFields(logrus.Fields{"admin": m.config.AdminURL, "peer": m.config.PeerURL, "mysql": m.port.addr()}).Info("serving")
	return m.work(ctx)
}

func (m *member) startRaft(identity raftnode.Identity, peerTLS *tls.Config) (err error) {
	applied, _ := m.state.Applied()
	m.raft, err = raftnode.Start(raftnode.Config{
		Log: m.log, Identity: identity, Machine: m.state, Applied: applied, PeerURL: m.config.PeerURL, AdminURL: m.config.AdminURL,
		HeartbeatInterval: m.config.HeartbeatInterval, ElectionTimeout: m.config.ElectionTimeout, Token: m.config.Token, TLS: peerTLS, Logger: m.logger,
		Compress: m.config.PeerCompression,
	})
	return err
}

func (m *member) assemble() {
	m.subscriptions = subscription.New(m, m.logger)
	m.jobs = jobhost.New(jobhost.Config{
		Host: m, Raft: m.raft, Name: m.config.Name, Dir: m.config.JobDir, MemoryLimit: m.config.JobMemory, Patience: jobPatience(m.config), Logger: m.logger,
	})
	m.syncer = syncer.New(syncer.Config{Raft: m.raft, State: m.state, FileSize: m.config.BinlogFileSize, Logger: m.logger, ObserveAck: m.latencies.ObserveAck})
	m.failover = failover.New(failover.Config{Raft: m.raft, State: m.state, Syncer: m.syncer, MySQLAddr: m.servingAddr, Logger: m.logger})
	m.port = &mysqlPort{member: m, server: binlogserver.New(binlogserver.Config{
		History: m.history, Cluster: m, Jobs: m, TLS: m.portTLS, Grace: m.config.ReaderGrace, MaxConnections: m.config.MaxConnections, Logger: m.logger,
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
	loops.Go(func() { m.catchUp(loopCtx) })
	loops.Go(func() { m.jobs.Work(loopCtx) })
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
	return nil
}

func (m *member) listenAtURLs() (peers, rest net.Listener, err error) {
	if peers, err = listen(m.config.ListenPeer, "--peer-url or --listen-peer", m.config.PeerServerTLS); err != nil {
		return nil, nil, err
	}
	// The variable may have been exported for the other commands, to name another member.
	if rest, err = listen(m.config.ListenAdmin, "--admin-url or --listen-admin, or unset BINRAFT_ADMIN_URL", m.config.AdminServerTLS); err != nil {
		return nil, nil, errors.Join(err, peers.Close())
	}
	return peers, rest, nil
}

func listen(addr, flags string, tlsConfig func() (*tls.Config, error)) (net.Listener, error) {
	config, err := tlsConfig()
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("%w; free that address, or change %s", err, flags)
	}
	if config != nil {
		listener = tls.NewListener(listener, config)
	}
	return listener, nil
}

// serveHTTP returns the function that stops the server.
func (m *member) serveHTTP(listener net.Listener, handler http.Handler) func() {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: requestTimeout, IdleTimeout: 2 * requestTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: log.New(io.Discard, "", 0),
	}
	go func() { _ = server.Serve(listener) }()
	return func() {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			_ = server.Close()
		}
	}
}
