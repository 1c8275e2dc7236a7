package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

// pipedBatch is a subscription whose batch comes from a reader.
type pipedBatch struct {
	withoutMethods
	size int64
	from io.Reader
}

func (p pipedBatch) Get(_ context.Context, _ string, _ types.GetRequest, reply func(int64, io.Reader) error) error {
	return reply(p.size, p.from)
}

func TestABatchPassesThroughMembersWithoutBeingHeld(t *testing.T) {
	const half = 1 << 20
	received := make(chan struct{})
	// The second half never comes, and its failure only once the consumer has had some of the first.
	breaks := readerFunc(func([]byte) (int, error) {
		select {
		case <-received:
		case <-t.Context().Done():
		}
		return 0, errors.New("the process has ended")
	})
	batch := pipedBatch{size: 2 * half, from: io.MultiReader(strings.NewReader(strings.Repeat("x", half)), breaks)}
	leader := newLeader(t, func(o *Options) { o.Subscriptions = batch })
	follower := newMember(t, func(o *Options) { o.Subscriptions = pipedBatch{} })
	follower.follow(leader.URL)

	response, err := http.Post(follower.URL+"/subscriptions/orders/get", "application/json", strings.NewReader(`{"consumer": "c"}`))
	require.NoError(t, err)
	defer response.Body.Close()
	_, err = io.CopyN(io.Discard, response.Body, half/2)
	require.NoError(t, err)
	close(received)
	_, err = io.Copy(io.Discard, response.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF, "a reply that is cut short must not pass for a whole one")
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
