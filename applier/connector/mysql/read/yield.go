package read

import (
	"context"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

// yieldSeconds leaves a read that is nearly done the time to end by itself, as it cannot resume.
const yieldSeconds = "10"

var errYielded = errors.New("a statement on the source waited for the table, with its writers behind it, so the copy has let go of it")

// yielding runs a statement that holds a table's metadata lock for as long as the target takes to accept its rows.
// DDL would wait for that lock, and every other use of the table for the DDL. So the statement ends once a read of the table has had to wait for yieldSeconds.
func (r *Reader) yielding(ctx context.Context, table model.Name, run func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		for clock.Sleep(ctx, time.Second) == nil {
			// Any other failure is the statement's to report.
			if client.ErrorCode(r.probe(ctx, table)) == mysql.ER_LOCK_WAIT_TIMEOUT {
				stop(errYielded)
			}
		}
	}()
	err := run(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errYielded) {
		return endpoint.Retryable(errYielded)
	}
	return err
}

// probe reads no row of a table, once a second, until that fails.
func (r *Reader) probe(ctx context.Context, table model.Name) error {
	conn, err := r.plain.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Quit()
	for err = conn.Exec("SET lock_wait_timeout = " + yieldSeconds); err == nil; {
		if err = conn.Exec("DO (SELECT 1 FROM " + table.Quoted() + " LIMIT 0)"); err == nil {
			err = clock.Sleep(ctx, time.Second)
		}
	}
	return err
}
