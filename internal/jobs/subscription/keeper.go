package subscription

import (
	"context"
	"sync"
	"time"

	"binraft/applier/engine/checkpoint"
	jobchild "binraft/internal/jobs/child"
	jobstore "binraft/internal/jobs/store"
)

const holdInterval = 3 * time.Second

// keeper is the member's side of a process's checkpoint. It moves the hold after the
// replicated checkpoint, which has only what is acknowledged.
type keeper struct {
	host Host
	// name is that of the job and of the hold in the registry.
	name string

	mutex   sync.Mutex
	aligned time.Time
	// closed keeps a late call from making a hold for a subscription that is being deleted.
	closed bool
}

func (k *keeper) answer(ctx context.Context, call jobchild.Call) (answer jobchild.Answer) {
	store := jobstore.Open(k.host, k.name)
	var err error
	switch call.Op {
	case jobchild.Claim:
		answer.Epoch, err = store.Claim(ctx, 0)
	case jobchild.Load:
		answer.Documents, err = store.Load(ctx)
	default:
		if err = store.Under(call.Epoch).Save(ctx, call.Documents); err == nil {
			err = k.afterSave(ctx)
		}
	}
	answer.Failure = jobchild.FailureOf(err)
	return answer
}

// afterSave fails only for a hold that is missing. One that stays behind keeps more than is needed.
func (k *keeper) afterSave(ctx context.Context) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	_, held := k.host.Registry().Holds[k.name]
	if k.closed || time.Since(k.aligned) < holdInterval {
		return nil
	} else if err := k.alignHold(ctx); !held {
		return jobstore.Classify(err)
	}
	return nil
}

// close moves the hold a last time, as a process may end sooner than holdInterval.
func (k *keeper) close(ctx context.Context) error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.closed = true
	return k.alignHold(ctx)
}

func (k *keeper) alignHold(ctx context.Context) error {
	progress, err := progressOf(ctx, k.host, k.name)
	if progress == nil {
		return err
	} else if progress.Scope.Log {
		err = k.host.MoveHold(ctx, k.name, progress.Sources[0].Position.String())
	}
	if err == nil {
		k.aligned = time.Now()
	}
	return err
}

// progressOf returns the replicated cursor, or nil if there is none yet.
func progressOf(ctx context.Context, registry jobstore.Registry, name string) (*checkpoint.State, error) {
	return checkpoint.LoadProgress(ctx, jobstore.Open(registry, name).WithoutDefinitions())
}
