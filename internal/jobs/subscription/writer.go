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
	encoder
	cursor *cursor
}

// encoder is a message.Writer or a message.EntryWriter.
type encoder interface {
	endpoint.Writer
	Remove(context.Context, endpoint.Chunk) error
	CheckNames(context.Context, []*model.Table) error
}

func (c *cursor) openWriter(_ context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
	options := message.OptionsOf(settings)
	options.MaxBytes = maxMessageBytes
	var err error
	w := writer{cursor: c}
	if c.entries != nil {
		w.encoder, err = c.entries.Open(options)
	} else {
		w.encoder, err = message.NewWriter(c.mailbox, options)
	}
	return endpoint.WriterParts{Writer: w, Remove: w.Remove, CheckNames: w.CheckNames}, err
}

func (w writer) Apply(ctx context.Context, batch endpoint.Batch) (endpoint.Outcome, error) {
	defer w.cursor.markWritten()
	return w.encoder.Apply(ctx, batch)
}

func (w writer) Alter(ctx context.Context, transaction *model.Transaction) error {
	defer w.cursor.markWritten()
	return w.encoder.Alter(ctx, transaction)
}

func (w writer) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	return w.acknowledged(ctx, func() error { return w.encoder.Copy(ctx, chunk) })
}

func (w writer) Remove(ctx context.Context, chunk endpoint.Chunk) error {
	return w.acknowledged(ctx, func() error { return w.encoder.Remove(ctx, chunk) })
}

func (w writer) Empty(ctx context.Context, table *model.Table) error {
	return w.acknowledged(ctx, func() error { return w.encoder.Empty(ctx, table) })
}

func (w writer) Finish(ctx context.Context, tables []*model.Table) error {
	return w.acknowledged(ctx, func() error { return w.encoder.Finish(ctx, tables) })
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
