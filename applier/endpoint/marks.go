package endpoint

import "context"

// Marks is for a target whose servers may lose writes that they have confirmed, as Redis does in a failover.
// A mark is a copy of the checkpoint on one server, written after the data that it covers. A server loses
// its latest writes first, so the mark that it still has tells where the job must resume.
type Marks interface {
	// Names lists the marks that Put writes. It does not change while the writer is open.
	Names() []string
	// Put replaces the given documents in every mark, before the job saves them in its Store. It fails if a server is no longer
	// the one that took the writer's data, and with no documents it only checks that. It may overlap the Writer's calls.
	Put(ctx context.Context, documents map[string][]byte) error
	// Get returns the documents of a mark that an earlier writer has named, or none if it is gone.
	Get(ctx context.Context, name string) (map[string][]byte, error)
}
