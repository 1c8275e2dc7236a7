package read

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

const (
	locklessTries = 40
	// The pause between tries at a lock grows, as each holds up the tables' writers for a second.
	firstLockPause, longestLockPause = time.Second, 30 * time.Second
)

// Pin opens a snapshot of so many sessions, in which the named tables stand at exactly its Position. On a
// server that never pauses, that takes a brief read lock, for which Pin keeps trying until ctx ends.
// Tables without transactions stay locked until Close.
func (r *Reader) Pin(ctx context.Context, tables []model.Name, sessions int, log logrus.FieldLogger) (*endpoint.Snapshot, error) {
	life, end := context.WithCancel(r.life)
	s := &Snapshot{Reader: r, live: r, end: end, idle: make(chan *client.Bulk, max(sessions, 1)), locked: map[model.Name]bool{}}
	s.lost, s.lose = context.WithCancel(life)
	// ctx bounds only the pinning. The sessions outlive it.
	stop := context.AfterFunc(ctx, end)
	err := s.pin(life, r, tables, log)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("cannot take a snapshot of the source: %w", err)
	}
	for _, conn := range s.sessions {
		s.idle <- conn
	}
	return &endpoint.Snapshot{Reader: s, Seeker: s, Position: s.Position, Locks: len(s.locked) > 0, Do: s.Do}, nil
}

// pin opens the sessions, which end with ctx.
func (s *Snapshot) pin(ctx context.Context, r *Reader, tables []model.Name, log logrus.FieldLogger) error {
	for range cap(s.idle) {
		conn, err := r.raw.connect(ctx)
		if err != nil {
			return err
		}
		s.sessions = append(s.sessions, conn)
	}
	conn, err := r.plain.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Quit()
	return during(ctx, conn, func(conn *client.Bulk) error {
		if err := s.lockNonTransactional(ctx, r, conn, tables, log); err != nil {
			return err
		}
		mode, err := conn.Value("@@global.gtid_mode")
		for try := 0; err == nil && mode == "ON" && try < locklessTries; try++ {
			var exact bool
			if exact, err = s.openUnlocked(conn); exact {
				return nil
			}
			time.Sleep(time.Millisecond)
		}
		if err != nil {
			return err
		}
		if err := lock(ctx, conn, slices.DeleteFunc(slices.Clone(tables), func(name model.Name) bool { return s.locked[name] }), log); err != nil {
			return err
		}
		if mode != "OFF" {
			if s.Position, err = conn.GTIDs("gtid_executed"); err != nil {
				return err
			}
		}
		if err := s.open(); err != nil {
			return err
		}
		// That this succeeds also proves that the lock was held throughout.
		return conn.Exec("UNLOCK TABLES")
	})
}

// openUnlocked tells whether nothing committed, or began to, while the sessions opened.
func (s *Snapshot) openUnlocked(conn *client.Bulk) (exact bool, err error) {
	if s.Position, err = conn.GTIDs("gtid_executed"); err != nil {
		return false, err
	}
	if err := s.open(); err != nil {
		return false, err
	}
	after, err := conn.Holdings()
	return err == nil && after.Equal(s.Position), err
}

func (s *Snapshot) open() error {
	var group errgroup.Group
	for _, conn := range s.sessions {
		group.Go(func() error {
			_, err := conn.Run([]byte("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY; SAVEPOINT " + savepoint))
			return err
		})
	}
	return group.Wait()
}

// lockNonTransactional locks those of the tables whose engines have no snapshots.
func (s *Snapshot) lockNonTransactional(ctx context.Context, r *Reader, conn *client.Bulk, tables []model.Name, log logrus.FieldLogger) (err error) {
	named, schemas := map[model.Name]bool{}, map[string]bool{"''": true}
	for _, name := range tables {
		named[name], schemas[sqllex.QuoteString(name.Schema)] = true, true
	}
	if err := conn.Scan("SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA IN ("+strings.Join(slices.Collect(maps.Keys(schemas)), ",")+
		") AND ENGINE IN (SELECT ENGINE FROM information_schema.ENGINES WHERE TRANSACTIONS = 'NO')", func(row [][]byte) error {
		if name := (model.Name{Schema: string(row[0]), Table: string(row[1])}); named[name] {
			s.locked[name] = true
		}
		return nil
	}); err != nil || len(s.locked) == 0 {
		return err
	}
	locked := slices.SortedFunc(maps.Keys(s.locked), model.Name.Compare)
	log.WithField("tables", locked).Warn("these tables have no transactions, so writes to them wait until they are copied")
	if s.lockHolder, err = r.plain.connect(ctx); err != nil {
		return err
	}
	return lock(ctx, s.lockHolder, locked, log)
}

// lock waits until the tables have no open writes, and keeps new ones out.
func lock(ctx context.Context, conn *client.Bulk, tables []model.Name, log logrus.FieldLogger) error {
	if len(tables) == 0 {
		return nil
	}
	terms := make([]string, len(tables))
	for i, name := range tables {
		terms[i] = name.Quoted() + " READ"
	}
	terms = slices.Compact(slices.Sorted(slices.Values(terms)))
	for pauses := clock.Backoff(firstLockPause, longestLockPause); ; {
		pause := pauses.NextBackOff()
		err := conn.Exec("SET lock_wait_timeout = 1", "LOCK TABLES "+strings.Join(terms, ","))
		switch client.ErrorCode(err) {
		case mysql.ER_DBACCESS_DENIED_ERROR, mysql.ER_TABLEACCESS_DENIED_ERROR:
			return fmt.Errorf("it takes a read lock on the tables; GRANT LOCK TABLES on their schemas to the source's user: %w", err)
		case mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK:
			log.WithField("retry_in", pause).Warn("an open transaction on the source keeps its tables from being locked for a snapshot")
		default:
			return err
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}
