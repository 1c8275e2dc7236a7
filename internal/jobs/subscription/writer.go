package subscription

import (
	"context"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// maxMessageBytes keeps a message within a process's memory, and within what a member of an earlier release passes on.
const maxMessageBytes = 32 << 20

// writer puts messages in the mailbox. Changes run ahead of their acknowledgements, as the cursor allows.
// A copy does not: its checkpoints record what is about to be sent, and must not be kept back.
type writer struct {
	*message.Writer
	cursor *cursor
}

func (c *cursor) openWriter(_ context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
	options := message.OptionsOf(settings)
	options.MaxBytes = maxMessageBytes
	encoder, err := message.NewWriter(c.mailbox, options)
	w := writer{Writer: encoder, cursor: c}
	return endpoint.WriterParts{Writer: w, Remove: w.Remove}, err
}

func (w writer) Apply(ctx context.Context, batch endpoint.Batch) (endpoint.Outcome, error) {
	defer w.cursor.markWritten()
	return w.Writer.Apply(ctx, batch)
}

func (w writer) Alter(ctx context.Context, transaction *model.Transaction) error {
	defer w.cursor.markWritten()
	return w.Writer.Alter(ctx, transaction)
}

func (w writer) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	return w.acknowledged(ctx, func() error { return w.Writer.Copy(ctx, chunk) })
}

func (w writer) Remove(ctx context.Context, chunk endpoint.Chunk) error {
	return w.acknowledged(ctx, func() error { return w.Writer.Remove(ctx, chunk) })
}

func (w writer) Empty(ctx context.Context, table *model.Table) error {
	return w.acknowledged(ctx, func() error { return w.Writer.Empty(ctx, table) })
}

func (w writer) Finish(ctx context.Context, tables []*model.Table) error {
	return w.acknowledged(ctx, func() error { return w.Writer.Finish(ctx, tables) })
}

// acknowledged returns once the consumer has acknowledged what send sends.
func (w writer) acknowledged(ctx context.Context, send func() error) error {
	if err := w.cursor.awaitSaved(ctx); err != nil {
		return err
	}
	if err := send(); err != nil {
		return err
	}
	_, sent, _ := w.cursor.mailbox.counts()
	return w.cursor.mailbox.awaitAcked(ctx, sent)
}
