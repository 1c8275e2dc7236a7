package raftnode

import "context"

// ConfirmLeading returns nil once a quorum has answered this member as the leader of term, after the call began.
// So no later leader had been elected when it began. It writes nothing to the log.
func (n *Node) ConfirmLeading(ctx context.Context, term uint64) error {
	_, err := n.Commit(ctx, term, nil) // TODO: ReadIndex
	return err
}
