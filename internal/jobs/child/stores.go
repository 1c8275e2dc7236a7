package child

import (
	"context"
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
