package subscription

import (
	"context"
	"sync"
	"time"

	"binraft/internal/jobs/child"
	"binraft/internal/jobs/store"
)

const holdInterval = 3 * time.Second

// checkpointStore stores a process's checkpoints in the registry, and moves the subscription's hold to the
// stored position, which includes only acknowledged messages.
type checkpointStore struct {
	host Host
	// name is that of the job and of the hold in the registry.
	name string

	mutex     sync.Mutex
	holdMoved time.Time
	// closed keeps a late call from making a hold for a subscription that is being deleted.
	closed bool
}

func (c *checkpointStore) answer(ctx context.Context, call child.Call) (child.Answer, error) {
	answer, err := store.Open(c.host, c.name).Answer(ctx, call)
	if err == nil && call.Op == child.Save {
		err = c.afterSave(ctx)
	}
	return answer, err
}

// afterSave fails only if the hold could not be created. A hold that lags merely keeps more history than is needed.
func (c *checkpointStore) afterSave(ctx context.Context) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	_, held := c.host.Registry().Holds[c.name]
	if c.closed || time.Since(c.holdMoved) < holdInterval {
		return nil
	} else if err := c.moveHold(ctx); !held {
		return store.Classify(err)
	}
	return nil
}

// close moves the hold a last time, as a process may end sooner than holdInterval.
func (c *checkpointStore) close(ctx context.Context) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.closed = true
	return c.moveHold(ctx)
}

func (c *checkpointStore) moveHold(ctx context.Context) error {
	progress, err := store.Progress(ctx, c.host, c.name)
	if progress == nil {
		return err
	} else if progress.Scope.Log {
		err = c.host.MoveHold(ctx, c.name, progress.KeptFrom()[0].String())
	}
	if err == nil {
		c.holdMoved = time.Now()
	}
	return err
}
