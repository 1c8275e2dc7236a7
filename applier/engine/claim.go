package engine

import (
	"context"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
)

// claim makes this the job's runner, and loads the checkpoint if there is one.
func (a *Attempt) claim(ctx context.Context) (err error) {
	if err := a.openStore(); err != nil {
		return err
	}
	store, epoch := a.checkpoint.Store, a.Epoch
	// A store without Epochs is a file on one member, which ends a runner before it starts the next.
	if epoch == 0 && a.options.Confirm != nil && store.Epochs != nil {
		if epoch, err = raiseEpoch(ctx, store.Epochs, a.options.Confirm); err != nil {
			return err
		}
	}
	if epoch, err = store.Claim(ctx, epoch); err != nil {
		return err
	}
	a.Epoch, a.checkpoint.Transaction = epoch, checkpoint.NewTransaction(store)
	a.checkpoint.State, err = checkpoint.Load(ctx, store)
	return err
}

// raiseEpoch returns the epoch for a first claim. It fails if a later runner has made one, however long this one is paused at any step.
func raiseEpoch(ctx context.Context, epochs endpoint.Epochs, confirm func(context.Context) error) (int64, error) {
	for {
		seen, err := epochs.Epoch(ctx)
		if err != nil {
			return 0, err
		}
		if err := confirm(ctx); err != nil {
			return 0, err
		}
		if raised, err := epochs.Raise(ctx, seen); raised || err != nil {
			return seen + 1, err
		}
	}
}
