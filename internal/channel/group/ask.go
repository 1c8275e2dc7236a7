package group

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"binraft/api/types"
	"binraft/raftnode"
)

const maxRequestBytes = 1 << 20

// AskEach asks members side by side, and gives their answers in their order. It gives up on a silent one after a second.
func AskEach[T any](ctx context.Context, members []raftnode.Member, ask func(context.Context, raftnode.Member) (T, error)) ([]T, []error) {
	return AskEachWithin(ctx, askTimeout, members, ask)
}

// AskEachWithin is AskEach for answers that take longer.
func AskEachWithin[T any](ctx context.Context, timeout time.Duration, members []raftnode.Member, ask func(context.Context, raftnode.Member) (T, error)) ([]T, []error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answers, errs := make([]T, len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() { answers[i], errs[i] = ask(ctx, member) })
	}
	asking.Wait()
	return answers, errs
}

// Reply is the other end of a Post.
func Reply[Request, T any](answer func(context.Context, Request) T) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&request) != nil {
			http.Error(w, "the request is malformed or too large", http.StatusBadRequest)
			return
		}
		_ = json.NewEncoder(w).Encode(answer(r.Context(), request))
	}
}

// Refusal is an error in the form in which it passes between members, or nil.
func Refusal(err error) *types.Error {
	if err == nil {
		return nil
	}
	return &types.Error{Status: cmp.Or(types.StatusOf(err), http.StatusServiceUnavailable), Message: err.Error()}
}
