package state

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

const (
	// snapshotFormat has no files, and goes to other members, which may run any release.
	// The first release wrote checkpoints in it too, with a whole header and origin in each file.
	snapshotFormat = 1
	// checkpointFormat has each file as what it adds to the one before.
	checkpointFormat = 2
)

// stored is a checkpoint or a snapshot. Restore relies on the order of its fields.
type stored struct {
	Version int  `json:"version"`
	Head    head `json:"head"`
	// Origin is the head as it stood before the first of Files.
	Origin   *head    `json:"origin,omitempty"`
	Files    []*file  `json:"files,omitempty"`
	Registry Registry `json:"ledger,omitzero"`
	Events   []Event  `json:"events,omitempty"`
	Catalog  Catalog  `json:"catalog,omitzero"`
}

// Checkpoint encodes the state, and returns the index that it stands at.
func (s *State) Checkpoint() (index uint64, data []byte, err error) {
	// Only the last file changes, so the long encoding needs no lock.
	s.mu.RLock()
	index = s.applied
	copied := stored{Version: checkpointFormat, Head: s.head.clone(), Files: slices.Clone(s.files), Registry: *s.registry, Events: s.events, Catalog: *s.catalog}
	if last := len(copied.Files) - 1; last >= 0 {
		copied.Origin, copied.Files[last] = new(s.first), copied.Files[last].clone()
	}
	s.mu.RUnlock()
	data, err = json.Marshal(copied)
	return index, data, err
}

// PurgeIndex returns the index up to which the log is no longer needed. It is 0 until a file is purged.
func (s *State) PurgeIndex() uint64 {
	index, _ := s.purgePoint()
	return index
}

// PurgePoint returns the PurgeIndex, and the snapshot to put in place of the log up to it.
func (s *State) PurgePoint() (index uint64, snapshot []byte) {
	index, saved := s.purgePoint()
	if index == 0 {
		return 0, nil
	}
	return index, mustEncode(saved)
}

func (s *State) purgePoint() (index uint64, snapshot stored) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if len(s.files) == 0 || s.files[0].Number == 1 {
		return 0, stored{}
	}
	return s.files[0].Index - 1, stored{Version: snapshotFormat, Head: s.first, Registry: *s.registry, Events: s.events, Catalog: *s.catalog}
}

// Restore replaces the state with that of a checkpoint or a snapshot. It does not keep data.
func (s *State) Restore(index uint64, data []byte) error {
	var saved struct {
		stored
		Files fileReader `json:"files"`
	}
	saved.Files.of = &saved.stored
	err := json.Unmarshal(data, &saved)
	if saved.Version > checkpointFormat {
		err = fmt.Errorf("it has format %d, and this binraft reads up to %d; upgrade it", saved.Version, checkpointFormat)
	} else if err == nil && (saved.Version == 0 || saved.Head.Settings == nil) {
		err = errors.New("it has no version or no settings")
	}
	if err != nil {
		return fmt.Errorf("the state saved at index %d is unreadable: %w", index, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.applied, s.head, s.fileList, s.registry, s.events = index, saved.Head, saved.Files.list, new(saved.Registry), saved.Events
	s.catalog = new(saved.Catalog)
	s.catalogChanged.fire()
	s.registryChanged.fire()
	s.advanced.fire()
	s.settingsChanged.fire()
	return nil
}

// fileReader decodes a file at a time, as a checkpoint of format 1 can have hundreds of megabytes.
type fileReader struct {
	of   *stored // its fields before Files are decoded by then
	list fileList
}

func (r *fileReader) UnmarshalJSON(array []byte) error {
	if r.of.Origin != nil {
		r.list.first = *r.of.Origin
	}
	decoder := json.NewDecoder(bytes.NewReader(array))
	_, err := decoder.Token() // the opening bracket
	for err == nil && decoder.More() && r.of.Version <= checkpointFormat {
		if f := new(file); r.of.Version == snapshotFormat {
			err = r.readWholeFile(decoder)
		} else if err = decoder.Decode(f); err == nil {
			r.list.addSaved(f)
		}
	}
	return err
}

// readWholeFile reads a file of format 1.
func (r *fileReader) readWholeFile(decoder *json.Decoder) error {
	var whole struct {
		file
		Header []byte `json:"header"`
		Origin stored `json:"origin"`
	}
	if err := decoder.Decode(&whole); err != nil {
		return err
	}
	if _, err := parseHeader(whole.Header); err != nil {
		return err
	}
	f := new(whole.file)
	r.list.add(f, whole.Origin.Head)
	f.setHeader(whole.Header)
	return nil
}
