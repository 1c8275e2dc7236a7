package state

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	"binraft/internal/mysql/gtid"
)

// Registry has the holds, and the specs and checkpoints of jobs. It is too large and too busy for each file
// to record, so a snapshot carries the current one, which may be newer than the log that follows.
// Replay is harmless, as a RegistryUpdate applies only to the revision that it names.
// A value that State has returned is never changed, nor is what it points to.
type Registry struct {
	Revision uint64          `json:"revision"`
	Holds    map[string]Hold `json:"holds,omitempty"`
	Jobs     map[string]Job  `json:"jobs,omitempty"`
}

// Hold asks retention to keep all that comes after a position.
type Hold struct {
	Position gtid.Set  `json:"position"`
	Moved    time.Time `json:"moved"`
	// The rest is as in types.HoldChange, and is set only from cluster version 2.
	Owner      string `json:"owner,omitempty"`
	Checkpoint string `json:"checkpoint,omitempty"`
	Submitted  bool   `json:"submitted,omitempty"`
	// Account is the one of the MySQL port that it belongs to. ByOperator tells one that belongs to none. Both need cluster version 4.
	Account    string `json:"account,omitempty"`
	ByOperator bool   `json:"by_operator,omitempty"`
}

// Job is the description and the checkpoint of a job that the cluster runs.
type Job struct {
	// Spec may hold passwords.
	Spec json.RawMessage `json:"spec,omitempty"`
	// Epoch is the revision that the latest claim made, so it rises even across a deletion.
	Epoch int64 `json:"epoch,omitempty"`
	// Documents are compressed.
	Documents map[string][]byte `json:"documents,omitempty"`
}

// RegistryUpdate changes the registry, all or nothing. Limits and epochs are checked by its proposer, against Revision.
type RegistryUpdate struct {
	Revision uint64 `json:"revision"`
	// Holds are stored, or removed where nil.
	Holds map[string]*Hold `json:"holds,omitempty"`
	// Drop names a job to remove, before Jobs apply.
	Drop string `json:"drop,omitempty"`
	// Jobs are created, or take over the fields and the single documents that are given.
	Jobs map[string]Job `json:"jobs,omitempty"`
}

// With returns the next revision.
func (l *Registry) With(a *RegistryUpdate) *Registry {
	next := &Registry{Revision: l.Revision + 1, Holds: copyOf(l.Holds), Jobs: copyOf(l.Jobs)}
	for name, hold := range a.Holds {
		if hold == nil {
			delete(next.Holds, name)
		} else {
			next.Holds[name] = *hold
		}
	}
	delete(next.Jobs, a.Drop)
	for name, change := range a.Jobs {
		job := next.Jobs[name]
		if change.Spec != nil {
			job.Spec = change.Spec
		}
		job.Epoch, job.Documents = max(job.Epoch, change.Epoch), copyOf(job.Documents)
		maps.Copy(job.Documents, change.Documents)
		next.Jobs[name] = job
	}
	return next
}

// copyOf is maps.Clone with a result that is never nil.
func copyOf[V any](original map[string]V) map[string]V {
	copied := make(map[string]V, len(original)+1)
	maps.Copy(copied, original)
	return copied
}

// Bytes is the size of the job's description and documents.
func (j Job) Bytes() int {
	total := len(j.Spec)
	for name, document := range j.Documents {
		total += len(name) + len(document)
	}
	return total
}

func (s *State) updateRegistry(a *RegistryUpdate) error {
	if a.Revision != s.registry.Revision {
		return ErrRegistryChanged
	}
	s.registry = s.registry.With(a)
	s.registryChanged.fire()
	return nil
}

// Registry returns the current registry.
func (s *State) Registry() *Registry {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.registry
}

// AwaitJobs returns once the registry has a job or a subscription, or ctx has ended.
func (s *State) AwaitJobs(ctx context.Context) {
	for ctx.Err() == nil {
		s.mu.RLock()
		has, changed := len(s.registry.Jobs) > 0, s.registryChanged
		s.mu.RUnlock()
		if has {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
