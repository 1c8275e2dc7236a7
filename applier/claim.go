package applier

import (
	"context"
	"errors"
	"time"

	"binraft/applier/endpoint"
	"binraft/internal/clock"
)

// claim is the endpoint.Claim of a runner.
type claim struct {
	store endpoint.StoreParts
	saver *saver
}

func (c claim) Check(ctx context.Context) error {
	c.saver.mutex.Lock()
	defer c.saver.mutex.Unlock()
	return c.store.Save(ctx, nil)
}

func (c claim) AwaitSole(ctx context.Context) error {
	// A runner that is not paused looks at its claim every quietInterval.
	const patience, pause = 3 * quietInterval, 50 * time.Millisecond
	for began := time.Now(); c.store.Alone != nil; {
		if alone, err := c.store.Alone(ctx); alone || err != nil {
			return err
		} else if time.Since(began) > patience {
			return endpoint.Retryable(errors.New("an earlier runner of this job has not ended, and this target cannot shut it out: " +
				"if it is paused, it could send old rows after newer ones, so end or wake that process"))
		}
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}
