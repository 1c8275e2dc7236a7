package read

import (
	"context"
	"errors"
	"sync"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

var errClosed = errors.New("the source's reader is closed")

// pool keeps idle sessions. It opens another rather than wait, so its callers bound their number.
type pool struct {
	// life ends every session of the pool.
	life   context.Context
	server client.Endpoint
	setUp  func(*client.Bulk) error

	mutex sync.Mutex
	idle  []*client.Bulk
	keep  int
}

// connect opens a session that outlives ctx, which bounds only the login.
func (p *pool) connect(ctx context.Context) (*client.Bulk, error) {
	if p.life.Err() != nil {
		return nil, errClosed
	}
	type result struct {
		conn *client.Bulk
		err  error
	}
	done := make(chan result)
	go func() {
		conn, err := client.ConnectBulk(p.life, p.server)
		if err == nil && p.setUp != nil {
			if err = p.setUp(conn); err != nil {
				conn.Close()
			}
		}
		select {
		case done <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Quit()
			}
		}
	}()
	select {
	case r := <-done:
		return r.conn, classify(ctx, r.err)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pool) do(ctx context.Context, work func(*client.Bulk) error) (err error) {
	var conn *client.Bulk
	p.mutex.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		conn, p.idle = p.idle[last], p.idle[:last]
	}
	p.mutex.Unlock()
	if conn == nil {
		if conn, err = p.connect(ctx); err != nil {
			return err
		}
	}
	if err := during(ctx, conn, work); err != nil {
		conn.Close()
		return err
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) < p.keep {
		p.idle = append(p.idle, conn)
	} else {
		conn.Quit()
	}
	return nil
}

func (p *pool) close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, conn := range p.idle {
		conn.Quit()
	}
	p.idle, p.keep = nil, 0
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
	case client.Transient(err) || client.ErrorCode(err) == mysql.ER_TABLE_DEF_CHANGED:
		return endpoint.Retryable(err)
	}
	return err
}
