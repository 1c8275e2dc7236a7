package raftnode

import (
	"context"
	"errors"

	"go.etcd.io/raft/v3/raftpb"
)

const (
	// maxUnappliedBytes is the leader's window: Propose waits while more is in flight.
	maxUnappliedBytes = 8 << 20
	// entryOverhead is about the memory that an entry takes beside its data.
	entryOverhead = 128
)

var (
	// ErrNotLeader means that nothing was proposed.
	ErrNotLeader = errors.New("this member is not the leader")
	// ErrOutcomeUnknown means that the entry was proposed, and may or may not commit.
	ErrOutcomeUnknown = errors.New("the leader lost its quorum or its role before the change committed; it may still take effect, so check and repeat it")
)

// proposal is a batch that the leader has appended and not yet applied.
type proposal struct {
	lastIndex uint64
	bytes     int
	outcome   chan error // nil when nobody waits for it
}

// proposals are those of the current term, in order of index.
type proposals struct {
	pending []proposal
	bytes   int
	room    chan struct{} // closes when some finish; nil while nobody waits
}

func (p *proposals) add(next proposal) {
	p.pending = append(p.pending, next)
	p.bytes += next.bytes
}

func (p *proposals) finish(applied uint64, refused map[uint64]error) {
	for len(p.pending) > 0 && p.pending[0].lastIndex <= applied {
		p.pop(refused[p.pending[0].lastIndex])
	}
}

func (p *proposals) abandon() {
	for len(p.pending) > 0 {
		p.pop(ErrOutcomeUnknown)
	}
}

func (p *proposals) pop(outcome error) {
	first := p.pending[0]
	p.pending = p.pending[1:]
	p.bytes -= first.bytes
	if first.outcome != nil {
		first.outcome <- outcome
	}
	if p.room != nil {
		close(p.room)
		p.room = nil
	}
}

// Propose appends the entries as one batch, provided that this member still
// leads term, and returns the last one's index without waiting for the commit.
// It waits while the window is full. Raft copies the entries.
func (n *Node) Propose(ctx context.Context, term uint64, entries []*raftpb.Entry) (uint64, error) {
	if err := n.share.pace(ctx, sizeOf(entries), 0); err != nil {
		return 0, err
	}
	for {
		n.mu.Lock()
		if n.proposals.bytes < min(maxUnappliedBytes, n.share.queueBytes()) {
			n.mu.Unlock()
			return n.propose(term, entries, nil)
		}
		if n.proposals.room == nil {
			n.proposals.room = make(chan struct{})
		}
		room := n.proposals.room
		n.mu.Unlock()
		select {
		case <-room:
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

// Commit proposes one entry in term and waits until this member has applied
// it. It returns the state machine's refusal, if there is one.
func (n *Node) Commit(ctx context.Context, term uint64, data []byte) (uint64, error) {
	return n.commitEntry(ctx, term, &raftpb.Entry{Data: data})
}

func (n *Node) commitEntry(ctx context.Context, term uint64, entry *raftpb.Entry) (uint64, error) {
	outcome := make(chan error, 1)
	index, err := n.propose(term, []*raftpb.Entry{entry}, outcome)
	if err != nil {
		return 0, err
	}
	return index, n.awaitOutcome(ctx, outcome)
}

func (n *Node) propose(term uint64, entries []*raftpb.Entry, outcome chan error) (uint64, error) {
	added := proposal{outcome: outcome, bytes: sizeOf(entries)}
	err := n.step(func() error {
		if term == 0 || n.leading != term {
			return ErrNotLeader
		}
		if err := n.raft.Step(&raftpb.Message{Type: raftpb.MsgProp.Enum(), From: &n.id, Entries: entries}); err != nil {
			return err // dropped: leadership is being handed over
		}
		added.lastIndex = n.lastIndex + uint64(len(entries))
		n.proposals.add(added)
		return nil
	})
	if err != nil {
		return 0, ErrNotLeader
	}
	return added.lastIndex, nil
}

// awaitOwnEntries waits until all that the leader's log now holds is applied.
func (n *Node) awaitOwnEntries(ctx context.Context, term uint64) error {
	outcome := make(chan error, 1)
	err := n.step(func() error {
		if term == 0 || n.leading != term {
			return ErrNotLeader
		}
		n.proposals.add(proposal{lastIndex: n.lastIndex, outcome: outcome})
		n.proposals.finish(n.applied, nil)
		return nil
	})
	if err != nil {
		return ErrNotLeader
	}
	if errors.Is(n.awaitOutcome(ctx, outcome), ErrOutcomeUnknown) {
		return ErrNotLeader
	}
	return nil
}

func (n *Node) awaitOutcome(ctx context.Context, outcome <-chan error) error {
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
	case <-n.ctx.Done():
	}
	return ErrOutcomeUnknown
}
