package write

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
)

const (
	createRunners = `CREATE TABLE IF NOT EXISTS binraft.runners (
	job VARBINARY(64) NOT NULL PRIMARY KEY, epoch BIGINT NOT NULL) ENGINE = InnoDB`
	createDocuments = `CREATE TABLE IF NOT EXISTS binraft.documents (
	job VARBINARY(64) NOT NULL, name VARBINARY(64) NOT NULL, piece INT NOT NULL, body MEDIUMBLOB NOT NULL,
	PRIMARY KEY (job, name, piece)) ENGINE = InnoDB`
	// pieceBytes keeps each statement within the max_allowed_packet of most servers.
	pieceBytes = 1 << 20
)

// Store keeps a job's checkpoint in schema binraft.
type Store struct {
	mutex sync.Mutex
	conn  *client.Bulk
	// job is the condition for the job's rows.
	name, job, lock string
	epoch           int64
}

// OpenStore connects. The connection ends with ctx.
func OpenStore(ctx context.Context, url endpoint.URL, jobName string) (*Store, error) {
	conn, err := client.ConnectBulk(ctx, url.Endpoints()[0], "SET SESSION TRANSACTION READ WRITE")
	if err != nil {
		return nil, classify(err)
	}
	return StoreOn(conn, jobName), nil
}

// StoreOn returns a store that uses a session of the caller's.
func StoreOn(conn *client.Bulk, jobName string) *Store {
	name := sqllex.QuoteString(jobName)
	return &Store{conn: conn, name: name, job: "job = " + name, lock: lockName(jobName, "store", 0)}
}

// Close drops the connection.
func (s *Store) Close() { s.conn.Close() }

// do runs one operation, and leaves no transaction open.
func (s *Store) do(ctx context.Context, operation func() error) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	defer context.AfterFunc(ctx, s.conn.Close)()
	err := operation()
	if err != nil {
		_ = s.conn.Exec("ROLLBACK")
	}
	return classify(err)
}

// stored returns the epoch of the latest claim.
func (s *Store) stored(locking string) (int64, error) {
	rows, err := s.conn.Query("SELECT epoch FROM binraft.runners WHERE " + s.job + locking)
	if err != nil || len(rows) == 0 {
		return 0, err
	}
	return strconv.ParseInt(rows[0]["epoch"], 10, 64)
}

func (s *Store) verify(locking string) error {
	stored, err := s.stored(locking)
	if err == nil && stored != s.epoch {
		return endpoint.ErrTakenOver
	}
	return err
}

// Claim implements endpoint.Store. A runner that reconnects keeps its epoch, so a lost reply cannot cost it the job.
func (s *Store) Claim(ctx context.Context, had int64) (int64, error) {
	err := s.do(ctx, func() (err error) {
		if err := ensure(s.conn, map[string]string{"runners": createRunners, "documents": createDocuments}); err != nil {
			return err
		}
		if s.epoch = had; had == 0 {
			s.epoch, err = s.raise()
			return err
		}
		if err := s.verify(""); err != nil {
			return err
		}
		if err := takeOverLock(s.conn, s.lock); err != nil {
			return err
		}
		return s.verify("")
	})
	return s.epoch, err
}

// raise increments the epoch, which shuts out the present runner, and runs the statements in the same transaction.
func (s *Store) raise(statements ...string) (int64, error) {
	if err := takeOverLock(s.conn, s.lock); err != nil {
		return 0, err
	}
	if err := s.conn.Exec("BEGIN", "INSERT INTO binraft.runners VALUES ("+s.name+", 1) ON DUPLICATE KEY UPDATE epoch = epoch + 1"); err != nil {
		return 0, err
	}
	epoch, err := s.stored("")
	if err != nil {
		return 0, err
	}
	return epoch, s.conn.Exec(append(statements, "COMMIT")...)
}

// Load implements endpoint.Store.
func (s *Store) Load(ctx context.Context) (map[string][]byte, error) {
	documents := map[string][]byte{}
	return documents, s.do(ctx, func() error {
		err := s.conn.Scan("SELECT name, body FROM binraft.documents WHERE "+s.job+" AND name <> "+requestsName+" ORDER BY name, piece", func(columns [][]byte) error {
			documents[string(columns[0])] = append(documents[string(columns[0])], columns[1]...)
			return nil
		})
		if catalog.IsMissing(err) {
			return nil
		}
		return err
	})
}

// Save implements endpoint.Store.
func (s *Store) Save(ctx context.Context, documents map[string][]byte) error {
	return s.do(ctx, func() error {
		if len(documents) == 0 {
			return s.verify("")
		}
		if err := s.conn.Exec("BEGIN"); err != nil {
			return err
		}
		if err := s.verify(" FOR UPDATE"); err != nil {
			return err
		}
		for name, body := range documents {
			if err := s.write(sqllex.QuoteString(name), body); err != nil {
				return err
			}
		}
		return s.conn.Exec("COMMIT")
	})
}

func (s *Store) write(name string, body []byte) error {
	pieces := slices.Collect(slices.Chunk(body, pieceBytes))
	// Gap locks would let two jobs on one server deadlock, so only rows that exist are deleted.
	rows, err := s.conn.Query(fmt.Sprintf("SELECT piece FROM binraft.documents WHERE %s AND name = %s AND piece >= %d", s.job, name, len(pieces)))
	for i := 0; err == nil && i < len(rows); i++ {
		err = s.conn.Exec(fmt.Sprintf("DELETE FROM binraft.documents WHERE %s AND name = %s AND piece = %s", s.job, name, rows[i]["piece"]))
	}
	for i := 0; err == nil && i < len(pieces); i++ {
		sql := fmt.Appendf(nil, "INSERT INTO binraft.documents VALUES (%s, %s, %d, _binary", s.name, name, i)
		_, err = s.conn.RunLong(append(sqllex.AppendString(sql, string(pieces[i])), ") ON DUPLICATE KEY UPDATE body = VALUES(body)"...))
	}
	return err
}

// Reset implements endpoint.Store.
func (s *Store) Reset(ctx context.Context) error {
	return s.do(ctx, func() error {
		if _, err := s.raise("DELETE FROM binraft.documents WHERE " + s.job); !catalog.IsMissing(err) {
			return err
		}
		return nil
	})
}

// Running tells whether a runner is connected.
func (s *Store) Running(ctx context.Context) (running bool, err error) {
	err = s.do(ctx, func() error {
		holder, err := s.conn.Value("IS_USED_LOCK(" + s.lock + ")")
		running = holder != ""
		return err
	})
	return running, err
}

// Epoch implements endpoint.Epochs.
func (s *Store) Epoch(ctx context.Context) (epoch int64, err error) {
	err = s.do(ctx, func() (err error) {
		if err = ensure(s.conn, map[string]string{"runners": createRunners, "documents": createDocuments}); err == nil {
			epoch, err = s.stored("")
		}
		return err
	})
	return epoch, err
}

// Raise implements endpoint.Epochs.
func (s *Store) Raise(ctx context.Context, seen int64) (raised bool, err error) {
	err = s.do(ctx, func() error {
		if stored, err := s.stored(""); err != nil || stored != seen {
			return err
		}
		// A runner that is paused in a save holds the row until its session is ended.
		if err := takeOverLock(s.conn, s.lock); err != nil {
			return err
		}
		statement := fmt.Sprintf("UPDATE binraft.runners SET epoch = epoch + 1 WHERE %s AND epoch = %d", s.job, seen)
		if seen == 0 {
			statement = "INSERT IGNORE INTO binraft.runners VALUES (" + s.name + ", 1)"
		}
		done, err := s.conn.Run([]byte(statement))
		raised = err == nil && done[0].Rows == 1
		return err
	})
	return raised, err
}
