// Package raftnode runs etcd's Raft over a storage.Log: the loop, the peer
// transport and membership. It knows nothing of what the entries mean.
//
// There is no loop goroutine. Whoever has input for raft (a peer's stream, a
// proposer, the ticker, the disk) takes the mutex, steps raft and hands the
// output to queues. Nothing waits for a disk write or a socket under it.
package raftnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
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
	Client            *Client // dials the peers; nil does so in plain text, without a token
	// Links, if set, carries the streams of a group that is one of many. Its leader then sends heartbeats less often.
	Links *Links
	// Budget, if set, is shared with the member's other groups. Urgent, if set, tells whether somebody waits for each commit of this one.
	Budget *Budget
	Urgent func() bool
	// First has this member of a new group campaign at once.
	First  bool
	Logger *logrus.Entry
	// Compress asks for zstd on the streams from and to this member.
	Compress bool
	// KnownVersion is the newest cluster version that this member knows; 0 for LatestVersion.
	KnownVersion int
}

// Node is one member's part in the Raft group.
type Node struct {
	config    Config
	id        uint64
	ctx       context.Context
	stop      context.CancelCauseFunc
	workers   sync.WaitGroup
	applies   *queue
	upkeepDue chan struct{}

	// These parts have no mutex of their own. Each says which of its fields mu guards.
	transport *transport
	writer    *writer
	witness   *witness
	storage   *raftStorage

	changing sync.Mutex // one membership change at a time
	saving   sync.Mutex // orders writes of the identity file

	mu         sync.Mutex
	raft       *raft.RawNode
	membership Membership
	leader     uint64
	term       uint64
	// applied <= commit <= lastIndex; lastIndex counts entries not yet on disk.
	applied, commit, lastIndex uint64
	// leading is the term that this member leads, or 0.
	leading uint64
	// changed closes when the leader, the term or the membership changes.
	changed   chan struct{}
	proposals proposals
	share     share
	// ticks counts them, and heartbeatTicks is how many make a heartbeat.
	ticks, heartbeatTicks int
	// caughtUpAt is the commit index as the last round of upkeep saw it.
	caughtUpAt    uint64
	confirmations confirmations
	contact       time.Time // when this member last exchanged messages with a leader, or led
	lastVote      time.Time // when a candidate last asked for this member's vote
	diskFull      error     // while set, the member takes no part in Raft
	fullWrites    int       // the writes that wait for space
}

// Start joins the Raft group. The caller serves Handler on the peer URL.
func Start(config Config) (*Node, error) {
	config.KnownVersion = cmp.Or(config.KnownVersion, LatestVersion)
	if inUse := config.Identity.Membership.InUse(); inUse > config.KnownVersion {
		return nil, &OutdatedError{config.Identity.Name, config.KnownVersion, inUse}
	}
	hard := config.Log.HardState()
	n := &Node{
		config: config, id: config.Identity.ID, applies: newQueue(), membership: config.Identity.Membership,
		term: hard.Term, applied: config.Applied, commit: hard.Commit, lastIndex: config.Log.LastIndex(),
		changed: make(chan struct{}), contact: time.Now(), upkeepDue: make(chan struct{}, 1),
		share: share{budget: cmp.Or(config.Budget, NewBudget(DefaultBudget, 0))},
	}
	electionTicks, heartbeatTicks := int(config.ElectionTimeout/config.HeartbeatInterval), 1
	if config.Links != nil {
		heartbeatTicks = electionTicks / 3
	}
	n.transport = &transport{node: n, client: cmp.Or(config.Client, NewClient(nil, nil)), peers: map[uint64]*peer{}}
	n.writer = &writer{node: n, log: config.Log, appends: newQueue(), resting: make(chan struct{}, 1), flush: time.NewTimer(0)}
	n.witness, n.storage = &witness{node: n, marks: marks{}, due: make(chan struct{}, 1)}, &raftStorage{node: n}
	if _, member := n.membership.ByID(n.id); !member {
		return nil, ErrRemoved
	}
	err := n.witness.recordStart(config.Log, config.Identity)
	if err != nil {
		return nil, err
	}
	n.heartbeatTicks = heartbeatTicks
	n.raft, err = raft.NewRawNode(&raft.Config{
		ID:                        n.id,
		HeartbeatTick:             heartbeatTicks,
		ElectionTick:              electionTicks,
		Storage:                   n.storage,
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
	n.workers.Go(n.writer.run)
	n.workers.Go(n.runApplies)
	n.workers.Go(n.runTicks)
	n.workers.Go(n.runUpkeep)
	n.workers.Go(n.witness.run)
	return n, n.step(func() error {
		n.transport.connectPeers()
		return nil
	})
}

// Done closes when the node has stopped, or failed by itself.
func (n *Node) Done() <-chan struct{} { return n.ctx.Done() }

// Err returns what has stopped the node, or nil while it runs.
func (n *Node) Err() error { return context.Cause(n.ctx) }

// Stop ends the node, and returns the failure that had ended it before, if any.
func (n *Node) Stop() error {
	n.mu.Lock() // workers start under the mutex, and only while the node runs
	n.stop(errStopped)
	n.mu.Unlock()
	n.workers.Wait()
	n.share.leave()

	err := context.Cause(n.ctx)
	_, lost := errors.AsType[*LostDataError](err)
	if err := n.witness.save(err); err != nil {
		n.config.Logger.WithError(err).Debug("could not save the members' marks")
	}
	if errors.Is(err, errStopped) {
		return nil
	}
	// A refused member that holds nothing forgets its identity, so that its
	// next start asks the cluster again.
	if (lost || errors.Is(err, ErrRemoved)) && n.config.Log.LastIndex() == 0 {
		err = errors.Join(err, n.config.Log.RemoveMeta(identityFile))
	}
	return err
}

// raftLogger moves raft's own notes, which name members by number, to the debug level.
type raftLogger struct{ *logrus.Entry }

func (l raftLogger) Info(v ...any)                 { l.Debug(v...) }
func (l raftLogger) Infof(format string, v ...any) { l.Debugf(format, v...) }
func (l raftLogger) Panic(v ...any)                { panic(fmt.Sprint(v...)) }
