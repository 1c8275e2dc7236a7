package endpoint

import "context"

// Store keeps a job's checkpoint as a few named documents. The package of a target that can hold one has an OpenStore.
type Store interface {
	// Claim makes the caller the job's only runner, and returns an epoch that is higher than any before it,
	// even before a Reset. A runner that reconnects passes the epoch it had, which it may keep, and a new one 0;
	// ErrTakenOver tells the former that another has claimed the job since.
	Claim(ctx context.Context, had int64) (epoch int64, err error)
	// Load returns the documents, or none for a new job. It needs no Claim, and changes nothing.
	Load(ctx context.Context) (map[string][]byte, error)
	// Save replaces the given documents, all or none, durably. It fails with ErrTakenOver after another's Claim.
	// With no documents it writes nothing, and only checks the claim. It may be called during a Writer's
	// calls, but not during another Save.
	Save(ctx context.Context, documents map[string][]byte) error
	// Reset removes the documents, and shuts out the runner. It needs no Claim.
	Reset(ctx context.Context) error
	Close()
}
