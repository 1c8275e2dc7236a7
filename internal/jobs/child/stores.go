package child

import (
	"context"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
)

// clusterStore is a checkpoint in the registry. The leader refuses a child whose assignment is stale.
type clusterStore struct {
	member *Conn
	epoch  int64
}

func (s *clusterStore) Claim(ctx context.Context, _ int64) (int64, error) {
	answer, err := s.member.call(ctx, Call{Op: Claim})
	s.epoch = answer.Epoch
	return s.epoch, err
}

func (s *clusterStore) Load(ctx context.Context) (map[string][]byte, error) {
	answer, err := s.member.call(ctx, Call{Op: Load})
	return answer.Documents, err
}

func (s *clusterStore) Save(ctx context.Context, documents map[string][]byte) error {
	_, err := s.member.call(ctx, Call{Op: Save, Epoch: s.epoch, Documents: documents})
	return err
}

func (s *clusterStore) ReadRequests(ctx context.Context) ([]byte, error) {
	answer, err := s.member.call(ctx, Call{Op: ReadRequests})
	return answer.Requests, err
}

func (s *clusterStore) SwapRequests(ctx context.Context, was, next []byte) (bool, error) {
	answer, err := s.member.call(ctx, Call{Op: SwapRequests, Was: was, Next: next})
	return answer.Swapped, err
}

// Reset leaves the documents to the leader, which drops them with the job.
func (*clusterStore) Reset(context.Context) error { return nil }
func (*clusterStore) Close()                      {}

// externalStore is the store that `job run` would use, except that its first Claim fails once the job has moved to another member.
type externalStore struct {
	// Store and Requests are those of the latest Claim, as each attempt needs a new connection.
	endpoint.Store
	endpoint.Requests
	life   context.Context
	job    *jobfile.Job
	member *Conn
}

func (s *externalStore) Claim(ctx context.Context, had int64) (int64, error) {
	if s.Store != nil {
		s.Store.Close()
		s.Store = nil
	}
	store, err := connector.OpenStore(s.life, s.job.StoreURL(), s.job.Name)
	if err != nil {
		return 0, err
	}
	s.Store, s.Requests = store.Store, store.Requests
	if had != 0 {
		return store.Claim(ctx, had)
	}
	return claimFirst(ctx, store, func() error {
		_, err := s.member.call(ctx, Call{Op: Confirm})
		return err
	})
}

// Load has a connection of its own, since whoever takes the job over ends the other.
func (s *externalStore) Load(ctx context.Context) (map[string][]byte, error) {
	store, err := connector.OpenStore(ctx, s.job.StoreURL(), s.job.Name)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	return store.Load(ctx)
}

// claimFirst makes a first claim, which fails if a later runner has made one, however long this one is paused at any step.
func claimFirst(ctx context.Context, store endpoint.StoreParts, confirm func() error) (int64, error) {
	if store.Epochs == nil {
		// A file is on one member, which ends a child before it starts the next.
		return store.Claim(ctx, 0)
	}
	for {
		seen, err := store.Epochs.Epoch(ctx)
		if err != nil {
			return 0, err
		}
		if err := confirm(); err != nil {
			return 0, err
		}
		if raised, err := store.Epochs.Raise(ctx, seen); err != nil {
			return 0, err
		} else if raised {
			return store.Claim(ctx, seen+1)
		}
	}
}
