package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"binraft/api/types"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// Topology is the MySQL servers that the cluster looks after, and the policy by which it does. It needs cluster version 3.
type Topology struct {
	// Revision counts its changes. A command that names an earlier one is refused.
	Revision uint64 `json:"revision"`
	// Instances are in the order of their names.
	Instances []Instance `json:"instances,omitempty"`
	// Policy is zero until an operator sets it. Settings.Policy has the defaults.
	Policy Policy `json:"policy,omitzero"`
	Writer Writer `json:"writer,omitzero"`
	// ErrantFiles are in the order of their saving. They outlast the removal of their instance.
	ErrantFiles []ErrantFile `json:"errant_files,omitempty"`
}

// Instance is a MySQL server that the cluster looks after.
type Instance struct {
	Name        string    `json:"name"`
	Addr        string    `json:"addr"`
	UUID        uuid.UUID `json:"uuid"`
	Priority    int       `json:"priority"`
	Maintenance bool      `json:"maintenance,omitempty"`
	// Enlisted marks a source that the cluster added under a name of its own, which an operator's replaces.
	Enlisted bool `json:"enlisted,omitempty"`
	// Joined tells that it has been the source or a healthy replica. The policy rebuilds no other, as that may hold anyone's data.
	Joined bool `json:"joined,omitempty"`
	// Clone is set while a clone is due or under way.
	Clone *Clone `json:"clone,omitempty"`
	// ServerID is its server_id when it was added. FormerUUIDs are those of the servers that it has replaced under its name.
	ServerID    uint32      `json:"server_id,omitempty"`
	FormerUUIDs []uuid.UUID `json:"former_uuids,omitempty"`
}

// Clone is the order to replace an instance's data.
type Clone struct {
	// After identifies the last clone that the server had completed when the order was given. Another one fulfils it.
	After string `json:"after"`
	// ByPolicy is false if an operator gave the order, and so has accepted the loss of what could not be saved.
	ByPolicy bool `json:"by_policy,omitempty"`
}

// ErrantFile is a binlog file, on a quorum's disks, with transactions that only a diverged instance had.
type ErrantFile struct {
	Instance string    `json:"instance"`
	Name     string    `json:"name"`
	GTIDs    gtid.Set  `json:"gtids"`
	Size     int64     `json:"size"`
	Saved    time.Time `json:"saved"`
	// Rebuilt tells that the instance no longer has these transactions. It may give their GTIDs to others, which this file does not hold.
	Rebuilt bool `json:"rebuilt,omitempty"`
}

// Describe puts the file in the words of the REST API.
func (f ErrantFile) Describe() types.ErrantFile {
	return types.ErrantFile{Instance: f.Instance, Name: f.Name, GTIDSet: f.GTIDs.String(), Size: f.Size, SavedAt: f.Saved, Rebuilt: f.Rebuilt}
}

// Policy says whether and how the cluster replaces a dead source.
type Policy struct {
	Auto          bool          `json:"auto,omitempty"`
	AdminUser     string        `json:"admin_user,omitempty"`
	AdminPassword string        `json:"admin_password,omitempty"`
	DetectAfter   time.Duration `json:"detect_after"`
	Cooldown      time.Duration `json:"cooldown"`
	Rebuild       string        `json:"rebuild"`
	MaxLag        time.Duration `json:"max_lag"`
}

// Writer is the source as it was last seen taking writes.
type Writer struct {
	UUID uuid.UUID `json:"uuid"`
	// Boot is when that run of the server began, by its own clock, and Fences what Settings.Fences was.
	// If both are unchanged and the source is read-only, an operator has closed it, and it stays closed.
	Boot   int64  `json:"boot"`
	Fences uint64 `json:"fences,omitempty"`
	// SemiSync is what it gets again after a restart.
	SemiSync client.SemiSync `json:"semi_sync,omitzero"`
	Schedule Schedule        `json:"schedule,omitzero"`
}

// Schedule is a source's scheduled events. A replica cannot tell which of them are enabled.
type Schedule struct {
	Scheduler string `json:"scheduler"`
	// Events are keyed by their quoted names.
	Events map[string]ScheduledEvent `json:"events,omitempty"`
}

// ScheduledEvent is an event's status since its last change, at Altered in Unix seconds.
type ScheduledEvent struct {
	Enabled bool  `json:"enabled,omitempty"`
	Altered int64 `json:"altered"`
}

// Policy returns the failover policy.
func (s *Settings) Policy() Policy {
	return cmp.Or(s.Topology.Policy, Policy{DetectAfter: 3 * time.Second, Cooldown: 10 * time.Minute, Rebuild: types.RebuildNever, MaxLag: 5 * time.Second})
}

// Admin returns the login with which the cluster changes the instance at an address: the policy's, or else the syncer's.
func (s *Settings) Admin(addr string) client.Endpoint {
	endpoint := s.SyncerLogin(addr)
	if policy := s.Topology.Policy; policy.AdminUser != "" {
		endpoint.User, endpoint.Password = policy.AdminUser, policy.AdminPassword
	}
	return endpoint
}

// SyncerLogin returns what the syncer would use if the server at an address were the source.
func (s *Settings) SyncerLogin(addr string) client.Endpoint {
	endpoint := s.Syncer.Source
	if endpoint.Addr != addr {
		endpoint.Addr, endpoint.TLS.ServerName = addr, ""
	}
	return endpoint
}

// Source returns the instance that the syncer is pointed at, whose address the syncer may spell otherwise.
// There is none while an automatic failover has left both the old source and a later candidate behind.
func (s *Settings) Source() (Instance, bool) {
	if f := s.Failover; f.Active() && f.Repointed && f.Step != types.StepOpen {
		return Instance{}, false
	}
	if instance, found := s.Topology.Find(func(i *Instance) bool { return i.Addr == s.Syncer.Source.Addr }); found {
		return instance, true
	}
	return s.Topology.ByUUID(s.Seen.UUID)
}

// Find returns the first instance that matches.
func (t *Topology) Find(matches func(*Instance) bool) (Instance, bool) {
	for i := range t.Instances {
		if matches(&t.Instances[i]) {
			return t.Instances[i], true
		}
	}
	return Instance{}, false
}

// ByName returns the instance of that name.
func (t *Topology) ByName(name string) (Instance, bool) {
	return t.Find(func(i *Instance) bool { return i.Name == name })
}

// ByUUID returns the instance with that server_uuid.
func (t *Topology) ByUUID(id uuid.UUID) (Instance, bool) {
	return t.Find(func(i *Instance) bool { return i.UUID == id })
}

// ErrantFilesOf returns the files of the named instance, oldest first.
func (t *Topology) ErrantFilesOf(name string) []ErrantFile {
	return slices.DeleteFunc(slices.Clone(t.ErrantFiles), func(f ErrantFile) bool { return f.Instance != name })
}

// WithRebuilt returns a copy in which the named instance's files are marked Rebuilt, unless it still has their transactions.
func (t Topology) WithRebuilt(name string, executed gtid.Set) *Topology {
	t.ErrantFiles = slices.Clone(t.ErrantFiles)
	for i, file := range t.ErrantFiles {
		t.ErrantFiles[i].Rebuilt = file.Rebuilt || file.Instance == name && !executed.ContainsSet(file.GTIDs)
	}
	return &t
}

// With returns a copy that has the instance, in place of any of its name.
func (t Topology) With(instance Instance) *Topology {
	t.Instances = append(t.Without(instance.Name).Instances, instance)
	slices.SortFunc(t.Instances, func(a, b Instance) int { return cmp.Compare(a.Name, b.Name) })
	return &t
}

// Without returns a copy that lacks the named instance.
func (t Topology) Without(name string) *Topology {
	t.Instances = slices.DeleteFunc(slices.Clone(t.Instances), func(i Instance) bool { return i.Name == name })
	return &t
}
