package postgres

import (
	"context"
	"strconv"
)

// Epoch implements endpoint.Epochs.
func (s *Store) Epoch(ctx context.Context) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := s.read(ctx, "SELECT epoch FROM binraft.jobs WHERE job = $1")
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	return strconv.ParseInt(rows[0][0].Text, 10, 64)
}

// Raise implements endpoint.Epochs.
func (s *Store) Raise(ctx context.Context, seen int64) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.conn.createOwnTables(ctx); err != nil {
		return false, err
	}
	rows, err := s.conn.Query(ctx, `INSERT INTO binraft.jobs AS j VALUES ($1, $2::bigint + 1, 0) ON CONFLICT (job)
		DO UPDATE SET epoch = j.epoch + 1, previous = 0 WHERE j.epoch = $2 RETURNING epoch`, s.job, strconv.FormatInt(seen, 10))
	return len(rows) > 0, err
}
