package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/pool"
)

const (
	// leastPacketBytes exceeds every input of digestSQL. Past max_allowed_packet, MySQL would make it NULL.
	leastPacketBytes = 1 << 20
	// sumTimeout bounds the wait for the sum of a table without a key, which is one statement.
	sumTimeout = 24 * time.Hour
)

// server is one login to a source or a target. Sources and targets never share one.
type server struct {
	url endpoint.URL
	// postgres is set for a PostgreSQL server, whose connections are not pooled.
	postgres bool
	// jsonTables tells that it has JSON_TABLE and JSON_STORAGE_SIZE.
	jsonTables bool
	sessions   *pool.Pool[*client.Bulk]
}

func openServer(ctx context.Context, url endpoint.URL) (*server, error) {
	s := &server{url: url, postgres: url.Can.Dialect == endpoint.PostgresDialect}
	// The sessions end with ctx and not with the pool, so that they can still send COM_QUIT when it closes.
	s.sessions = pool.New(pool.Unbounded, func(context.Context) (*client.Bulk, error) { return connect(ctx, url) }, (*client.Bulk).Quit)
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
	release func(error)
	stop    func() bool
}

func connect(ctx context.Context, url endpoint.URL) (*client.Bulk, error) {
	conn, err := client.ConnectBulk(ctx, url.Endpoints()[0], "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
		"SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES', innodb_lock_wait_timeout = 2")
	if err == nil {
		conn.Timeout = sumTimeout
	}
	return conn, err
}

func (s *server) borrow(ctx context.Context) (*session, error) {
	conn, release, err := s.sessions.Borrow(ctx)
	if err != nil {
		return nil, err
	}
	return &session{Bulk: conn, release: release, stop: context.AfterFunc(ctx, conn.Close)}, nil
}

// giveBack ends the loan. A session that has failed is closed at once: it may hold locks, and the pool would close it only later.
func (s *session) giveBack(failure error) {
	if !s.stop() {
		failure = context.Canceled
	}
	if failure != nil {
		s.Close()
	}
	s.release(failure)
}

func (s *server) do(ctx context.Context, work func(*client.Bulk) error) error {
	lent, err := s.borrow(ctx)
	if err != nil {
		return err
	}
	// The session also goes back after a panic, as closing the pool waits for it.
	err = errors.New("the work did not return")
	defer func() { lent.giveBack(err) }()
	err = work(lent.Bulk)
	return err
}

// scanStored is Scan with text in each column's own character set.
func scanStored(conn *client.Bulk, query string, visit func([][]byte) error) error {
	err := conn.Scan("SET character_set_results = NULL; "+query, visit)
	return cmp.Or(err, conn.Exec("SET character_set_results = utf8mb4"))
}

// tables lists the selected tables as the job does, through its connector.
func (s *server) tables(ctx context.Context, selected func(model.Name) bool) ([]*model.Table, error) {
	reader, err := connector.OpenReader(ctx, endpoint.ReaderSettings{URL: s.url})
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return reader.Tables(ctx, selected)
}
