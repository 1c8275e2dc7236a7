package resync

import (
	"context"

	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
)

// A target that takes messages has one order and one writer, so runs borrow the job's.

// alone is more than the copies that can overlap.
const alone = (lanes + 1) * endpoint.MaxWorkers

// Share returns a writer whose callers need not know of each other: copies go side by side, and any other call alone.
func Share(writer endpoint.WriterParts) endpoint.WriterParts {
	turns := semaphore.NewWeighted(alone)
	return writer.Intercept(func(ctx context.Context, copying bool, call func(context.Context) error) error {
		weight := int64(alone)
		if copying {
			weight = 1
		}
		if err := turns.Acquire(ctx, weight); err != nil {
			return err
		}
		defer turns.Release(weight)
		return call(ctx)
	})
}

// borrow returns a shared writer for a run. A writer is of no more use after a call that has failed or was
// cancelled. So the calls last as long as the job's attempt, and their failure ends that, and not only the run.
func borrow(life context.Context, writer endpoint.WriterParts) endpoint.WriterParts {
	lent := endpoint.WriterParts{Writer: leftOpen{writer.Writer}, Remove: writer.Remove}
	return lent.Intercept(func(_ context.Context, _ bool, call func(context.Context) error) error {
		if err := call(life); err != nil {
			return writerError{err}
		}
		return nil
	})
}

type leftOpen struct{ endpoint.Writer }

func (leftOpen) Close() {}

// writerError is a failure of a borrowed writer, which the run cannot try again by itself.
type writerError struct{ cause error }

func (e writerError) Error() string { return e.cause.Error() }
