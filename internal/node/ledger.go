package node

import (
	"context"
	"errors"

	"binraft/internal/channel/state"
)

// Registry returns the holds and checkpoints, as this member has them.
func (m *member) Registry() *state.Registry { return m.state.Registry() }

// UpdateRegistry commits what change makes of the current registry, unless that is nil. It needs the leader.
func (m *member) UpdateRegistry(ctx context.Context, change func(*state.Registry) (*state.RegistryUpdate, error)) error {
	_, err := asLeader(m, func(term uint64) (struct{}, error) {
		m.amending.Lock()
		defer m.amending.Unlock()
		for {
			registry := m.state.Registry()
			update, err := change(registry)
			if update == nil || err != nil {
				return struct{}{}, err
			}
			update.Revision = registry.Revision
			// An update whose proposer stopped waiting may still get there first.
			if err := m.commit(ctx, term, state.Command{UpdateRegistry: update}); !errors.Is(err, state.ErrRegistryChanged) {
				return struct{}{}, err
			}
		}
	})
	return err
}
