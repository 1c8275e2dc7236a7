package checkpoint

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Exactly once, a save commits all that has been written since the last one. So a Keeper may
// be saved only while its State tells of all that, and nobody else's writes may be among it.

// Transaction is a runner's open transaction, at which the job's Keeper and those of its resyncs take turns.
// A turn lasts from a Keeper's first write to its next Save or Abort, so each saves as soon as it has written.
type Transaction struct {
	endpoint.Transaction
	turn *semaphore.Weighted
}

// NewTransaction returns nil for a store that has none.
func NewTransaction(store endpoint.StoreParts) *Transaction {
	if store.Transaction == nil {
		return nil
	}
	return &Transaction{store.Transaction, semaphore.NewWeighted(1)}
}

// turn is a Keeper's part in a Transaction.
type turn struct {
	// Transaction is nil unless the job writes exactly once.
	Transaction *Transaction
	hasTurn     atomic.Bool
	// committing is held during Commit, and guards its failure.
	committing sync.Mutex
	failure    error
}

// ExactlyOnce tells whether writes commit with the checkpoint.
func (t *turn) ExactlyOnce() bool { return t.Transaction != nil }

// Uncommitted tells whether a Save or an Abort is owed.
func (t *turn) Uncommitted() bool { return t.hasTurn.Load() }

func (t *turn) takeTurn(ctx context.Context) error {
	if !t.ExactlyOnce() || t.Uncommitted() {
		return nil
	}
	err := t.Transaction.turn.Acquire(ctx, 1)
	t.hasTurn.Store(err == nil)
	return err
}

func (t *turn) endTurn() {
	if t.hasTurn.Swap(false) {
		t.Transaction.turn.Release(1)
	}
}

// InTurn returns a writer whose calls wait for this Keeper's turn.
func (k *Keeper) InTurn(writer endpoint.WriterParts) endpoint.WriterParts {
	if !k.ExactlyOnce() {
		return writer
	}
	inTurn := writer.Intercept(func(ctx context.Context, _ bool, call func(context.Context) error) error {
		if err := k.takeTurn(ctx); err != nil {
			return err
		}
		return call(ctx)
	})
	inTurn.Writer = preparesFreely{inTurn.Writer, writer.Writer}
	return inTurn
}

// preparesFreely takes no turn for Prepare, which sends nothing and which no save need follow.
type preparesFreely struct {
	endpoint.Writer
	direct endpoint.Writer
}

func (w preparesFreely) Prepare(ctx context.Context, table *model.Table) (endpoint.Found, error) {
	return w.direct.Prepare(ctx, table)
}

// Commit lets one worker of a copy at a time write a page and note it in the State, and then saves.
// After a failure it commits no other, as that would commit a part of the failed page too.
func (k *Keeper) Commit(ctx context.Context, write func() error) error {
	k.committing.Lock()
	defer k.committing.Unlock()
	if k.failure == nil {
		k.failure = write()
	}
	if k.failure == nil {
		k.failure = k.Save(ctx)
	}
	return k.failure
}

// SaveAtEnd is the last Save of work with that outcome. Where a failure has left writes uncommitted, it takes those back instead.
func (k *Keeper) SaveAtEnd(ctx context.Context, outcome error) (err error) {
	if outcome == nil || !k.Uncommitted() {
		err = k.Save(ctx)
	}
	if k.Uncommitted() {
		k.Transaction.Abort(context.WithoutCancel(ctx))
		k.endTurn()
	}
	return err
}
