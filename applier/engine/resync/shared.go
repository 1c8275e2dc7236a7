package resync

import (
	"context"

	"golang.org/x/sync/semaphore"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// A target that takes messages has one order and one writer, so runs borrow the job's.

// Share returns a writer whose callers need not know of each other: copies go side by side, and any other call alone.
func Share(writer endpoint.WriterParts) endpoint.WriterParts {
	s, remove := shared{writer.Writer, semaphore.NewWeighted(alone)}, writer.Remove
	if writer.Writer = s; remove != nil {
		writer.Remove = func(ctx context.Context, chunk endpoint.Chunk) error {
			return s.in(ctx, alone, func() error { return remove(ctx, chunk) })
		}
	}
	return writer
}

// alone is more than the copies that can overlap.
const alone = (lanes + 1) * endpoint.MaxWorkers

type shared struct {
	endpoint.Writer
	turns *semaphore.Weighted
}

func (s shared) in(ctx context.Context, weight int64, call func() error) error {
	if err := s.turns.Acquire(ctx, weight); err != nil {
		return err
	}
	defer s.turns.Release(weight)
	return call()
}

func (s shared) Prepare(ctx context.Context, table *model.Table) (found endpoint.Found, err error) {
	err = s.in(ctx, alone, func() error {
		found, err = s.Writer.Prepare(ctx, table)
		return err
	})
	return found, err
}

func (s shared) Apply(ctx context.Context, batch endpoint.Batch) (outcome endpoint.Outcome, err error) {
	err = s.in(ctx, alone, func() error {
		outcome, err = s.Writer.Apply(ctx, batch)
		return err
	})
	return outcome, err
}

func (s shared) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	return s.in(ctx, 1, func() error { return s.Writer.Copy(ctx, chunk) })
}

func (s shared) Empty(ctx context.Context, table *model.Table) error {
	return s.in(ctx, alone, func() error { return s.Writer.Empty(ctx, table) })
}

func (s shared) Finish(ctx context.Context, tables []*model.Table) error {
	return s.in(ctx, alone, func() error { return s.Writer.Finish(ctx, tables) })
}

func (s shared) Alter(ctx context.Context, transaction *model.Transaction) error {
	return s.in(ctx, alone, func() error { return s.Writer.Alter(ctx, transaction) })
}

// borrowed is a shared writer in the hands of a run. A writer is of no more use after a call that has failed or was
// cancelled. So the calls last as long as the job's attempt, and their failure ends that, and not only the run.
type borrowed struct {
	endpoint.Writer
	life context.Context
}

func borrow(life context.Context, writer endpoint.WriterParts) endpoint.WriterParts {
	lent := endpoint.WriterParts{Writer: borrowed{writer.Writer, life}}
	if writer.Remove != nil {
		lent.Remove = func(_ context.Context, chunk endpoint.Chunk) error { return ofWriter(writer.Remove(life, chunk)) }
	}
	return lent
}

// writerError is a failure of a borrowed writer, which the run cannot try again by itself.
type writerError struct{ cause error }

func (e writerError) Error() string { return e.cause.Error() }

func ofWriter(err error) error {
	if err == nil {
		return nil
	}
	return writerError{err}
}

func (b borrowed) Prepare(_ context.Context, table *model.Table) (endpoint.Found, error) {
	found, err := b.Writer.Prepare(b.life, table)
	return found, ofWriter(err)
}

func (b borrowed) Apply(_ context.Context, batch endpoint.Batch) (endpoint.Outcome, error) {
	outcome, err := b.Writer.Apply(b.life, batch)
	return outcome, ofWriter(err)
}

func (b borrowed) Copy(_ context.Context, chunk endpoint.Chunk) error {
	return ofWriter(b.Writer.Copy(b.life, chunk))
}

func (b borrowed) Empty(_ context.Context, table *model.Table) error {
	return ofWriter(b.Writer.Empty(b.life, table))
}

func (b borrowed) Finish(_ context.Context, tables []*model.Table) error {
	return ofWriter(b.Writer.Finish(b.life, tables))
}

func (borrowed) Close() {}
