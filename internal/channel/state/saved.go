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
}

// Checkpoint encodes the state, and returns the index that it stands at.
func (s *State) Checkpoint() (index uint64, data []byte, err error) {
	// Only the last file changes, so the long encoding needs no lock.
	s.mu.RLock()
	index = s.applied
	copied := stored{Version: checkpointFormat, Head: s.head.clone(), Files: slices.Clone(s.files), Registry: *s.registry}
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
	return s.files[0].Index - 1, stored{Version: snapshotFormat, Head: s.first, Registry: *s.registry}
}

// Restore replaces the state with that of a checkpoint or a snapshot. It does not keep data.
func (s *State) Restore(index uint64, data []byte) error {
	r := restorer{decoder: json.NewDecoder(bytes.NewReader(data))}
	if err := r.read(); err != nil {
		return fmt.Errorf("the state saved at index %d is unreadable: %w", index, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.applied, s.head, s.fileList, s.registry = index, r.head, r.list, new(r.registry)
	s.advanced.fire()
	s.settingsChanged.fire()
	return nil
}

// restorer reads a stored value a file at a time, as a checkpoint of format 1 can have hundreds of megabytes.
type restorer struct {
	decoder  *json.Decoder
	version  int
	head     head
	list     fileList
	registry Registry
}

func (r *restorer) read() error {
	if err := r.each('{', r.readField); err != nil {
		return err
	}
	if r.version == 0 || r.head.Settings == nil {
		return errors.New("it has no version or no settings")
	}
	return nil
}

// each calls next until the object or array that comes now has ended.
func (r *restorer) each(opening json.Delim, next func() error) error {
	if token, err := r.decoder.Token(); err != nil || token != opening {
		return errors.Join(fmt.Errorf("want %s", opening), err)
	}
	for r.decoder.More() {
		if err := next(); err != nil {
			return err
		}
	}
	_, err := r.decoder.Token()
	return err
}

func (r *restorer) readField() error {
	name, err := r.decoder.Token()
	if err != nil {
		return err
	}
	switch name {
	case "version":
		if err = r.decoder.Decode(&r.version); err == nil && r.version > checkpointFormat {
			err = fmt.Errorf("it has format %d, and this binraft reads up to %d; upgrade it", r.version, checkpointFormat)
		}
		return err
	case "head":
		return r.decoder.Decode(&r.head)
	case "origin":
		return r.decoder.Decode(&r.list.first)
	case "files":
		if r.version == snapshotFormat {
			return r.each('[', r.readWholeFile)
		}
		return r.each('[', r.readFile)
	case "ledger":
		return r.decoder.Decode(&r.registry)
	default:
		return r.decoder.Decode(new(json.RawMessage))
	}
}

func (r *restorer) readFile() error {
	f := &file{}
	if err := r.decoder.Decode(f); err != nil {
		return err
	}
	r.list.addSaved(f)
	return nil
}

// readWholeFile reads a file of format 1.
func (r *restorer) readWholeFile() error {
	var whole struct {
		file
		Header []byte `json:"header"`
		Origin stored `json:"origin"`
	}
	if err := r.decoder.Decode(&whole); err != nil {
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
