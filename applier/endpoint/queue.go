package endpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// RequestsDocument is where a store keeps a job's requests. Store.Load leaves it out, and Store.Reset removes it.
const RequestsDocument = "requests"

const (
	// MostRequests is below the number of answers that a checkpoint keeps, so none is lost before it is read.
	MostRequests = 16
	// mostRequestBytes lets the old and the new list fit in one statement to any MySQL.
	mostRequestBytes = 512 << 10
	// cancelGrace is how long a call goes on after its context has ended.
	cancelGrace = time.Second
)

// ErrQueueFull is the refusal of a request that there is no room for.
var ErrQueueFull = errors.New("the job has no room for the request")

// RequestSlot is a store's RequestsDocument.
type RequestSlot interface {
	// ReadRequests returns nothing if there is no document. It creates nothing, and reads no other document.
	ReadRequests(ctx context.Context) ([]byte, error)
	// SwapRequests replaces the document durably, if it is still was. An empty was stands for none.
	SwapRequests(ctx context.Context, was, next []byte) (swapped bool, err error)
}

// RequestQueue is the Requests of a store that has a RequestSlot.
type RequestQueue struct{ Slot RequestSlot }

// AddRequest does nothing if a request with that ID waits.
func (q RequestQueue) AddRequest(ctx context.Context, request ResyncRequest) error {
	return q.edit(ctx, func(waiting []ResyncRequest) []ResyncRequest {
		if slices.ContainsFunc(waiting, func(r ResyncRequest) bool { return r.ID == request.ID }) {
			return waiting
		}
		return append(waiting, request)
	})
}

// RemoveRequest implements Requests.
func (q RequestQueue) RemoveRequest(ctx context.Context, id string) error {
	return q.edit(ctx, func(waiting []ResyncRequest) []ResyncRequest {
		return slices.DeleteFunc(waiting, func(r ResyncRequest) bool { return r.ID == id })
	})
}

// ListRequests implements Requests.
func (q RequestQueue) ListRequests(ctx context.Context) ([]ResyncRequest, error) {
	ctx, cancel := withGrace(ctx)
	defer cancel()
	_, waiting, err := q.read(ctx)
	return waiting, err
}

func (q RequestQueue) read(ctx context.Context) (document []byte, waiting []ResyncRequest, err error) {
	if document, err = q.Slot.ReadRequests(ctx); err != nil || len(document) == 0 {
		return nil, nil, err
	}
	if err := json.Unmarshal(document, &waiting); err != nil {
		return nil, nil, fmt.Errorf("the document %q beside the job's checkpoint is damaged (%w): remove it", RequestsDocument, err)
	}
	return document, waiting, nil
}

// edit stores what change makes of the list, if that is longer or shorter, and starts over if another call came between.
func (q RequestQueue) edit(ctx context.Context, change func([]ResyncRequest) []ResyncRequest) error {
	calls, cancel := withGrace(ctx)
	defer cancel()
	for ctx.Err() == nil {
		was, waiting, err := q.read(calls)
		if err != nil {
			return err
		}
		before := len(waiting)
		if waiting = change(waiting); len(waiting) == before {
			return nil
		}
		next, err := json.Marshal(waiting)
		switch {
		case err != nil:
			return err
		case len(waiting) > MostRequests:
			return fmt.Errorf("%w, as %d wait already: run the job, which takes them up", ErrQueueFull, before)
		case len(next) > mostRequestBytes:
			return fmt.Errorf("%w, as those that wait may take %d KiB in all: name fewer tables at a time", ErrQueueFull, mostRequestBytes>>10)
		}
		if swapped, err := q.Slot.SwapRequests(calls, was, next); swapped || err != nil {
			return err
		}
	}
	return ctx.Err()
}

// withGrace returns a context that ends a little after ctx. A store drops its connection when a call is
// cancelled, and a runner that is told to stop in the middle of one still needs that for its last save.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(cancelGrace, cancel) })
	return longer, func() {
		stop()
		cancel()
	}
}
