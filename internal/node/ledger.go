package node

import (
	"context"
	"errors"

	"binraft/internal/channel/state"
)

// Ledger returns the holds and checkpoints, as this member has them.
func (m *member) Ledger() *state.Ledger { return m.state.Ledger() }

// Amend commits what change makes of the current ledger, unless that is nil. It needs the leader.
func (m *member) Amend(ctx context.Context, change func(*state.Ledger) (*state.Amendment, error)) error {
	_, err := asLeader(m, func(term uint64) (struct{}, error) {
		m.amending.Lock()
		defer m.amending.Unlock()
		for {
			ledger := m.state.Ledger()
			amendment, err := change(ledger)
			if amendment == nil || err != nil {
				return struct{}{}, err
			}
			amendment.Revision = ledger.Revision
			// An amendment whose proposer stopped waiting may still get there first.
			if err := m.commit(ctx, term, state.Command{Amend: amendment}); !errors.Is(err, state.ErrAmended) {
				return struct{}{}, err
			}
		}
	})
	return err
}
