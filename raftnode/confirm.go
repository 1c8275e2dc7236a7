package raftnode

import (
	"context"
	"encoding/binary"
	"fmt"

	"go.etcd.io/raft/v3"
)

// confirmation is one round of heartbeats, shared by all who asked before it was sent.
type confirmation struct {
	done chan struct{}
	err  error // set before done closes
}

// confirmations keeps one round in flight. A caller joins the next one, as the answers to the present one may predate its call.
type confirmations struct {
	sent, next *confirmation
	rounds     uint64 // the number of the one that was sent last
}

// ConfirmLeading returns nil once a quorum has answered this member as the leader of term, after the call began.
// So no later leader had been elected when it began. It writes nothing to the log.
func (n *Node) ConfirmLeading(ctx context.Context, term uint64) error {
	var round *confirmation
	err := n.step(func() error {
		if term == 0 || n.leading != term {
			return ErrNotLeader
		}
		if n.confirmations.next == nil {
			n.confirmations.next = &confirmation{done: make(chan struct{})}
		}
		round = n.confirmations.next
		n.confirmations.sendNext(n.raft)
		return nil
	})
	if err != nil {
		return ErrNotLeader
	}
	select {
	case <-round.done:
		return round.err
	case <-n.ctx.Done():
		return ErrNotLeader
	case <-ctx.Done():
		return fmt.Errorf("no quorum has confirmed this member as the leader: %w", ctx.Err())
	}
}

// sendNext starts a round if one is wanted and none is in flight. Raft repeats it with each heartbeat.
func (c *confirmations) sendNext(node *raft.RawNode) {
	if c.sent == nil && c.next != nil {
		c.sent, c.next = c.next, nil
		c.rounds++
		node.ReadIndex(binary.LittleEndian.AppendUint64(nil, c.rounds))
	}
}

func (c *confirmations) finish(confirmed []raft.ReadState, node *raft.RawNode) {
	for _, state := range confirmed {
		if c.sent != nil && binary.LittleEndian.Uint64(state.RequestCtx) == c.rounds {
			close(c.sent.done)
			c.sent = nil
			c.sendNext(node)
		}
	}
}

// resend asks again for the round in flight. Raft ends one only on a voter's answer, and the last other voter may have been removed.
func (c *confirmations) resend(node *raft.RawNode) {
	if c.sent != nil {
		c.rounds++
		node.ReadIndex(binary.LittleEndian.AppendUint64(nil, c.rounds))
	}
}

func (c *confirmations) abandon() {
	for _, round := range []*confirmation{c.sent, c.next} {
		if round != nil {
			round.err = ErrNotLeader
			close(round.done)
		}
	}
	c.sent, c.next = nil, nil
}
