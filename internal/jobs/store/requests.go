package store

import (
	"bytes"
	"context"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/channel/state"
)

// ReadRequests implements endpoint.RequestSlot, with what this member has.
func (s *Store) ReadRequests(context.Context) ([]byte, error) {
	return s.unpack(s.registry.Registry(), endpoint.RequestsDocument)
}

// SwapRequests implements endpoint.RequestSlot on the leader. The requests are a document like those
// of the checkpoint, so a member of an earlier release keeps them too.
func (s *Store) SwapRequests(ctx context.Context, was, next []byte) (swapped bool, err error) {
	packed := pack(map[string][]byte{endpoint.RequestsDocument: next})
	err = s.registry.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		if _, exists := registry.Jobs[s.name]; !exists {
			return nil, types.NotFound("the job has been deleted")
		}
		stored, err := s.unpack(registry, endpoint.RequestsDocument)
		if swapped = err == nil && bytes.Equal(stored, was); !swapped {
			return nil, err
		}
		return s.limitedUpdate(registry, state.Job{Documents: packed})
	})
	return swapped && err == nil, Classify(err)
}
