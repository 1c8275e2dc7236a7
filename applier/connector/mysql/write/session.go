package write

import (
	"errors"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

const (
	// statementBytes ends a multi-row statement, and sends the script, unless the target's packets are smaller.
	statementBytes = 512 << 10
	// A source may hold any date, and 0 as an AUTO_INCREMENT value. Strict mode keeps the target from silently changing other values.
	nonStrictMode = "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION'"
	strictMode    = "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION,STRICT_ALL_TABLES'"
)

// errRowCount is a statement that found more or fewer rows than it did on the source.
var errRowCount = errors.New("the target's rows are not those that the source had")

// session is a connection, and the script of statements that it has yet to send.
// Foreign keys are off, except for a statement that is to cascade.
type session struct {
	writer *Writer
	slot   int // 0 for the control session
	conn   *client.Bulk

	// strictness is known once the session has been set up for DDL.
	strictness *Strictness

	sql      []byte
	expected []expectation
	// ends has the offset in sql at which each statement ends.
	ends []int
}

// expectation is how a statement must end. Its zero value takes any success.
type expectation struct {
	rows      int
	otherwise error // nil if rows does not matter
}

func exactlyIf(required bool, rows int) expectation {
	if !required {
		return expectation{}
	}
	return expectation{rows: rows, otherwise: errRowCount}
}

func (s *session) connect() (err error) {
	w := s.writer
	if s.conn, err = client.ConnectBulk(w.life, w.URL.Endpoints()[0]); err != nil {
		return err
	}
	// READ COMMITTED takes few gap locks, by which independent workers would block each other.
	return s.conn.Exec(strictMode+", foreign_key_checks = 0, default_storage_engine = InnoDB, @binraft_job = "+sqllex.QuoteString(w.Job),
		"SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE")
}

// ready connects on first use.
func (s *session) ready() error {
	if s.conn != nil {
		return nil
	}
	err := s.connect()
	if err == nil {
		err = s.register()
	}
	if err != nil {
		s.conn = nil
	}
	return err
}

// start begins a statement, for the caller to append to sql.
func (s *session) start(text string) {
	if len(s.expected) > 0 {
		s.sql = append(s.sql, ';')
	}
	s.sql = append(s.sql, text...)
}

// finish ends a statement.
func (s *session) finish(expected expectation) error {
	s.expected, s.ends = append(s.expected, expected), append(s.ends, len(s.sql))
	if s.full() || !s.writer.recorded {
		return s.send()
	}
	return nil
}

// full tells a script that is to take no further row.
func (s *session) full() bool {
	limit := s.writer.packetBytes
	return len(s.sql) >= statementBytes || limit > 0 && len(s.sql) >= limit/2
}

// add is a whole statement of which nothing is expected.
func (s *session) add(statement string) error {
	s.start(statement)
	return s.finish(expectation{})
}

// send runs the script.
func (s *session) send() error {
	if len(s.expected) == 0 {
		return nil
	}
	defer s.discard()
	results, err := s.conn.RunScript(s.sql, s.ends)
	for i, result := range results {
		if expected := s.expected[i]; expected.otherwise != nil && result.Rows != uint64(expected.rows) {
			return expected.otherwise
		}
	}
	return err
}

func (s *session) discard() {
	s.sql, s.expected, s.ends = s.sql[:0], s.expected[:0], s.ends[:0]
	if cap(s.sql) > 4*statementBytes {
		s.sql = nil
	}
}

// begin opens a transaction, whose first write is the checkpoint.
func (s *session) begin(origin gtid.GTID, executed string) error {
	if err := s.add("BEGIN"); err != nil {
		return err
	}
	return s.mark(origin, executed)
}

// commit sends COMMIT only once all before it has ended as expected.
func (s *session) commit() error {
	if err := s.send(); err != nil {
		return err
	}
	if err := s.writer.checkProxied(); err != nil {
		return err
	}
	return s.conn.Exec("COMMIT")
}

// undo rolls back, and restores what a script that broke off may have left set.
func (s *session) undo(rollback string) error {
	s.discard()
	return s.conn.Exec(rollback, strictMode+", foreign_key_checks = 0")
}

// isPermanent tells an error of the statement itself: the session is still usable, and a plain retry would fail again.
func isPermanent(err error) bool {
	return err != nil && !client.Retryable(err) && !endpoint.IsRetryable(err) && !errors.Is(err, endpoint.ErrTakenOver)
}
