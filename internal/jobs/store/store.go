// Package store keeps the specs and checkpoints of submitted jobs and of subscriptions in the
// replicated registry, within its size limits. Any member reads them, and only the leader changes them.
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
	"strings"

	"github.com/dustin/go-humanize"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/internal/channel/state"
	"binraft/internal/jobs/child"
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
	// It fails with an *types.Error, or with types.ErrNotLeader.
	UpdateRegistry(ctx context.Context, change func(*state.Registry) (*state.RegistryUpdate, error)) error
}

// Store is one job's entry in the registry. The job exists from EditSpec to Delete.
type Store struct {
	registry Registry
	name     string
	// only, if set, names the one document that Load returns.
	only string
}

// Open returns the store of the job with the given name.
func Open(registry Registry, name string) *Store { return &Store{registry: registry, name: name} }

// Specs returns the specs of the jobs whose names start with prefix, by the rest of the name.
func Specs(registry *state.Registry, prefix string) map[string]json.RawMessage {
	specs := map[string]json.RawMessage{}
	for key, job := range registry.Jobs {
		if name, found := strings.CutPrefix(key, prefix); found {
			specs[name] = job.Spec
		}
	}
	return specs
}

// Progress returns a job's checkpoint without the table definitions, which are large, or nil if it has none yet.
func Progress(ctx context.Context, registry Registry, name string) (*checkpoint.State, error) {
	return checkpoint.LoadProgress(ctx, &Store{registry: registry, name: name, only: checkpoint.ProgressDocument})
}

// Answer carries out a child's Claim, Load or Save.
func (s *Store) Answer(ctx context.Context, call child.Call) (answer child.Answer, err error) {
	switch call.Op {
	case child.Claim:
		answer.Epoch, err = s.claim(ctx)
	case child.Load:
		answer.Documents, err = s.Load(ctx)
	default:
		err = s.save(ctx, call.Epoch, call.Documents)
	}
	return answer, err
}

// EditSpec creates the job, or replaces its spec, with what edit makes of the current registry.
func (s *Store) EditSpec(ctx context.Context, edit func(*state.Registry) (json.RawMessage, error)) error {
	return s.registry.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		spec, err := edit(registry)
		if err != nil || bytes.Equal(registry.Jobs[s.name].Spec, spec) {
			return nil, err
		}
		return s.limitedUpdate(registry, state.Job{Spec: spec})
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

// limitedUpdate returns the update that makes a change to the job, if the limits allow it.
func (s *Store) limitedUpdate(registry *state.Registry, change state.Job) (*state.RegistryUpdate, error) {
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

// claim returns a new epoch. Saves with an earlier one fail from then on.
func (s *Store) claim(ctx context.Context) (epoch int64, err error) {
	err = s.registry.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		if _, exists := registry.Jobs[s.name]; !exists {
			return nil, TakenOver()
		}
		epoch = int64(registry.Revision) + 1
		return &state.RegistryUpdate{Jobs: map[string]state.Job{s.name: {Epoch: epoch}}}, nil
	})
	if err != nil {
		return 0, Classify(err)
	}
	return epoch, nil
}

// Load returns the documents that this member has.
func (s *Store) Load(context.Context) (map[string][]byte, error) {
	registry, documents := s.registry.Registry(), map[string][]byte{}
	for name := range registry.Jobs[s.name].Documents {
		if name == endpoint.RequestsDocument || s.only != "" && name != s.only {
			continue
		}
		var err error
		if documents[name], err = s.unpack(registry, name); err != nil {
			return nil, err
		}
	}
	return documents, nil
}

// unpack returns one of the job's documents, or nothing if it has none of that name.
func (s *Store) unpack(registry *state.Registry, name string) (document []byte, err error) {
	packed, exists := registry.Jobs[s.name].Documents[name]
	if !exists {
		return nil, nil
	}
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		document, err = io.ReadAll(reader)
	}
	if err != nil {
		return nil, fmt.Errorf("the document %s of %s is damaged: %w", name, s.name, err)
	}
	return document, nil
}

func pack(documents map[string][]byte) map[string][]byte {
	packed, packer := make(map[string][]byte, len(documents)), gzip.NewWriter(nil)
	for name, document := range documents {
		var buffer bytes.Buffer // never fails a write
		packer.Reset(&buffer)
		_, _ = packer.Write(document)
		_ = packer.Close()
		packed[name] = buffer.Bytes()
	}
	return packed
}

// save replaces the given documents in one Raft entry, or in none if they are unchanged.
func (s *Store) save(ctx context.Context, epoch int64, documents map[string][]byte) error {
	packed := pack(documents)
	return Classify(s.registry.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		job := registry.Jobs[s.name]
		if epoch == 0 || job.Epoch != epoch {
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
		return s.limitedUpdate(registry, state.Job{Documents: changed})
	}))
}

// TakenOver returns endpoint.ErrTakenOver with a status, so that UpdateRegistry reports it as a refusal, and not as a failure of the cluster.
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
