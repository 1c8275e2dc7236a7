package write

import (
	"context"
	"fmt"
)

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
		if err := seize(s.conn, s.lock); err != nil {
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
