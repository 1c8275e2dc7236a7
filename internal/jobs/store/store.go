// Package store keeps the descriptions and checkpoints of the jobs that the cluster
// runs in the replicated registry. Any member reads them, and the leader changes them.
package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/dustin/go-humanize"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/channel/state"
)

// A job must fit in one Raft entry, and all of them in a snapshot. Documents count as compressed.
const (
	MaxJobs       = 100
	MaxJobBytes   = 4 << 20
	MaxTotalBytes = 16 << 20
)

// Registry is the replicated registry, as one member has it.
type Registry interface {
	Registry() *state.Registry
	// UpdateRegistry commits what change makes of the current registry, unless that is nil.
	// It fails with an *admin.Error, or with admin.ErrNotLeader.
	UpdateRegistry(ctx context.Context, change func(*state.Registry) (*state.RegistryUpdate, error)) error
}

// Store is one job's place in the registry, and its endpoint.Store. The job exists from SetSpec to Delete.
type Store struct {
	registry Registry
	name     string
	epoch    int64
	packer   *gzip.Writer
	// skipped names a document that Load leaves out.
	skipped string
}

// Open returns the store of the job with the given name. Each runner needs its own.
func Open(registry Registry, name string) *Store { return &Store{registry: registry, name: name} }

// Under returns the store of the runner whose claim gave epoch.
func (s *Store) Under(epoch int64) *Store {
	return &Store{registry: s.registry, name: s.name, epoch: epoch}
}

// WithoutDefinitions returns a store whose Load does not unpack the table definitions, which are large. A status needs none.
func (s *Store) WithoutDefinitions() *Store {
	return &Store{registry: s.registry, name: s.name, skipped: "definitions"}
}

// SetSpec creates the job, or replaces its description.
func (s *Store) SetSpec(ctx context.Context, spec json.RawMessage) error {
	return s.EditSpec(ctx, func(*state.Registry) (json.RawMessage, error) { return spec, nil })
}

// EditSpec is SetSpec for a description that depends on the registry.
func (s *Store) EditSpec(ctx context.Context, edit func(*state.Registry) (json.RawMessage, error)) error {
	return s.registry.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		spec, err := edit(registry)
		if err != nil || bytes.Equal(registry.Jobs[s.name].Spec, spec) {
			return nil, err
		}
		return s.within(registry, state.Job{Spec: spec})
	})
}

// Delete removes the job and its checkpoint, along with the named holds, and shuts out its runner.
func (s *Store) Delete(ctx context.Context, holds ...string) error {
	update := &state.RegistryUpdate{Drop: s.name, Holds: map[string]*state.Hold{}}
	for _, name := range holds {
		update.Holds[name] = nil
	}
	return s.registry.UpdateRegistry(ctx, func(*state.Registry) (*state.RegistryUpdate, error) { return update, nil })
}

// within returns the update that makes a change to the job, if the limits allow it.
func (s *Store) within(registry *state.Registry, change state.Job) (*state.RegistryUpdate, error) {
	update := &state.RegistryUpdate{Jobs: map[string]state.Job{s.name: change}}
	jobs, total := registry.With(update).Jobs, 0
	for _, job := range jobs {
		total += job.Bytes()
	}
	switch size := jobs[s.name].Bytes(); {
	case len(jobs) > MaxJobs:
		return nil, types.Conflict("the cluster has %d subscriptions and jobs, which is its limit; delete some", MaxJobs)
	case size > MaxJobBytes:
		return nil, types.Conflict("the checkpoint takes %s compressed, and the limit is %s; select fewer schemas", humanize.IBytes(uint64(size)), humanize.IBytes(MaxJobBytes))
	case total > MaxTotalBytes:
		return nil, types.Conflict("the checkpoints in the cluster would pass their limit of %s; delete some subscriptions or jobs", humanize.IBytes(MaxTotalBytes))
	}
	return update, nil
}

// Claim makes the caller the job's only runner.
func (s *Store) Claim(ctx context.Context, had int64) (int64, error) {
	epoch := had
	err := s.registry.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		if job, exists := registry.Jobs[s.name]; !exists || had != 0 && job.Epoch != had {
			return nil, TakenOver()
		}
		epoch = int64(registry.Revision) + 1
		return &state.RegistryUpdate{Jobs: map[string]state.Job{s.name: {Epoch: epoch}}}, nil
	})
	if err != nil {
		return 0, Classify(err)
	}
	s.epoch = epoch
	return epoch, nil
}

// Load returns the documents that this member has.
func (s *Store) Load(context.Context) (map[string][]byte, error) {
	documents := map[string][]byte{}
	for name, packed := range s.registry.Registry().Jobs[s.name].Documents {
		if name == s.skipped {
			continue
		}
		reader, err := gzip.NewReader(bytes.NewReader(packed))
		if err == nil {
			documents[name], err = io.ReadAll(reader)
		}
		if err != nil {
			return nil, fmt.Errorf("the document %s of %s is damaged: %w", name, s.name, err)
		}
	}
	return documents, nil
}

// Save replaces the given documents in one Raft entry, or in none if they are unchanged.
func (s *Store) Save(ctx context.Context, documents map[string][]byte) error {
	packed := make(map[string][]byte, len(documents))
	for name, document := range documents {
		packed[name] = s.pack(document)
	}
	return Classify(s.registry.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		job := registry.Jobs[s.name]
		if s.epoch == 0 || job.Epoch != s.epoch {
			return nil, TakenOver()
		}
		changed := map[string][]byte{}
		for name, document := range packed {
			if !bytes.Equal(job.Documents[name], document) {
				changed[name] = document
			}
		}
		if len(changed) == 0 {
			return nil, nil
		}
		return s.within(registry, state.Job{Documents: changed})
	}))
}

func (s *Store) pack(document []byte) []byte {
	if s.packer == nil {
		s.packer = gzip.NewWriter(nil)
	}
	var packed bytes.Buffer // never fails a write
	s.packer.Reset(&packed)
	_, _ = s.packer.Write(document)
	_ = s.packer.Close()
	return packed.Bytes()
}

// Reset removes the documents, and shuts out the runner.
func (s *Store) Reset(ctx context.Context) error {
	return Classify(s.registry.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		job, exists := registry.Jobs[s.name]
		if !exists {
			return nil, nil
		}
		return &state.RegistryUpdate{Drop: s.name, Jobs: map[string]state.Job{s.name: {Spec: job.Spec}}}, nil
	}))
}

// Close does nothing, as the store has no connection.
func (s *Store) Close() {}

// TakenOver returns endpoint.ErrTakenOver with a status, so that it passes for a refusal, and not for a failure of the cluster.
func TakenOver() error {
	return fmt.Errorf("%w%w", endpoint.ErrTakenOver, types.Conflict(""))
}

// Classify marks an error of UpdateRegistry as retryable, unless it is a refusal.
func Classify(err error) error {
	if errors.Is(err, types.ErrNotLeader) || types.StatusOf(err) >= http.StatusInternalServerError {
		return endpoint.Retryable(err)
	}
	return err
}
