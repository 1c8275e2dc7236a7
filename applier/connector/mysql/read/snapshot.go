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
	// Tables and Split are those of the live tables. The tasks of a split cover the rows of any other time too.
	endpoint.Reader
	live *Reader
	// Position is empty on a server without GTIDs.
	Position gtid.Set

	// end closes every session.
	end context.CancelFunc
	// These are no pool: all are opened at Position, and none can be opened later.
	sessions []*client.Bulk
	idle     chan *client.Bulk
	// lost ends when a session breaks, as no other can take its place.
	lost context.Context
	lose context.CancelFunc

	// lockHolder holds a read lock on the locked tables, which have no transactions.
	lockHolder      *client.Bulk
	locked          map[model.Name]bool
	lockHolderMutex sync.Mutex
}

// Read passes the rest of a task to emit. It waits while all sessions are busy.
func (s *Snapshot) Read(ctx context.Context, table *model.Table, from endpoint.Cursor, emit func(endpoint.Page) error) error {
	return s.live.read(ctx, s.Do, table, from, func(page endpoint.Page) error {
		if err := s.requireLock(ctx, table.Name); err != nil {
			return err
		}
		return emit(page)
	})
}

// requireLock fails if a table without transactions may have changed since the snapshot was taken.
func (s *Snapshot) requireLock(ctx context.Context, table model.Name) error {
	if !s.locked[table] {
		return nil
	}
	s.lockHolderMutex.Lock()
	defer s.lockHolderMutex.Unlock()
	if err := during(ctx, s.lockHolder, func(conn *client.Bulk) error { return conn.Exec("DO 0") }); err != nil {
		return fmt.Errorf("the read lock on %s was lost: %w", table, err)
	}
	return nil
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
	defer s.end()
	for {
		select {
		case conn := <-s.idle:
			conn.Quit()
		default:
			return
		}
	}
}
