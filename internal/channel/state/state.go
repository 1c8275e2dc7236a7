// Package state is the replicated state machine: the settings, and the map
// from GTIDs, files and offsets to the Raft entries that hold the events. An
// entry is a piece of a binlog event, or a Command. A run is one connection of
// the syncer to the source, and only whole transactions of the current run count.
package state

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// head is all of the state but the files, the registry, the catalog and the events. As it stood before a
// file's first entry, it makes the snapshot for a purge up to that file.
type head struct {
	Settings *Settings `json:"settings"`
	// Run is the index of the entry that began the current run, or 0 once it has ended.
	Run uint64 `json:"run"`
	// File, Offset and Executed stand at the end of the last whole transaction.
	File     uint64    `json:"file"`
	Offset   uint64    `json:"offset"`
	Executed gtid.Set  `json:"executed"`
	LastGTID gtid.GTID `json:"last_gtid"`
	LastTime int64     `json:"last_time"` // the newest commit time, in Unix seconds
	// Marks has the last transaction from each source, the current one's last.
	Marks []Mark `json:"marks,omitempty"`
	// Open is the transaction whose end has not been applied yet.
	Open openTransaction `json:"open,omitzero"`
	// Abandoned tells that entries of an unfinished transaction or an ended run follow the last whole one. Readers skip them.
	Abandoned bool `json:"littered,omitempty"`
}

// State is safe for one applier and any number of readers.
type State struct {
	mu      sync.RWMutex
	applied uint64
	head    head
	fileList
	registry *Registry
	catalog  *Catalog
	events   []Event
	// appliedBytes counts since this process began; it paces checkpoints.
	appliedBytes                    int64
	advanced                        signal
	settingsChanged                 signal
	catalogChanged, registryChanged signal
}

// New returns the state of an empty log.
func New() *State {
	return &State{head: head{Settings: &Settings{}}, registry: &Registry{}, catalog: &Catalog{},
		advanced: make(signal), settingsChanged: make(signal), catalogChanged: make(signal), registryChanged: make(signal)}
}

// signal closes when something happens, and is then replaced.
type signal chan struct{}

func (s *signal) fire() {
	close(*s)
	*s = make(signal)
}

// Apply takes the next committed entries, and returns the commands that it refused.
func (s *State) Apply(entries []*raftpb.Entry) (refused map[uint64]error, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.tail()
	defer func() {
		if s.tail() != before {
			s.advanced.fire()
		}
	}()
	for _, entry := range entries {
		index, data := entry.GetIndex(), entry.Data
		switch {
		case len(data) == 0 || entry.GetType() != raftpb.EntryNormal:
		case Kind(data[0]) < KindContinues<<1:
			s.applyPiece(index, data)
		default:
			// To skip what a newer version wrote would set this member apart from the others.
			var command Command
			decoder := json.NewDecoder(bytes.NewReader(data[1:]))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(&command); err != nil || Kind(data[0]) != KindCommand {
				return nil, fmt.Errorf("entry %d was written by a newer binraft; upgrade this member", index)
			}
			if refusal := s.execute(index, command); refusal != nil {
				if refused == nil {
					refused = map[uint64]error{}
				}
				refused[index] = refusal
			}
		}
		s.applied = index
		s.appliedBytes += int64(len(data))
	}
	return refused, nil
}

func (h head) clone() head {
	h.Executed, h.Marks = h.Executed.Clone(), append([]Mark(nil), h.Marks...)
	return h
}

// Applied returns the last applied index, and the bytes applied by this process.
func (s *State) Applied() (index uint64, bytes int64) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.applied, s.appliedBytes
}

// Settings returns the current settings.
func (s *State) Settings() *Settings {
	settings, _ := s.WatchSettings()
	return settings
}

// WatchSettings returns the current settings, and a channel that closes when they are no longer current.
func (s *State) WatchSettings() (*Settings, <-chan struct{}) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.head.Settings, s.settingsChanged
}

// AwaitSettings returns the first settings that satisfy done, or nil once ctx has ended.
func (s *State) AwaitSettings(ctx context.Context, done func(*Settings) bool) *Settings {
	for {
		settings, changed := s.WatchSettings()
		if done(settings) {
			return settings
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// Tail is the end of the whole, committed transactions.
type Tail struct {
	// Run is the index of the entry that began the current run, or 0 if none is open.
	Run uint64
	// Index is the entry that ends at File and Offset.
	Index, File, Offset uint64
}

func (s *State) tail() Tail {
	tail := Tail{Run: s.head.Run, File: s.head.File, Offset: s.head.Offset}
	if f := s.current(); f != nil {
		tail.Index = f.Last
	}
	return tail
}

// Tail returns the end of the log, and a channel that closes when it has changed.
func (s *State) Tail() (Tail, <-chan struct{}) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.tail(), s.advanced
}

// Rest waits until the log or the settings have changed, but no longer than to the next multiple of the interval.
// A loop that has nothing to do calls it in place of its short pause. tail and settings are what it last acted on.
func (s *State) Rest(ctx context.Context, tail Tail, settings *Settings, interval time.Duration) {
	nowTail, advanced := s.Tail()
	nowSettings, changed := s.WatchSettings()
	if nowTail == tail && nowSettings == settings {
		select {
		case <-advanced:
		case <-changed:
		case <-time.After(clock.UntilBeat(interval)):
		case <-ctx.Done():
		}
	}
}

// Progress is the history that a member holds.
type Progress struct {
	Tail
	// Executed includes Purged, which is all that the member cannot serve from its disk.
	Executed, Purged gtid.Set
	LastGTID         gtid.GTID
	LastTime         int64
	Marks            []Mark
	// Current is the open file; its number is 0 before the first.
	Current File
}

// Progress returns a copy of the present progress.
func (s *State) Progress() Progress {
	s.mu.RLock()
	defer s.mu.RUnlock()
	copied := s.head.clone()
	progress := Progress{Tail: s.tail(), Executed: copied.Executed, Purged: copied.Executed, LastGTID: copied.LastGTID, LastTime: copied.LastTime, Marks: copied.Marks}
	if len(s.files) > 0 {
		progress.Current, progress.Purged = s.current().File, s.purged
	}
	return progress
}
