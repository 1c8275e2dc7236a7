package endpoint

import (
	"context"

	"binraft/applier/model"
)

// Interceptor makes a call of a writer. copying tells a Copy, which may overlap others.
type Interceptor func(ctx context.Context, copying bool, call func(context.Context) error) error

// Intercept returns the target with Remove, Clear and all of its Writer's calls but Close going through around.
func (p WriterParts) Intercept(around Interceptor) WriterParts {
	if remove := p.Remove; remove != nil {
		p.Remove = func(ctx context.Context, chunk Chunk) error {
			return around(ctx, false, func(ctx context.Context) error { return remove(ctx, chunk) })
		}
	}
	if clearAll := p.Clear; clearAll != nil {
		p.Clear = func(ctx context.Context, tables []*model.Table) error {
			return around(ctx, false, func(ctx context.Context) error { return clearAll(ctx, tables) })
		}
	}
	p.Writer = intercepted{p.Writer, around}
	return p
}

type intercepted struct {
	Writer
	around Interceptor
}

func (w intercepted) Prepare(ctx context.Context, table *model.Table) (found Found, err error) {
	err = w.around(ctx, false, func(ctx context.Context) error {
		found, err = w.Writer.Prepare(ctx, table)
		return err
	})
	return found, err
}

func (w intercepted) Apply(ctx context.Context, batch Batch) (outcome Outcome, err error) {
	err = w.around(ctx, false, func(ctx context.Context) error {
		outcome, err = w.Writer.Apply(ctx, batch)
		return err
	})
	return outcome, err
}

func (w intercepted) Copy(ctx context.Context, chunk Chunk) error {
	return w.around(ctx, true, func(ctx context.Context) error { return w.Writer.Copy(ctx, chunk) })
}

func (w intercepted) Empty(ctx context.Context, table *model.Table) error {
	return w.around(ctx, false, func(ctx context.Context) error { return w.Writer.Empty(ctx, table) })
}

func (w intercepted) Finish(ctx context.Context, tables []*model.Table) error {
	return w.around(ctx, false, func(ctx context.Context) error { return w.Writer.Finish(ctx, tables) })
}

func (w intercepted) Alter(ctx context.Context, transaction *model.Transaction) error {
	return w.around(ctx, false, func(ctx context.Context) error { return w.Writer.Alter(ctx, transaction) })
}
