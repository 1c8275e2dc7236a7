// Package clock waits for time to pass, and paces retries.
package clock

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Sleep waits for the duration, or returns the context's error if that ends first.
func Sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Backoff returns pauses that double from first up to longest. They have no jitter: a server
// has few of our clients, and the log names each pause.
func Backoff(first, longest time.Duration) backoff.BackOff {
	return &backoff.ExponentialBackOff{InitialInterval: first, MaxInterval: longest, Multiplier: 2}
}

// Beat waits for the next multiple of the interval. The loops of many channels then wake the process once, and not each by itself.
func Beat(ctx context.Context, interval time.Duration) error {
	return Sleep(ctx, UntilBeat(interval))
}

// UntilBeat is the time that Beat would wait.
func UntilBeat(interval time.Duration) time.Duration {
	return interval - time.Duration(time.Now().UnixNano())%interval
}
