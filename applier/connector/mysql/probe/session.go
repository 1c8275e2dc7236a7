// Package probe asks MySQL servers what a job's thresholds need: how busy a source is, and how far the replicas of a target lag.
package probe

import (
	"context"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

// session is a connection that is made when it is needed.
type session struct {
	server client.Endpoint
	conn   *client.Conn
	end    context.CancelFunc
}

func newSession(url endpoint.URL) session { return session{server: url.Endpoints()[0]} }

// do runs work, and marks the errors that may go away. A session that has idled may have been dropped, so that is tried anew once.
func (s *session) do(ctx context.Context, work func(*client.Conn) error) error {
	idled := s.conn != nil
	err := s.try(ctx, work)
	if idled && client.Disconnected(err) && ctx.Err() == nil {
		err = s.try(ctx, work)
	}
	if err != nil && (ctx.Err() != nil || client.Retryable(err)) {
		return endpoint.Retryable(err)
	}
	return err
}

func (s *session) try(ctx context.Context, work func(*client.Conn) error) (err error) {
	life := context.Background()
	if s.conn == nil {
		life, s.end = context.WithCancel(life)
	}
	stop := context.AfterFunc(ctx, s.end)
	if s.conn == nil {
		if s.conn, err = client.Connect(life, s.server); err == nil {
			err = s.conn.Exec("SET NAMES utf8mb4, autocommit = 1, lock_wait_timeout = 1, wait_timeout = 2000000, sql_select_limit = 18446744073709551615")
		}
	}
	if err == nil {
		err = work(s.conn)
	}
	if interrupted := !stop(); interrupted || s.conn == nil || client.Retryable(err) {
		s.Close()
	}
	return err
}

// Close ends the connection, if there is one.
func (s *session) Close() {
	if s.conn != nil {
		s.conn.Quit()
		s.conn = nil
	}
	if s.end != nil {
		s.end()
	}
}
