// Package raftnode runs etcd's Raft over a storage.Log: the loop, the peer
// transport and membership. It knows nothing of what the entries mean.
//
// There is no loop goroutine. Whoever has input for raft (a peer's stream, a
// proposer, the ticker, the disk) takes the mutex, steps raft and hands the
// output to queues. Nothing waits for a disk write or a socket under it.
package raftnode

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/storage"
)

const (
	maxMessageBytes = 512 << 10
	// The window is what has been sent to one follower and is not yet on its disk.
	// Over a round trip of 200 ms it allows 160 MiB, or 40,000 batches, a second.
	maxInflightBytes = 32 << 20
	maxInflightCount = 8192
	maxApplyingBytes = 2 << 20
)

var errStopped = errors.New("this member is stopping")

// StateMachine consumes the committed entries, in order, from one goroutine.
type StateMachine interface {
	// Apply returns the entries that it refused, by index. An error stops the member.
	Apply(entries []*raftpb.Entry) (refused map[uint64]error, err error)
	// Restore replaces the state with a snapshot's.
	Restore(index uint64, data []byte) error
}

// Config is what a Node needs.
type Config struct {
	Log      *storage.Log
	Identity Identity
	Machine  StateMachine
	// Applied is the index that Machine already reflects.
	Applied           uint64
	PeerURL, AdminURL string
	HeartbeatInterval time.Duration
	ElectionTimeout   time.Duration
	Token             string
	TLS               *tls.Config // for dialling https peers
	Logger            *logrus.Entry
	// Compress asks for zstd on the streams from and to this member.
	Compress bool
}

// Node is one member's part in the Raft group.
type Node struct {
	config  Config
	id      uint64
	client  *Client
	ctx     context.Context
	stop    context.CancelCauseFunc
	workers sync.WaitGroup
	appends *queue
	applies *queue

	// writeRounds stands still only while a disk write hangs.
	writeRounds atomic.Uint64

	changing sync.Mutex // one membership change at a time
	saving   sync.Mutex // orders writes of the identity file

	mu         sync.Mutex
	raft       *raft.RawNode
	membership Membership
	peers      map[uint64]*peer
	leader     uint64
	term       uint64
	// applied <= commit <= lastIndex; lastIndex counts entries not yet on disk.
	applied, commit, lastIndex uint64
	// leading is the term that this member leads, or 0.
	leading uint64
	// changed closes when the leader, the term or the membership changes.
	changed    chan struct{}
	proposals  proposals
	refill     refill
	contact    time.Time // when this member last exchanged messages with a leader, or led
	lastVote   time.Time // when a candidate last asked for this member's vote
	diskFull   error     // while set, the member takes no part in Raft
	fullWrites int       // the writes that wait for space
	// The next four describe what was last queued for the writer.
	queuedTerm, queuedVote uint64
	lastAck                *raftpb.Message
	lastAckAt              time.Time
	// seenRounds is writeRounds as a tick last saw it change, at roundSeen.
	seenRounds uint64
	roundSeen  time.Time
}

// Start joins the Raft group. The caller serves Handler on the peer URL.
func Start(config Config) (*Node, error) {
	hard := config.Log.HardState()
	n := &Node{
		config: config, id: config.Identity.ID, client: NewClient(config.Token, config.TLS),
		appends: newQueue(), applies: newQueue(),
		membership: config.Identity.Membership, peers: map[uint64]*peer{},
		term: hard.Term, applied: config.Applied, commit: hard.Commit, lastIndex: config.Log.LastIndex(),
		changed: make(chan struct{}), contact: time.Now(), roundSeen: time.Now(),
	}
	if _, member := n.membership.ByID(n.id); !member {
		return nil, ErrRemoved
	}
	var err error
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        n.id,
		HeartbeatTick:             1,
		ElectionTick:              int(config.ElectionTimeout / config.HeartbeatInterval),
		Storage:                   raftStorage{n},
		Applied:                   config.Applied,
		AsyncStorageWrites:        true,
		MaxSizePerMsg:             maxMessageBytes,
		MaxCommittedSizePerReady:  maxApplyingBytes,
		MaxInflightMsgs:           maxInflightCount,
		MaxInflightBytes:          maxInflightBytes,
		CheckQuorum:               true,
		PreVote:                   true,
		DisableProposalForwarding: true,
		StepDownOnRemoval:         true,
		Logger:                    raftLogger{config.Logger},
	})
	if err != nil {
		return nil, err
	}
	n.ctx, n.stop = context.WithCancelCause(context.Background())
	n.workers.Go(n.runAppends)
	n.workers.Go(n.runApplies)
	n.workers.Go(n.runTicks)
	n.workers.Go(n.runUpkeep)
	return n, n.step(func() error {
		n.connectPeers()
		return nil
	})
}

// Done closes when the node has stopped, or failed by itself.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Stop ends the node, and returns the failure that had ended it before, if any.
func (n *Node) Stop() error {
	n.mu.Lock() // workers start under the mutex, and only while the node runs
	n.stop(errStopped)
	n.mu.Unlock()
	n.workers.Wait()
	n.client.Close()

	err := context.Cause(n.ctx)
	if errors.Is(err, errStopped) {
		return nil
	}
	// A refused member that holds nothing forgets its identity, so that its
	// next start asks the cluster again.
	var lost *LostDataError
	if (errors.As(err, &lost) || errors.Is(err, ErrRemoved)) && n.config.Log.LastIndex() == 0 {
		err = errors.Join(err, n.config.Log.RemoveMeta(identityFile))
	}
	return err
}

// step runs input under the mutex, and passes on whatever raft has to do next.
func (n *Node) step(input func() error) (err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return context.Cause(n.ctx)
	}
	defer func() {
		// raft's only way to report a failed read is to panic.
		if value := recover(); value != nil {
			failure, ok := value.(readFailure)
			if !ok {
				panic(value)
			}
			err = failure.err
			n.stop(err)
		}
	}()
	err = input()
	for n.raft.HasReady() {
		n.dispatch(n.raft.Ready())
	}
	return err
}

func (n *Node) dispatch(ready raft.Ready) {
	leader, term := n.leader, n.term
	if ready.SoftState != nil {
		leader = ready.Lead
	}
	if !raft.IsEmptyHardState(ready.HardState) {
		term, n.commit = ready.GetTerm(), ready.GetCommit()
	}
	if !raft.IsEmptySnap(ready.Snapshot) {
		n.lastIndex = ready.Snapshot.GetMetadata().GetIndex()
		n.adoptSnapshotMembership(ready.Snapshot)
	}
	if count := len(ready.Entries); count > 0 {
		n.lastIndex = ready.Entries[count-1].GetIndex()
	}
	if leader != n.leader || term != n.term {
		n.leader, n.term = leader, term
		n.announceRole()
	}
	// The goroutine that is woken last runs first, so the order is that of rising
	// urgency: the local disk, which then blocks its thread, the peers, and what is committed.
	for _, m := range ready.Messages {
		if m.GetTo() == raft.LocalAppendThread {
			n.queueAppend(m)
		}
	}
	for _, m := range ready.Messages {
		switch m.GetTo() {
		case raft.LocalAppendThread:
		case raft.LocalApplyThread:
			n.applies.push(m)
		default:
			n.send(m)
		}
	}
}

func (n *Node) announceRole() {
	leading := uint64(0)
	if n.leader == n.id && n.diskFull == nil {
		leading = n.term
	}
	if leading != n.leading {
		n.leading = leading
		n.proposals.abandon()
	}
	if leader, known := n.membership.ByID(n.leader); known {
		n.config.Logger.WithField("term", n.term).Infof("the leader is %s", leader.Name)
	}
	n.announce()
}

func (n *Node) announce() {
	close(n.changed)
	n.changed = make(chan struct{})
}

// Status is a member's view of the group at one moment.
type Status struct {
	ID     uint64
	Leader uint64 // 0 when none is known
	// LeaderAdminURL is empty while the leader has not introduced itself.
	LeaderAdminURL string
	// Leading is the term that this member leads, or 0.
	Leading         uint64
	Applied, Commit uint64
	Membership      Membership
	// CutOff is how long the member has been out of touch with a leader.
	CutOff time.Duration
	// DiskFull says why the member has left Raft until space is back.
	DiskFull error
	// Changed closes when the leader, the term or the membership changes.
	Changed <-chan struct{}
}

// Status reports the member's view of the group.
func (n *Node) Status() Status {
	n.mu.Lock()
	defer n.mu.Unlock()
	status := Status{
		ID: n.id, Leader: n.leader, Leading: n.leading, Applied: n.applied, Commit: n.commit,
		Membership: n.membership, CutOff: time.Since(n.contact), DiskFull: n.diskFull, Changed: n.changed,
	}
	if p := n.peers[n.leader]; p != nil {
		status.LeaderAdminURL = p.hello.AdminURL
	} else if n.leading != 0 {
		status.LeaderAdminURL = n.config.AdminURL
	}
	return status
}

// Lead calls duties for each term that this member leads, once it has applied
// all earlier entries, with a context that ends with the term. It returns when
// ctx ends or the node stops.
func (n *Node) Lead(ctx context.Context, duties func(ctx context.Context, term uint64)) {
	for {
		status := n.Status()
		if status.Leading != 0 {
			n.leadTerm(ctx, status.Leading, duties)
		}
		select {
		case <-status.Changed:
		case <-ctx.Done():
			return
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *Node) leadTerm(ctx context.Context, term uint64, duties func(context.Context, uint64)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		defer cancel()
		_ = n.await(ctx, func(s Status) bool { return s.Leading != term })
	}()
	if n.awaitOwnEntries(ctx, term) == nil {
		duties(ctx, term)
	}
	<-ctx.Done()
}

// await waits until the leader, the term and the membership satisfy done.
func (n *Node) await(ctx context.Context, done func(Status) bool) error {
	for {
		status := n.Status()
		if done(status) {
			return nil
		}
		select {
		case <-status.Changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-n.ctx.Done():
			return context.Cause(n.ctx)
		}
	}
}

// raftLogger moves raft's own notes, which name members by number, to the debug level.
type raftLogger struct{ *logrus.Entry }

func (l raftLogger) Info(v ...any)                 { l.Debug(v...) }
func (l raftLogger) Infof(format string, v ...any) { l.Debugf(format, v...) }
func (l raftLogger) Panic(v ...any)                { panic(fmt.Sprint(v...)) }
