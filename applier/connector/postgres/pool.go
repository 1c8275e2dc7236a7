package postgres

import (
	"context"
	"sync"

	"binraft/applier/endpoint"
)

// pool has as many sessions as it has had callers at once.
type pool struct {
	url endpoint.URL
	// prepare readies a new session.
	prepare func(context.Context, *Conn) error

	mu   sync.Mutex
	idle []*Conn
}

// with lends a session to work. One whose work failed is in no known state, and is closed.
func (p *pool) with(ctx context.Context, work func(*Conn) error) error {
	conn, err := p.take(ctx)
	if err != nil {
		return err
	}
	if err := work(conn); err != nil {
		conn.Close()
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, conn)
	return nil
}

func (p *pool) take(ctx context.Context) (*Conn, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		conn := p.idle[last]
		p.idle = p.idle[:last]
		return conn, nil
	}
	p.mu.Unlock()
	conn, err := connectAgain(ctx, p.url)
	if err != nil {
		return nil, err
	}
	if err := p.prepare(ctx, conn); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// drain closes the idle sessions.
func (p *pool) drain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.idle {
		conn.Close()
	}
	p.idle = nil
}
