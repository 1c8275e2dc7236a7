package host

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"sync"

	"binraft/api/types"
	"binraft/applier"
	"binraft/applier/connector/mysql/cluster"
	"binraft/internal/channel/state"
	"binraft/internal/jobs/store"
)

// prefix starts the name of each job in the registry.
const prefix = "job:"

// spec is a job in the registry.
type spec struct {
	// File is as it was submitted, with its secrets. The next five are read from it.
	File    json.RawMessage `json:"file"`
	Sources []string        `json:"sources"`
	Targets []string        `json:"targets"`
	Members []string        `json:"members,omitempty"`
	// Channels are those that its sources name.
	Channels []string `json:"channels,omitempty"`
	// Home is the member that has the job's files, if it has any. No other may run it.
	Home string `json:"home,omitempty"`

	// Halted is types.JobPaused, JobFailed or JobDone, or empty for a job that should run.
	Halted string `json:"halted,omitempty"`
	// Member runs the job while Assignment is not 0. Assignment is the registry revision that assigned it, and so never repeats.
	Member     string `json:"member,omitempty"`
	Assignment uint64 `json:"turn,omitempty"`
	// Stopping asks Member to save, and to end its assignment.
	Stopping bool `json:"stopping,omitempty"`
	// Last is the progress with which an assignment last ended.
	Last types.JobProgress `json:"last"`
}

// mayUse refuses a caller who does not reach every channel that the job reads.
func (s *spec) mayUse(ctx context.Context) error {
	if slices.ContainsFunc(s.Channels, func(channel string) bool { return !types.CallerOf(ctx).Reaches(channel) }) {
		return types.Errorf(http.StatusForbidden, "the job reads another channel than the token's: use a token for all channels")
	}
	return nil
}

func (s *spec) unassign() { s.Assignment, s.Stopping = 0, false }
func (s *spec) stop()     { s.Stopping = s.Assignment != 0 }

// hasRun tells that the job has passed its checks, one of which is that no other job uses its name.
func (s *spec) hasRun() bool { return s.Last.Phase != "" && s.Last.Phase != applier.Checking }

// ownHolds names the job's holds in this cluster, and not those of a `job run` that shares its name.
// One without an owner counts if the job has run.
func (s *spec) ownHolds(registry *state.Registry, name string) (holds []string) {
	for i := range s.Sources {
		named := cluster.HoldName(name, i)
		if hold := registry.Holds[named]; hold.Submitted || hold.Owner == "" && s.hasRun() {
			holds = append(holds, named)
		}
	}
	return holds
}

func errNoJob(name string) error {
	return types.NotFound("the cluster has no job named %.80q; `binraft job list` shows them", name)
}

// specCache avoids decoding every job again, as the registry changes with each checkpoint.
type specCache struct {
	mutex   sync.Mutex
	encoded map[string]json.RawMessage
	decoded map[string]spec
}

// of returns the jobs by name. The caller must not change the map.
func (c *specCache) of(registry *state.Registry) map[string]spec {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	encoded, decoded := store.Specs(registry, prefix), map[string]spec{}
	for name, text := range encoded {
		s := c.decoded[name]
		if !bytes.Equal(c.encoded[name], text) {
			if s = (spec{}); json.Unmarshal(text, &s) != nil {
				s = spec{Halted: types.JobFailed, Last: types.JobProgress{LastError: "the job's definition is damaged: submit it again"}}
			}
		}
		decoded[name] = s
	}
	c.encoded, c.decoded = encoded, decoded
	return decoded
}

func (m *Manager) specs() map[string]spec { return m.cache.of(m.config.Host.Registry()) }

func namesOf(specs map[string]spec) []string { return slices.Sorted(maps.Keys(specs)) }

// edit changes a job's spec on the leader. For a new job, change gets one without a File. It also gets the number for a new assignment.
func (m *Manager) edit(ctx context.Context, name string, change func(s *spec, assignment uint64) error) error {
	return store.Open(m.config.Host, prefix+name).EditSpec(ctx, func(registry *state.Registry) (json.RawMessage, error) {
		s := m.cache.of(registry)[name]
		if err := s.mayUse(ctx); err != nil {
			return nil, err
		} else if err := change(&s, registry.Revision+1); err != nil {
			return nil, err
		} else if s.File == nil {
			return nil, errNoJob(name)
		}
		return json.Marshal(s)
	})
}
