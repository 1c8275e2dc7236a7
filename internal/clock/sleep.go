// Package clock waits for time to pass.
package clock

import (
	"context"
	"time"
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
