package endpoint

import "context"

// Claim is a runner's right to its job, for a writer whose target keeps no epoch. A runner that
// was paused and has been replaced must not write old rows over those of its successor.
//
// A writer that can shut out earlier ones does so when it opens. The job checks the claim after
// that and before the first write, so one that opens too late writes nothing.
type Claim interface {
	// Check fails with ErrTakenOver if another runner has claimed the job. It is safe for concurrent use.
	Check(ctx context.Context) error
	// AwaitSole is for a writer that cannot shut out earlier ones, and which then also calls Check before each write.
	// It fails, as Retryable, while the store knows of an earlier runner that has not ended.
	AwaitSole(ctx context.Context) error
}
