package state

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/google/uuid"

	"binraft/internal/mysql/gtid"
)

// ErrOutdated refuses a command that was made for a state that has since changed.
var ErrOutdated = errors.New("the syncer's settings changed meanwhile; check the status and repeat the request")

// ErrRegistryChanged refuses an update of a registry that has since changed.
var ErrRegistryChanged = errors.New("another change of the holds or checkpoints came first")

// Command is an entry that is not a binlog event. It makes one change, except that
// SetSyncer, SetFailover and SetTopology may come together, and Stamp and Events with any setting.
type Command struct {
	Init           *Init           `json:"init,omitempty"`
	SetUser        *SetUser        `json:"set_user,omitempty"`
	SetRetention   *Retention      `json:"set_retention,omitempty"`
	SetArchive     *Archive        `json:"set_archive,omitempty"`
	SetSyncer      *SetSyncer      `json:"set_syncer,omitempty"`
	SetFailover    *Failover       `json:"set_failover,omitempty"`
	StartRun       *StartRun       `json:"start_run,omitempty"`
	Observe        *Observe        `json:"observe,omitempty"`
	OpenFile       *OpenFile       `json:"open_file,omitempty"`
	UpdateRegistry *RegistryUpdate `json:"amend,omitempty"`
	// PurgeTo drops the files before the one with this number.
	PurgeTo uint64 `json:"purge_to,omitempty"`

	// The rest needs cluster version 3.
	SetTopology *Topology `json:"set_topology,omitempty"`
	// Stamp, unless it is 0, has the command refused if Settings.Stamp is another.
	Stamp uint64 `json:"stamp,omitempty"`
	// Events are recorded if the command is not refused.
	Events []Event `json:"events,omitempty"`

	// UpdateCatalog needs cluster version 4.
	UpdateCatalog *CatalogUpdate `json:"update_catalog,omitempty"`
}

// Init gives a new cluster its identity and first retention.
type Init struct {
	Identity  Identity  `json:"identity"`
	Retention Retention `json:"retention"`
}

// SetUser stores an account, or deletes it if User is nil.
type SetUser struct {
	Name string `json:"name"`
	User *User  `json:"user"`
}

// SetSyncer changes the syncer's settings, and ends the run.
type SetSyncer struct {
	Generation uint64 `json:"generation"`
	Syncer     Syncer `json:"syncer"`
}

// StartRun begins a dump. It abandons any unfinished transaction.
type StartRun struct {
	Generation uint64            `json:"generation"`
	UUID       uuid.UUID         `json:"uuid"`
	Version    string            `json:"version"`
	Variables  map[string]string `json:"variables,omitempty"`
}

// Observe records a change in the source's safety.
type Observe struct {
	Generation uint64 `json:"generation"`
	Safety     Safety `json:"safety"`
}

// OpenFile ends the current file and starts the next, in one entry so that a
// reader never stands between two files.
type OpenFile struct {
	Number uint64 `json:"number"`
	// Rotate is the last event of the file before, if there is one.
	Rotate []byte `json:"rotate,omitempty"`
	// Header is the format description and previous-GTIDs events.
	Header []byte     `json:"header"`
	Source SourceFile `json:"source"`
	// Skipped is history that from here on counts as executed, though it was never held.
	Skipped gtid.Set `json:"skipped,omitzero"`
	// Opened is the leader's time, in Unix seconds, if Header has the source's.
	Opened int64 `json:"opened,omitempty"`
}

// Encode returns the command as an entry's data.
func (c Command) Encode() ([]byte, error) {
	encoded, err := json.Marshal(c)
	return append([]byte{byte(KindCommand)}, encoded...), err
}

// Committer is the Raft group, as its leader sees it.
type Committer interface {
	// Commit returns the entry's index once this member has applied it, or the state's refusal.
	Commit(ctx context.Context, term uint64, data []byte) (uint64, error)
}

// Commit replicates and applies the command, as the leader of the given term.
func (c Command) Commit(ctx context.Context, raft Committer, term uint64) (uint64, error) {
	data, err := c.Encode()
	if err != nil {
		return 0, err
	}
	return raft.Commit(ctx, term, data)
}

func (s *State) execute(index uint64, c Command) error {
	switch {
	case c.OpenFile != nil:
		return s.openFile(index, c.OpenFile)
	case c.UpdateRegistry != nil:
		return s.updateRegistry(c.UpdateRegistry)
	case c.UpdateCatalog != nil:
		return s.updateCatalog(c.UpdateCatalog)
	case c.PurgeTo != 0:
		s.purge(c.PurgeTo)
		return nil
	}
	next, err := s.head.Settings.With(c)
	if err != nil {
		return err
	}
	if c.StartRun != nil || c.SetSyncer != nil {
		s.endRun()
	}
	if c.StartRun != nil {
		s.head.Run = index
	}
	s.head.Settings, s.events = next, withEvents(s.events, index, c.Events)
	s.settingsChanged.fire()
	return nil
}

// With returns the settings as a command leaves them, or its refusal.
func (s *Settings) With(c Command) (*Settings, error) {
	if c.Stamp != 0 && c.Stamp != s.Stamp() {
		return nil, ErrOutdated
	}
	next := *s
	switch {
	case c.Init != nil:
		if next.Identity.ServerID == 0 {
			next.Identity, next.Retention = c.Init.Identity, c.Init.Retention
		}
	case c.SetUser != nil:
		next.Users = withUser(next.Users, c.SetUser)
	case c.SetRetention != nil:
		next.Retention = *c.SetRetention
	case c.SetArchive != nil:
		next.Archive = *c.SetArchive
	case c.StartRun != nil:
		if c.StartRun.Generation != next.Generation || !next.Syncer.Running {
			return nil, ErrOutdated
		}
		if next.Seen.UUID != c.StartRun.UUID {
			next.Seen.Safety = Safety{}
		}
		next.Seen.UUID, next.Seen.Version, next.Seen.Variables = c.StartRun.UUID, c.StartRun.Version, c.StartRun.Variables
	case c.Observe != nil:
		if c.Observe.Generation != next.Generation {
			return nil, ErrOutdated
		}
		next.Seen.Safety = c.Observe.Safety
	default:
		if err := cmp.Or(next.setSource(c.SetSyncer, c.SetFailover), next.setTopology(c.SetTopology)); err != nil {
			return nil, err
		}
	}
	return &next, nil
}

func withUser(users map[string]User, change *SetUser) map[string]User {
	next := make(map[string]User, len(users)+1)
	maps.Copy(next, users)
	if change.User == nil {
		delete(next, change.Name)
	} else {
		next[change.Name] = *change.User
	}
	return next
}

// setSource applies the changes of the syncer and of the failover.
func (s *Settings) setSource(syncer *SetSyncer, failover *Failover) error {
	// A failover and an operator's change are each checked for seconds before they commit.
	begins := failover != nil && !s.Failover.Active()
	if failover == nil && syncer != nil && syncer.Syncer.Halted == "" && s.Failover.Active() ||
		begins && (failover.Generation != s.Generation || failover.Automatic && !s.Seen.Safety.Lossless) {
		return ErrOutdated
	}
	if failover != nil {
		var revision uint64
		if s.Failover != nil {
			revision = s.Failover.Revision
		}
		if failover.Revision != revision {
			return ErrOutdated
		}
		s.Failover = new(*failover)
		s.Failover.Revision++
	}
	if syncer != nil {
		if syncer.Generation != s.Generation {
			return ErrOutdated
		}
		s.Generation++
		// What was seen of the source may not last once nobody watches it. A failover's fence is brief, and an abort needs the record.
		if failover == nil || !failover.Active() && !syncer.Syncer.Running || syncer.Syncer.Source.Addr != s.Syncer.Source.Addr {
			s.Seen.Safety.Lossless, s.Seen.Safety.Reason = false, "the syncer was stopped or changed since it last saw the source"
		}
		s.Syncer = syncer.Syncer
	}
	return nil
}

func (s *Settings) setTopology(topology *Topology) error {
	if topology == nil {
		return nil
	}
	if topology.Revision != s.Topology.Revision {
		return ErrOutdated
	}
	s.Topology = *topology
	s.Topology.Revision++
	return nil
}
