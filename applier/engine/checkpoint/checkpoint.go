// Package checkpoint is all that a job needs to resume, its stored form, and the Keeper that saves it.
package checkpoint

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// version is the highest format that is understood.
const version = 3

// The definitions are large and seldom change, so they have a document of their own.
const (
	ProgressDocument    = "progress"
	DefinitionsDocument = "definitions"
)

// Values of State.Phase. Copying and CatchingUp alternate until every table is copied.
const (
	Copying    = "copying"
	CatchingUp = "catching up"
	Streaming  = "streaming"
	Done       = "done" // a copy that no log follows
	CutOver    = "cut over"
)

// State is a job's checkpoint.
type State struct {
	Version int      `json:"version"`
	Phase   string   `json:"phase"`
	Scope   Scope    `json:"scope"`
	Sources []Source `json:"sources"`
	// ID tells the job from others of its name, and owns its holds. An earlier release's checkpoint has none.
	ID string `json:"id,omitempty"`
	// Zone is endpoint.LocalZone of where the job began, so that its messages stay the same on another host. Empty is UTC.
	Zone string `json:"zone,omitempty"`
	// Tasks counts the tasks that were ever made, and so names the next.
	Tasks   int      `json:"tasks,omitempty"`
	Read    int64    `json:"read,omitempty"`
	Written int64    `json:"written,omitempty"`
	LeftOut []string `json:"left_out,omitempty"`
	// Omitted has the objects of which LeftOut tells. Recorded counts the entries of LeftOut that it covers: the first release wrote only those.
	Omitted  []Omission `json:"omitted,omitempty"`
	Recorded int        `json:"recorded,omitempty"`
	// TargetDecides tells that the target is the arbiter of a two-way sync.
	TargetDecides bool `json:"target_decides,omitempty"`
	// Abandoned tells that the targets are being cleared for a new copy.
	Abandoned bool `json:"abandoned,omitempty"`
	// Leftovers tells that the shards that can have yet to take back the rows of an earlier job of this name.
	Leftovers bool `json:"leftovers,omitempty"`
	// Stop is set if the latest run ended at a row or an ALTER that another rule could get past.
	Stop *Stop `json:"stop,omitempty"`

	// Resyncs has the target tables that are not as of the positions. Runs are copying some of them.
	Resyncs []*Resync    `json:"resyncs,omitempty"`
	Runs    []*ResyncRun `json:"runs,omitempty"`
	// LastRun is the highest ID that a run has had.
	LastRun int `json:"last_run,omitempty"`
	// Announcements counts those that resyncs have finished, and so keeps the IDs of their messages apart.
	Announcements int `json:"announcements,omitempty"`
	// ObjectsDue tells that the job file has gained tables, whose views and routines follow once the Resyncs are done.
	ObjectsDue bool `json:"objects_due,omitempty"`
	// Answers are those to the latest requests for a resync.
	Answers []Answer `json:"answers,omitempty"`
}

// Scope is what of the job file a checkpoint depends on.
type Scope struct {
	Tables  []string `json:"tables"`
	Exclude []string `json:"exclude,omitempty"`
	// Ends has the role, scheme and database of each source and shard. Hosts may change.
	Ends []string `json:"ends"`
	// Rules is a digest.
	Rules string `json:"rules"`
	// Outline has the single rules.
	Outline []Rule `json:"outline,omitempty"`
	// Matched tells that the names in tables, exclude and the rules have matched tables, as the source compares names.
	Matched bool `json:"matched,omitempty"`
	// Log tells whether the job follows a log.
	Log bool `json:"log,omitempty"`
	// Mirror tells that other jobs may copy from its first target.
	Mirror bool `json:"mirror,omitempty"`
	TwoWay bool `json:"two_way,omitempty"`
}

// Source is the progress over one source.
type Source struct {
	// Position is on every target. A target that records transactions itself may have more.
	Position gtid.Set `json:"position"`
	// Catalog has the definitions at Position.
	Catalog *catalog.Catalog `json:"-"`
	// ParentSchemas are in Catalog although the job selects nothing of them, as foreign keys cascade from their tables.
	ParentSchemas []string `json:"parent_schemas,omitempty"`
	// Attempted may be on a target in part, where rows are applied apart from their transactions.
	Attempted gtid.Set `json:"attempted,omitzero"`
	// Refused is a change in Attempted that is known not to be on its target.
	Refused Change `json:"refused,omitzero"`
	// CopiedAt has all that the copy can have seen. Catching up ends there.
	CopiedAt gtid.Set `json:"copied_at,omitzero"`
	// Copies lists the tables whose targets are not yet as of Position.
	Copies []*Copy             `json:"copies,omitempty"`
	Leads  []Lead              `json:"leads,omitempty"`
	Server endpoint.ServerInfo `json:"server"`
	// Lineage is as of Position.
	Lineage Lineage `json:"lineage,omitzero"`
	// ReturnedDDLThread is a session whose next DDL comes from the other direction of a two-way sync.
	ReturnedDDLThread uint32     `json:"echo_thread,omitempty"`
	Crossings         []Crossing `json:"crossings,omitempty"`
	Forwards          []Forward  `json:"forwards,omitempty"`
}

// Start returns where the source's log is to be read from.
func (s *Source) Start() endpoint.StreamStart {
	return endpoint.StreamStart{Position: s.Position.Clone(), Catalog: s.Catalog}
}

// Change names a row change.
type Change struct {
	GTID  gtid.GTID `json:"gtid"`
	Index int       `json:"index"`
}

// Copy is the full copy of one table.
type Copy struct {
	Table model.Name `json:"table"`
	// Tasks are those that remain, once Begun. Rows may be on the target from then on.
	Begun    bool    `json:"begun,omitempty"`
	Tasks    []*Task `json:"tasks,omitempty"`
	Rows     int64   `json:"rows,omitempty"`
	Written  int64   `json:"written,omitempty"`
	Estimate int64   `json:"estimate,omitempty"`
	// Pinned tells that its changes cannot be replayed over newer rows. It is then read as of exactly Snapshot.
	Pinned   bool     `json:"pinned,omitempty"`
	Snapshot gtid.Set `json:"snapshot,omitzero"`
	// Resumable tells that no change has been replayed over a pinned copy, and that its tasks' Doubt covers all rows beyond their cursors.
	Resumable bool     `json:"resumable,omitempty"`
	Refresh   *Refresh `json:"refresh,omitempty"`
	// Stale tells that the target has rows of an attempt that was given up.
	Stale bool `json:"stale,omitempty"`
}

// Done tells whether every row is read and written.
func (c *Copy) Done() bool { return c.Begun && len(c.Tasks) == 0 }

// Task is what remains of a range of rows.
type Task struct {
	ID     int             `json:"id"`
	Page   int             `json:"page,omitempty"`
	Cursor endpoint.Cursor `json:"cursor"`
	// Doubt is how many of the next rows may be on the target already.
	Doubt int `json:"doubt,omitempty"`
}

// Lead is an ALTER that a target table has had from one of the tables that
// merge into it, and that the others of the same source have yet to follow.
type Lead struct {
	Before  *model.Table `json:"before"`
	After   *model.Table `json:"after"`
	Waiting []model.Name `json:"waiting"`
	// Unrepeatable tells that a target could not work out the new rows, so each of the others needs a resync too.
	Unrepeatable bool `json:"unrepeatable,omitempty"`
}

// Positions returns a copy of each source's position.
func (s *State) Positions() []gtid.Set {
	positions := make([]gtid.Set, len(s.Sources))
	for i := range positions {
		positions[i] = s.Sources[i].Position.Clone()
	}
	return positions
}

// CaughtUp tells whether the logs, read as far as seen, have given all that the copy can have seen.
func (s *State) CaughtUp(seen []gtid.Set) bool {
	return slices.EqualFunc(seen, s.Sources, func(have gtid.Set, at Source) bool { return have.ContainsSet(at.CopiedAt) })
}

// Documents returns the stored form, with the definitions if they have changed.
func (s *State) Documents(definitions bool) (map[string][]byte, error) {
	s.Version = s.format()
	progress, err := json.Marshal(s)
	documents := map[string][]byte{ProgressDocument: progress}
	if err == nil && definitions {
		catalogs := make([]*catalog.Catalog, len(s.Sources))
		for i := range s.Sources {
			catalogs[i] = s.Sources[i].Catalog
		}
		documents[DefinitionsDocument], err = json.Marshal(catalogs)
	}
	return documents, err
}

// Load returns a job's checkpoint, or nil if it has never run.
func Load(ctx context.Context, store endpoint.Store) (*State, error) {
	documents, err := store.Load(ctx)
	if err != nil {
		return nil, err
	}
	return Parse(documents)
}

// Parse is Load for documents that a store has given.
func Parse(documents map[string][]byte) (*State, error) {
	state, err := progressOf(documents)
	if state == nil {
		return nil, err
	}
	var catalogs []*catalog.Catalog
	if err := json.Unmarshal(documents[DefinitionsDocument], &catalogs); err != nil {
		return nil, damaged(err)
	} else if len(catalogs) != len(state.Sources) {
		return nil, damaged(fmt.Errorf("it has definitions for %d of %d sources", len(catalogs), len(state.Sources)))
	}
	for i := range catalogs {
		state.Sources[i].Catalog = catalogs[i]
	}
	return state, nil
}

// LoadProgress is Load without the catalogs.
func LoadProgress(ctx context.Context, store Loader) (*State, error) {
	documents, err := store.Load(ctx)
	if err != nil {
		return nil, err
	}
	return progressOf(documents)
}

func progressOf(documents map[string][]byte) (*State, error) {
	if len(documents) == 0 {
		return nil, nil
	}
	state := &State{}
	err := json.Unmarshal(documents[ProgressDocument], state)
	if state.Version > version {
		return nil, fmt.Errorf("the job's checkpoint has format %d, and this binraft knows only up to %d: upgrade it", state.Version, version)
	} else if err != nil {
		return nil, damaged(err)
	}
	return state, nil
}

// Loader is the part of endpoint.Store that reads.
type Loader interface {
	Load(context.Context) (map[string][]byte, error)
}

func damaged(cause error) error {
	return fmt.Errorf("the job's checkpoint is damaged (%w): restore it, or start over with `binraft job reset`", cause)
}
