package subscription

import (
	"context"
	"fmt"
	"maps"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
)

// recorder is a store that notes what is let through to it.
type recorder struct {
	endpoint.Store
	documents map[string][]byte
}

func (r *recorder) Save(_ context.Context, documents map[string][]byte) error {
	maps.Copy(r.documents, documents)
	return nil
}

func (r *recorder) Load(context.Context) (map[string][]byte, error) {
	return maps.Clone(r.documents), nil
}

func TestCheckpointsWaitForAcknowledgements(t *testing.T) {
	const changes = maxPending + 10
	ctx, durable := t.Context(), &recorder{documents: map[string][]byte{}}
	c := &cursor{Store: durable, mailbox: newMailbox()}
	for i := range changes + 1 {
		position := fmt.Sprint(i)
		if i > 0 {
			require.NoError(t, c.mailbox.Send(ctx, []message.Message{{Value: []byte(position)}}))
			c.markWritten()
		}
		require.NoError(t, c.Save(ctx, map[string][]byte{"position": []byte(position)}))
	}
	require.Len(t, c.pending, maxPending)
	loaded, err := c.Load(ctx)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint(changes), string(loaded["position"]), "a pipeline that resumes must not send the mailbox again")

	for acked := range changes {
		batch, err := c.mailbox.take(ctx, 1)
		require.NoError(t, err)
		require.NoError(t, c.flush(ctx))
		want := fmt.Sprint(min(acked, maxPending-1))
		require.Equal(t, want, string(durable.documents["position"]))
		require.NoError(t, c.mailbox.ack(batch.BatchID))
	}
	require.NoError(t, c.awaitSaved(ctx))
	require.Equal(t, fmt.Sprint(changes), string(durable.documents["position"]))
}

func TestAFullMailboxStopsThePipeline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const size, count = 1 << 20, 20
		box, messages := newMailbox(), make([]message.Message, count)
		for i := range messages {
			messages[i].Value = make([]byte, size)
			messages[i].Value[0] = byte(i)
		}
		sent := make(chan error, 1)
		go func() { sent <- box.Send(t.Context(), messages) }()
		for next := 0; next < count; {
			synctest.Wait()
			require.LessOrEqual(t, box.bytes, mailboxBytes)
			batch, err := box.take(t.Context(), count)
			require.NoError(t, err)
			require.Len(t, batch.Messages, batchBytes/size)
			for _, value := range batch.Messages {
				require.EqualValues(t, next, value[0])
				next++
			}
			require.NoError(t, box.ack(batch.BatchID))
		}
		require.NoError(t, <-sent)
		require.NoError(t, box.rollback(types.NoBatch))
		require.Zero(t, box.bytes)
	})
}
