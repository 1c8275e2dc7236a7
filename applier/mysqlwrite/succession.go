package mysqlwrite

import (
	"context"
	"fmt"
)

// Epoch implements endpoint.Succession.
func (s *Store) Epoch(ctx context.Context) (epoch int64, err error) {
	err = s.do(ctx, func() (err error) {
		if err = ensure(s.conn, map[string]string{"runners": createRunners, "documents": createDocuments}); err == nil {
			epoch, err = s.stored("")
		}
		return err
	})
	return epoch, err
}

// Raise implements endpoint.Succession.
func (s *Store) Raise(ctx context.Context, seen int64) (raised bool, err error) {
	err = s.do(ctx, func() error {
		if stored, err := s.stored(""); err != nil || stored != seen {
			return err
		}
		// A runner that is paused in a save holds the row until its session is ended.
		if err := seize(s.conn, s.lock); err != nil {
			return err
		}
		if err := s.conn.Exec(fmt.Sprintf("INSERT INTO binraft.runners VALUES (%s, %d) ON DUPLICATE KEY UPDATE epoch = IF(epoch = %d, epoch + 1, epoch)", s.name, seen+1, seen)); err != nil {
			return err
		}
		changed, err := s.conn.Value("ROW_COUNT()")
		raised = changed == "2" || changed == "1" && seen == 0
		return err
	})
	return raised, err
}
