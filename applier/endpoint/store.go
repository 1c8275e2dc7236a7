package endpoint

import "context"

// Store keeps a job's checkpoint as a few named documents.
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

// StoreParts is an open Store, and what only some stores have. A part that it lacks is nil.
type StoreParts struct {
	Store
	// Epochs is there if runners on several hosts can reach the store.
	Epochs Epochs
	// Requests is there if operators can reach the store.
	Requests Requests
	// Running tells whether the runner of the latest Claim is alive. It needs no Claim.
	Running func(ctx context.Context) (bool, error)
	// Alone tells whether all earlier runners have ended, paused ones too. It follows Claim.
	Alone func(ctx context.Context) (bool, error)
	// Transaction is there if the store is also the job's one target, and commits what is written to it with each Save.
	Transaction Transaction
}

// Transaction is what a Store's runner has written since its last Save of documents. Consumers see all of that with the next, or nothing.
type Transaction interface {
	// OpenWriter follows Claim. The writer's calls must not overlap a Save of documents, or an Abort.
	OpenWriter(context.Context, WriterSettings) (WriterParts, error)
	// Abort takes it back, as Close does too. If that fails, so does every later write and Save.
	Abort(ctx context.Context)
}

// Notes are a writer's own documents in the job's checkpoint. The calls are safe for concurrent use.
type Notes interface {
	// Note returns nil for a document that is missing.
	Note(ctx context.Context, name string) ([]byte, error)
	// SetNote replaces one. It lasts from the job's next save on.
	SetNote(name string, body []byte)
}

// Epochs raises a store's epoch on a condition. A runner that reads the epoch, then makes sure that
// the job is still its own, and then raises what it read, cannot take the job from a later runner.
type Epochs interface {
	// Epoch is that of the latest claim, or 0.
	Epoch(ctx context.Context) (int64, error)
	// Raise moves the epoch from seen to seen+1, which Claim then takes as had. It is false if the epoch was another.
	Raise(ctx context.Context, seen int64) (bool, error)
}
