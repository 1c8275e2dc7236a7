package syncer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"go.etcd.io/raft/v3/raftpb"
	"golang.org/x/time/rate"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
)

const (
	pausePoll = 100 * time.Millisecond
	// lingerTime is how long an ended run's connection waits for its successor.
	lingerTime, lingerAckInterval = time.Second, 10 * time.Millisecond
)

// run is one dump from the source.
type run struct {
	syncer   *Syncer
	term     uint64
	settings *state.Settings
	logger   *logrus.Entry
	// watchedFilters are those that ended the run before, if any did.
	watchedFilters *client.BinlogFilters

	// number is the index of the entry that began it.
	number   uint64
	semiSync bool
	limiter  *rate.Limiter
	// filters are only assumed until filtersRead.
	filters     client.BinlogFilters
	filtersRead bool
	// readingMicros points to the framer's field of that name.
	readingMicros *atomic.Int64
	// loggedIn and sampled tell how far it got: to the source, and to reading its semi-sync status.
	loggedIn, sampled bool
}

// stream checks the source, and then proposes its events until something ends the run.
func (r *run) stream(ctx context.Context) error {
	connCtx, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	interruptible := context.AfterFunc(ctx, disconnect)
	dialer := &dialer{endpoint: r.settings.Syncer.Source}
	if _, err := dialer.connect(connCtx); err != nil {
		disconnect()
		return err
	}
	r.loggedIn = true
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	acks := newAcks()
	acks.observe = r.syncer.config.ObserveAck
	framer, dump, err := r.open(ctx, connCtx, dialer, acks)
	if !interruptible() || err != nil {
		disconnect()
		return errors.Join(err, ctx.Err())
	}

	// The reader may be waiting for the socket when the run ends. It can propose nothing after that.
	r.syncer.lingering.Go(func() {
		var err error
		for err == nil {
			err = framer.step()
		}
		if errors.Is(err, binlog.ErrAnonymous) {
			err = &UnsafeError{Reason: err.Error()}
		}
		end(err)
	})
	var watching sync.WaitGroup
	watching.Go(func() { end(r.watch(ctx)) })
	end(acks.release(ctx, r.syncer.config.State, r.number, dump.Ack))
	watching.Wait()
	r.syncer.proposing.Lock()
	defer r.syncer.proposing.Unlock()
	r.syncer.lingering.Go(func() {
		defer disconnect()
		r.linger(dump)
	})
	return context.Cause(ctx)
}

// open ends with ctx, and the connections that it makes end with connCtx.
func (r *run) open(ctx, connCtx context.Context, dialer *dialer, acks *acks) (*framer, *client.Dump, error) {
	config, conn := r.syncer.config, dialer.conn
	facts, err := Inspect(conn, r.settings)
	if err != nil {
		return nil, nil, err
	}
	// What the run before proposed must be applied before the cluster's history is read.
	if _, err := config.Raft.Commit(ctx, r.term, nil); err != nil {
		return nil, nil, err
	}
	progress := config.State.Progress()
	plan, err := planResumption(conn, facts, r.settings, progress)
	if err == nil && len(plan.compare) > 0 {
		if err = (comparison{dialer, config.History, facts.UUID}).run(connCtx, &plan); err == nil {
			conn, err = dialer.connect(connCtx)
		}
	}
	if err != nil {
		return nil, nil, err
	}
	r.filters, r.filtersRead = r.assumeFilters(facts), facts.Filters != nil
	r.filters.AddTo(facts.Variables)
	start := state.StartRun{Generation: r.settings.Generation, UUID: facts.UUID, Version: conn.Version(), Variables: facts.Variables}
	if r.number, err = (state.Command{StartRun: &start}).Commit(ctx, config.Raft, r.term); err != nil {
		return nil, nil, err
	}

	if r.semiSync = r.settings.Syncer.SemiSync && facts.SemiSync.Plugin != ""; !r.semiSync {
		acks = nil
	}
	batch := newBatch(r.limitRate(), acks, func(entries []*raftpb.Entry, bytes int) (uint64, error) { return r.propose(ctx, entries, bytes) })
	replica := r.settings.Replica()
	dump, err := conn.Dump(client.DumpRequest{
		Have: progress.Executed.Union(plan.skipped), File: plan.file, Offset: plan.offset,
		ServerID: replica.ServerID, UUID: replica.UUID, Heartbeat: heartbeat, SemiSync: r.semiSync, Idle: batch.flush,
	})
	if err != nil {
		return nil, nil, err
	}
	f := &framer{
		events: newEvents(dump), batch: batch, sourceUUID: facts.UUID, serverID: r.settings.Identity.ServerID, fileSize: uint64(config.FileSize),
		file: progress.File, mover: binlog.Mover{Offset: progress.Offset}, origin: progress.Current.Source, executed: progress.Executed, skipped: plan.skipped,
		mayBackdate: config.MayBackdate, lastCommit: progress.LastTime,
	}
	r.readingMicros = &f.readingMicros
	if progress.File > 0 {
		f.mover.Checksum = progress.Current.Format().Checksum()
	}
	// The first event shows that the source has accepted the request.
	if err := f.step(); err != nil {
		return nil, nil, err
	}
	r.logger.WithField("semi_sync", r.semiSync).WithField("tls", conn.TLSInUse()).Infof("following the source from %s:%d", f.events.file, f.events.offset)
	r.syncer.update(func(live *Live) {
		*live = Live{Generation: r.settings.Generation, Connected: true, TLS: conn.TLSInUse(), Warnings: facts.Warnings, Reason: "the syncer has only just connected"}
	})
	return f, dump, nil
}

// limitRate returns the size of a batch: under a rate limit, a tenth of a second's worth.
func (r *run) limitRate() int {
	perSecond := r.settings.Syncer.BytesPerSecond
	if perSecond == 0 {
		return maxBatchBytes
	}
	size := int(min(perSecond/10+1, maxBatchBytes))
	r.limiter = rate.NewLimiter(rate.Limit(perSecond), size)
	return size
}

func (r *run) propose(ctx context.Context, entries []*raftpb.Entry, bytes int) (uint64, error) {
	for ; r.limiter != nil && bytes > 0; bytes -= r.limiter.Burst() {
		if err := r.limiter.WaitN(ctx, min(bytes, r.limiter.Burst())); err != nil {
			return 0, err
		}
	}
	for r.syncer.pause.Load() != nil && ctx.Err() == nil {
		time.Sleep(pausePoll)
	}
	r.syncer.proposing.Lock()
	defer r.syncer.proposing.Unlock()
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return r.syncer.config.Raft.Propose(ctx, r.term, entries)
}

// linger keeps the source's ACK reader awake until the next run replaces this
// connection. It takes up a new replica only when its poll of the old ones
// returns, after up to a second, and commits would stall that long.
func (r *run) linger(dump *client.Dump) {
	for end := time.Now().Add(lingerTime); r.semiSync && time.Now().Before(end); time.Sleep(lingerAckInterval) {
		if dump.Ack("", 0) != nil { // a position before all others
			return
		}
	}
}
