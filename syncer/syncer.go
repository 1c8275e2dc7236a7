// Package syncer follows the source as a replica does, proposes its events,
// and acknowledges them once a quorum has them on disk. Each connection to the
// source is a run, which starts by checking that the source continues the log.
package syncer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

const (
	heartbeat     = time.Second
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = 3 * time.Second
)

// Proposer is the Raft group, as its leader sees it.
type Proposer interface {
	state.Committer
	// Propose appends a batch in the given term, and returns its last index before it commits.
	Propose(ctx context.Context, term uint64, entries []*raftpb.Entry) (uint64, error)
}

// Config is what a Syncer needs.
type Config struct {
	Raft  Proposer
	State *state.State
	// History is the cluster's own copy, to compare a source with.
	History history.History
	// FileSize is the size from which a binlog file ends after the transaction.
	FileSize int64
	Logger   *logrus.Entry
	// MayBackdate, if set, tells whether all members know OpenFile.Opened. Until then, a file's header is the only record of when it opened.
	MayBackdate func() bool
	// IdleInterval, if set, is how often the source is asked while it sends nothing, unless failover is automatic.
	IdleInterval time.Duration
	// ObserveAck, if set, is told how long after its proposal each batch could be acknowledged.
	ObserveAck func(time.Duration)
}

// Syncer is one member's syncer. It works only while the member leads.
type Syncer struct {
	config Config
	// pause holds the reason, while ingest has to wait.
	pause     atomic.Pointer[string]
	lingering sync.WaitGroup
	// proposing is held around each batch, so that none of an ended run follows the start of the next.
	proposing sync.Mutex

	mu      sync.Mutex
	live    Live
	changed chan struct{}
}

// Live is what only the leader knows of the source.
type Live struct {
	// Generation is that of the settings which the rest describes.
	Generation uint64
	Connected  bool
	TLS        string // in use on the dump's connection
	// Sampled tells that the source has been asked whether it is lossless, or has no connection to spare for that.
	Sampled  bool
	Lossless bool
	Asked    time.Time // when the sample that Lossless is from began
	Reason   string    // why Lossless is false
	Lag      *float64  // in seconds; nil when unknown
	Warnings []string
	// Stall says why commits that the cluster holds still wait, if they have for long.
	Stall string
	Err   error // why the last run ended, until the next one streams
}

// New returns an idle syncer.
func New(config Config) *Syncer { return &Syncer{config: config, changed: make(chan struct{})} }

// Live returns the present state, and a channel that closes when it changes.
func (s *Syncer) Live() (Live, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live, s.changed
}

func (s *Syncer) update(change func(*Live)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.live)
	close(s.changed)
	s.changed = make(chan struct{})
}

// Pause holds ingest back for the given reason, or lets it go on if there is none.
func (s *Syncer) Pause(reason string) {
	if reason == "" {
		s.pause.Store(nil)
	} else if s.pause.Swap(&reason) == nil {
		s.config.Logger.Warn(reason)
	}
}

// Paused tells whether Pause holds ingest back.
func (s *Syncer) Paused() bool { return s.pause.Load() != nil }

// Wait returns when the connections of ended runs have closed.
func (s *Syncer) Wait() { s.lingering.Wait() }

// Lead follows the source that the settings name, until the term ends with ctx.
func (s *Syncer) Lead(ctx context.Context, term uint64) {
	defer s.update(func(live *Live) { *live = Live{} })
	for ctx.Err() == nil {
		settings := s.config.State.Settings()
		s.update(func(live *Live) { *live = Live{Generation: settings.Generation} })
		current, cancel := context.WithCancel(ctx)
		var following sync.WaitGroup
		if settings.Syncer.Running {
			following.Go(func() { s.follow(current, term, settings) })
		}
		s.config.State.AwaitSettings(ctx, func(now *state.Settings) bool { return now.Generation != settings.Generation })
		cancel()
		following.Wait()
	}
}

// follow starts one run after another for one generation of the settings.
func (s *Syncer) follow(ctx context.Context, term uint64, settings *state.Settings) {
	logger := s.config.Logger.WithField("source", settings.Syncer.Source.Addr)
	pauses, reported := clock.Backoff(minRetryDelay, maxRetryDelay), ""
	var failing failures
	var watchedFilters *client.BinlogFilters
	for {
		began := time.Now()
		r := &run{syncer: s, term: term, settings: settings, logger: logger, watchedFilters: watchedFilters}
		err := r.stream(ctx)
		if ctx.Err() != nil {
			return
		}
		watchedFilters = nil
		if changed, ok := errors.AsType[*newFiltersError](err); ok {
			watchedFilters = &changed.filters
			continue
		}
		err = failing.classify(ctx, r, err)
		s.update(func(live *Live) { *live = Live{Generation: settings.Generation, Err: err} })
		if time.Since(began) > maxRetryDelay {
			pauses.Reset()
			reported = ""
		}
		if unsafe, ok := errors.AsType[*UnsafeError](err); ok {
			logger.WithError(err).Error("the syncer stops until an operator starts it again")
			s.halt(ctx, term, settings, unsafe)
		} else if err.Error() != reported {
			reported = err.Error()
			logger.WithError(err).Warn("the syncer will connect again")
		}
		if clock.Sleep(ctx, pauses.NextBackOff()) != nil {
			return
		}
	}
}

// halt is replicated, so that no later leader tries a source that has meanwhile reused the GTIDs that it lost.
func (s *Syncer) halt(ctx context.Context, term uint64, settings *state.Settings, unsafe *UnsafeError) {
	halted := settings.Syncer
	halted.Running, halted.Halted = false, unsafe.Error()
	if unsafe.Suspect != nil {
		halted.Suspect = *unsafe.Suspect
	}
	command := state.Command{SetSyncer: &state.SetSyncer{Generation: settings.Generation, Syncer: halted}}
	if _, err := command.Commit(ctx, s.config.Raft, term); err != nil && ctx.Err() == nil {
		s.config.Logger.WithError(err).Warn("could not record the stop")
	}
}
