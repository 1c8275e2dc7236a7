package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// A writer's open transaction locks its row of applied, so the epochs are kept apart from it.
const ownTablesSQL = `
CREATE TABLE IF NOT EXISTS binraft.jobs (job text PRIMARY KEY, epoch bigint NOT NULL, previous bigint NOT NULL);
CREATE TABLE IF NOT EXISTS binraft.documents (job text, name text, body bytea NOT NULL, PRIMARY KEY (job, name));
CREATE TABLE IF NOT EXISTS binraft.fences (job text, shard integer, epoch bigint NOT NULL, PRIMARY KEY (job, shard));
CREATE TABLE IF NOT EXISTS binraft.applied (job text, shard integer, source integer, gtids text NOT NULL, PRIMARY KEY (job, shard, source))`

// holdersSQL finds the sessions that hold the advisory lock $1.
const holdersSQL = ` FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1
	AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND classid::bigint << 32 | objid::bigint = $1`

// lockKey names an advisory lock. Sessions hold them shared, as marks by which others find them.
func lockKey(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "binraft %#v", parts))
	return strconv.FormatUint(binary.BigEndian.Uint64(sum[:])>>1, 10)
}

func (c *Conn) hasOwnTables(ctx context.Context) (bool, error) {
	return c.finds(ctx, "SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'applied'", model.OwnSchema)
}

func (c *Conn) createOwnTables(ctx context.Context) error {
	if has, err := c.hasOwnTables(ctx); err != nil || has {
		return err
	}
	err := c.transact(ctx, func() error {
		// IF NOT EXISTS alone fails when two jobs start at once.
		if err := c.Exec(ctx, "SELECT pg_advisory_xact_lock("+lockKey("tables")+")"); err != nil {
			return err
		}
		if err := c.createSchema(ctx, model.OwnSchema); err != nil {
			return err
		}
		return c.Exec(ctx, ownTablesSQL)
	})
	if err != nil {
		return fmt.Errorf("create the schema %s, which needs CREATE on the database: %w", model.OwnSchema, err)
	}
	return nil
}

// Store keeps a job's checkpoint in the schema binraft.
type Store struct {
	job string

	mu    sync.Mutex
	conn  *Conn
	epoch int64
}

// OpenStore connects, and creates nothing.
func OpenStore(ctx context.Context, url endpoint.URL, jobName string) (*Store, error) {
	conn, err := Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	return &Store{job: jobName, conn: conn}, nil
}

// Close implements endpoint.Store.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conn.Close()
}

// Claim implements endpoint.Store. Keeping the previous epoch lets a runner repeat a claim whose reply it lost.
func (s *Store) Claim(ctx context.Context, had int64) (int64, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.conn.createOwnTables(ctx); err != nil {
		return 0, err
	}
	rows, err := s.conn.Query(ctx, `INSERT INTO binraft.jobs AS j VALUES ($1, $2::bigint + 1, $2) ON CONFLICT (job)
		DO UPDATE SET epoch = j.epoch + 1, previous = $2 WHERE $2 IN (0, j.epoch, j.previous) RETURNING epoch`, s.job, strconv.FormatInt(had, 10))
	if err != nil {
		return 0, err
	} else if len(rows) == 0 {
		return 0, endpoint.ErrTakenOver
	}
	if s.epoch, err = strconv.ParseInt(rows[0][0].Text, 10, 64); err != nil {
		return 0, err
	}
	return s.epoch, s.conn.Exec(ctx, "SELECT pg_advisory_lock_shared("+lockKey("runner", s.job, rows[0][0].Text)+")")
}

// Running tells whether the runner that claimed the job last is still connected.
func (s *Store) Running(ctx context.Context) (bool, error) {
	epoch, err := s.Epoch(ctx)
	if err != nil || epoch == 0 {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn.finds(ctx, "SELECT"+holdersSQL, lockKey("runner", s.job, strconv.FormatInt(epoch, 10)))
}

// read runs a statement on the job's rows, of which there are none before the tables are made.
func (s *Store) read(ctx context.Context, sql string) ([]model.Row, error) {
	if s.epoch == 0 { // a claim has made them
		if has, err := s.conn.hasOwnTables(ctx); err != nil || !has {
			return nil, err
		}
	}
	return s.conn.Query(ctx, sql, s.job)
}

// Load implements endpoint.Store.
func (s *Store) Load(ctx context.Context) (map[string][]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rows, err := s.read(ctx, "SELECT name, encode(body, 'hex') FROM binraft.documents WHERE job = $1 AND name <> "+requestsName)
	if err != nil {
		return nil, err
	}
	documents := map[string][]byte{}
	for _, row := range rows {
		if documents[row[0].Text], err = hex.DecodeString(row[1].Text); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// Save implements endpoint.Store. It is one statement, so a runner that hangs holds no lock.
func (s *Store) Save(ctx context.Context, documents map[string][]byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	sql := "SELECT FROM binraft.jobs WHERE job = $1 AND epoch = $2"
	args := []string{s.job, strconv.FormatInt(s.epoch, 10)}
	var values []string
	for name, body := range documents {
		args = append(args, name, hex.EncodeToString(body))
		values = append(values, fmt.Sprintf("($%d, decode($%d, 'hex'))", len(args)-1, len(args)))
	}
	if len(values) > 0 {
		sql = "WITH claim AS (" + sql + " FOR SHARE), saved AS (INSERT INTO binraft.documents SELECT $1, d.* FROM claim, (VALUES " +
			strings.Join(values, ", ") + ") d ON CONFLICT (job, name) DO UPDATE SET body = excluded.body) SELECT FROM claim"
	}
	claimed, err := s.conn.finds(ctx, sql, args...)
	if err == nil && !claimed {
		return endpoint.ErrTakenOver
	}
	return err
}

// Reset implements endpoint.Store.
func (s *Store) Reset(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.conn.transact(ctx, func() error {
		if _, err := s.read(ctx, "UPDATE binraft.jobs SET epoch = epoch + 1, previous = 0 WHERE job = $1"); err != nil {
			return err
		}
		_, err := s.read(ctx, "DELETE FROM binraft.documents WHERE job = $1")
		return err
	})
}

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
