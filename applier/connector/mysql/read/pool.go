package read

import (
	"context"
	"errors"

	"github.com/go-mysql-org/go-mysql/mysql"

	"cmp"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/pool"
)

var errClosed = errors.New("the source's reader is closed")

// sessionPool lends sessions of one kind. It opens another rather than wait, so its callers bound their number.
type sessionPool struct {
	*pool.Pool[*client.Bulk]
	life context.Context
	// connect opens such a session outside the pool. It ends with the context.
	connect func(context.Context) (*client.Bulk, error)
}

// newSessionPool returns a pool whose sessions end with life. setUp may be nil.
func newSessionPool(life context.Context, server client.Endpoint, setUp func(*client.Bulk) error) sessionPool {
	connect := func(ctx context.Context) (*client.Bulk, error) {
		conn, err := client.ConnectBulk(ctx, server)
		if err == nil && setUp != nil {
			if err = setUp(conn); err != nil {
				conn.Close()
			}
		}
		return conn, classify(ctx, err)
	}
	// The pool's own context ends as its Close begins, which would drop the idle sessions before they send COM_QUIT.
	open := func(context.Context) (*client.Bulk, error) { return connect(life) }
	return sessionPool{pool.New(pool.Unbounded, open, (*client.Bulk).Quit), life, connect}
}

func (p sessionPool) do(ctx context.Context, work func(*client.Bulk) error) error {
	if p.life.Err() != nil {
		return cmp.Or(ctx.Err(), errClosed)
	}
	return p.Do(ctx, func(conn *client.Bulk) error { return during(ctx, conn, work) })
}

// ask is do for work that has a result.
func ask[T any](ctx context.Context, p sessionPool, work func(*client.Bulk) (T, error)) (result T, err error) {
	err = p.do(ctx, func(conn *client.Bulk) (err error) {
		result, err = work(conn)
		return err
	})
	return result, err
}

// during runs work, and closes its session if ctx ends first.
func during(ctx context.Context, conn *client.Bulk, work func(*client.Bulk) error) error {
	stop := context.AfterFunc(ctx, conn.Close)
	err := work(conn)
	if !stop() {
		return ctx.Err()
	}
	return classify(ctx, err)
}

// classify marks the errors after which a job should try again.
func classify(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case client.Retryable(err) || client.ErrorCode(err) == mysql.ER_TABLE_DEF_CHANGED:
		return endpoint.Retryable(err)
	}
	return err
}
