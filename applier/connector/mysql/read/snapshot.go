package read

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

const savepoint = "pinned"

// Snapshot reads tables as they were at one position. It is safe for concurrent use.
type Snapshot struct {
	// Position is empty on a server without GTIDs.
	Position gtid.Set

	reader   *Reader
	sessions []*client.Bulk
	idle     chan *client.Bulk
	// lost ends once a session has, as no other can take its place.
	lost context.Context
	lose context.CancelFunc

	// keeper holds a read lock on the kept tables, which have no transactions.
	keeper      *client.Bulk
	kept        map[model.Name]bool
	keeperMutex sync.Mutex
}

// Tables returns the present definitions.
func (s *Snapshot) Tables(ctx context.Context, selected func(model.Name) bool) ([]*model.Table, error) {
	return s.reader.Tables(ctx, selected)
}

// Split divides a table by its present rows. The tasks cover those of any other time too.
func (s *Snapshot) Split(ctx context.Context, table *model.Table) (tasks []endpoint.Cursor, rows int64, err error) {
	return s.reader.Split(ctx, table)
}

// Read passes the rest of a task to emit. It waits while all sessions are busy.
func (s *Snapshot) Read(ctx context.Context, table *model.Table, from endpoint.Cursor, emit func(endpoint.Page) error) error {
	lend := func(work func(*client.Bulk) error) error { return s.Do(ctx, work) }
	return read(lend, table, from, func(page endpoint.Page) error {
		if s.kept[table.Name] {
			if err := s.requireLock(ctx); err != nil {
				return fmt.Errorf("the read lock on %s was lost: %w", table.Name, err)
			}
		}
		return emit(page)
	})
}

func (s *Snapshot) requireLock(ctx context.Context) error {
	s.keeperMutex.Lock()
	defer s.keeperMutex.Unlock()
	return during(ctx, s.keeper, func(conn *client.Bulk) error { return conn.Exec("DO 0") })
}

// Do runs work on one of the snapshot's sessions.
func (s *Snapshot) Do(ctx context.Context, work func(*client.Bulk) error) error {
	var conn *client.Bulk
	select {
	case conn = <-s.idle:
	case <-ctx.Done():
		return ctx.Err()
	case <-s.lost.Done():
		return endpoint.Retryable(errors.New("the snapshot has ended"))
	}
	intact := false
	err := during(ctx, conn, func(conn *client.Bulk) error {
		workErr := work(conn)
		// This lets go of the table's metadata lock, and keeps the snapshot.
		err := conn.Exec("ROLLBACK TO SAVEPOINT " + savepoint)
		if intact = err == nil; workErr != nil {
			return workErr
		}
		return err
	})
	if intact && ctx.Err() == nil {
		s.idle <- conn
	} else {
		s.lose()
	}
	return err
}

// Close ends the snapshot and its locks, and leaves its Reader open.
func (s *Snapshot) Close() {
	s.lose()
	for drained := false; !drained; {
		select {
		case conn := <-s.idle:
			conn.Quit()
		default:
			drained = true
		}
	}
	for _, conn := range s.sessions {
		conn.Close()
	}
	if s.keeper != nil {
		s.keeper.Close()
	}
}
