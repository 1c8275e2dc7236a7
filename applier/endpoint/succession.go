package endpoint

import "context"

// Succession is a Store whose epoch can be raised on a condition. A runner that reads the epoch, then makes
// sure that the job is still its own, and then raises what it read, cannot take the job from a later runner.
type Succession interface {
	// Epoch is that of the latest claim, or 0.
	Epoch(ctx context.Context) (int64, error)
	// Raise moves the epoch from seen to seen+1, which Claim then takes as had. It is false if the epoch was another.
	Raise(ctx context.Context, seen int64) (bool, error)
}
