package check

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

const (
	// leastPacketBytes exceeds every input of digestSQL. Past max_allowed_packet, MySQL would make it NULL.
	leastPacketBytes = 1 << 20
	// sumTimeout bounds the silence of a server that sums a table without a key.
	sumTimeout = 24 * time.Hour
)

// server is one login to a source or a target. Sources and targets never share one.
type server struct {
	url endpoint.URL
	// postgres tells a PostgreSQL server, which lends no sessions.
	postgres bool
	// jsonTables tells that it has JSON_TABLE and JSON_STORAGE_SIZE.
	jsonTables bool

	life context.Context
	mu   sync.Mutex
	idle []*client.Bulk
}

func openServer(ctx context.Context, url endpoint.URL) (*server, error) {
	s := &server{url: url, life: ctx, postgres: url.Can.Dialect == endpoint.PostgresDialect}
	if s.postgres {
		return s, nil
	}
	return s, s.do(ctx, func(conn *client.Bulk) error {
		s.jsonTables = conn.AtLeast(8, 0, 4)
		text, err := conn.Value("@@max_allowed_packet")
		if size, _ := strconv.Atoi(text); err == nil && size < leastPacketBytes {
			return fmt.Errorf("%s has max_allowed_packet = %d: a check needs at least %d", url, size, leastPacketBytes)
		}
		return err
	})
}

// session is a connection on loan, which ends early if the borrower's context does.
type session struct {
	*client.Bulk
	server *server
	stop   func() bool
}

func (s *server) borrow(ctx context.Context) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var conn *client.Bulk
	s.mu.Lock()
	if last := len(s.idle) - 1; last >= 0 {
		conn, s.idle = s.idle[last], s.idle[:last]
	}
	s.mu.Unlock()
	if conn == nil {
		var err error
		if conn, err = client.ConnectBulk(s.life, s.url.Endpoints()[0]); err != nil {
			return nil, err
		}
		conn.Timeout = sumTimeout
		if err := conn.Exec("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
			"SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', innodb_lock_wait_timeout = 2"); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return &session{Bulk: conn, server: s, stop: context.AfterFunc(ctx, conn.Close)}, nil
}

// giveBack runs the statements that restore the session, and drops it if they fail.
func (s *session) giveBack(restore ...string) {
	if err := s.Exec(restore...); !s.stop() || err != nil {
		s.Close()
		return
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	s.server.idle = append(s.server.idle, s.Bulk)
}

func (s *session) discard() {
	s.stop()
	s.Close()
}

func (s *server) do(ctx context.Context, work func(*client.Bulk) error) error {
	lent, err := s.borrow(ctx)
	if err != nil {
		return err
	}
	if err := work(lent.Bulk); err != nil {
		lent.discard()
		return err
	}
	lent.giveBack()
	return nil
}

func (s *server) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.idle {
		conn.Quit()
	}
	s.idle = nil
}

// scanStored is Scan with text in each column's own character set.
func scanStored(conn *client.Bulk, query string, visit func([][]byte) error) error {
	err := conn.Scan("SET character_set_results = NULL; "+query, visit)
	if restored := conn.Exec("SET character_set_results = utf8mb4"); err == nil {
		return restored
	}
	return err
}
