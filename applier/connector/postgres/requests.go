package postgres

import (
	"context"
	"encoding/hex"

	"binraft/applier/endpoint"
)

// requestsName names the requests among the documents.
const requestsName = "'" + endpoint.RequestsDocument + "'"

// ReadRequests implements endpoint.RequestSlot.
func (s *Store) ReadRequests(ctx context.Context) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := s.read(ctx, "SELECT encode(body, 'hex') FROM binraft.documents WHERE job = $1 AND name = "+requestsName)
	if err != nil || len(rows) == 0 {
		return nil, err
	}
	return hex.DecodeString(rows[0][0].Text)
}

// SwapRequests implements endpoint.RequestSlot.
func (s *Store) SwapRequests(ctx context.Context, was, next []byte) (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sql := "INSERT INTO binraft.documents VALUES ($1, " + requestsName + ", decode($2, 'hex')) ON CONFLICT DO NOTHING"
	args := []string{s.job, hex.EncodeToString(next)}
	if len(was) > 0 {
		sql = "UPDATE binraft.documents SET body = decode($2, 'hex') WHERE job = $1 AND name = " + requestsName + " AND body = decode($3, 'hex')"
		args = append(args, hex.EncodeToString(was))
	}
	rows, err := s.conn.Query(ctx, sql+" RETURNING 1", args...)
	return len(rows) > 0, err
}
