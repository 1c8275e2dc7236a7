// Package pool lends database sessions to concurrent callers. It adds one rule to puddle: a session
// whose work failed is in no known state, so it is closed and never lent again.
package pool

import (
	"context"
	"math"

	"github.com/jackc/puddle/v2"
)

// Unbounded is the size of a pool whose callers bound their own number.
const Unbounded = math.MaxInt32

// Pool is safe for concurrent use.
type Pool[S any] struct{ sessions *puddle.Pool[S] }

// New returns an empty pool of at most size sessions. The context that open gets
// ends with the pool, and not with the call that needed the session.
func New[S any](size int, open func(context.Context) (S, error), shut func(S)) *Pool[S] {
	// NewPool fails only for a size below 1.
	sessions, _ := puddle.NewPool(&puddle.Config[S]{Constructor: open, Destructor: shut, MaxSize: int32(max(size, 1))})
	return &Pool[S]{sessions}
}

// Do lends work the session that was used last, or a new one. It waits while the pool is full.
func (p *Pool[S]) Do(ctx context.Context, work func(S) error) error {
	session, err := p.sessions.Acquire(ctx)
	if err != nil {
		return err
	}
	// Also after a panic, for which Close would else wait forever.
	giveBack := session.Destroy
	defer func() { giveBack() }()
	if err = work(session.Value()); err == nil {
		giveBack = session.Release
	}
	return err
}

// Borrow is Do for work that spans several calls. The caller must call giveBack once, with the work's error.
func (p *Pool[S]) Borrow(ctx context.Context) (session S, giveBack func(error), err error) {
	lent, err := p.sessions.Acquire(ctx)
	if err != nil {
		return session, nil, err
	}
	return lent.Value(), func(err error) {
		if err == nil {
			lent.Release()
		} else {
			lent.Destroy()
		}
	}, nil
}

// Reset closes the idle sessions, and those on loan as they come back. The pool stays open.
func (p *Pool[S]) Reset() { p.sessions.Reset() }

// Close waits for the sessions on loan, and closes all.
func (p *Pool[S]) Close() { p.sessions.Close() }
