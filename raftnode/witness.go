package raftnode

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"binraft/internal/clock"
	"binraft/storage"
)

const (
	witnessFile = "witness"
	// witnessSaveInterval bounds what a crash takes from a member's knowledge of the others.
	witnessSaveInterval = time.Second
)

// witnessRecord is the stored form of a witness. It is ignored if the cluster or the disk is another.
type witnessRecord struct {
	ClusterID uint64       `json:"cluster_id"`
	Disk      string       `json:"disk"`
	Starts    startHistory `json:"starts"`
	Marks     []mark       `json:"marks"`
	// Refused keeps a directory that was exposed as an older copy from starting again among members that do not know that.
	Refused bool `json:"refused,omitempty"`
	// Removed does the same for a member that heard of its removal from another, and never applied that change.
	Removed bool `json:"removed,omitempty"`
}

// witness is what a member knows of its own starts and of every member's runs. See starts.go.
// The node's mutex guards marks and unsaved; starts never changes.
type witness struct {
	node    *Node
	starts  startHistory
	marks   marks
	unsaved bool
	// due wakes run.
	due chan struct{}
	// changes counts those of marks.
	changes atomic.Uint64
}

// recordStart loads the witness, and adds this start to it before any peer can hear of it.
func (w *witness) recordStart(log *storage.Log, identity Identity) error {
	var record witnessRecord
	if err := storage.ReadJSON(log, witnessFile, &record); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if record.ClusterID != identity.Membership.ClusterID || record.Disk != identity.Disk {
		record = witnessRecord{ClusterID: identity.Membership.ClusterID, Disk: identity.Disk}
	}
	if record.Refused {
		return &LostDataError{Name: identity.Name}
	} else if record.Removed {
		return ErrRemoved
	}
	record.Starts = record.Starts.with(start{Nonce: rand.Text()[:10], Term: log.HardState().Term, LastIndex: log.LastIndex()})
	if err := storage.WriteJSON(log, witnessFile, record); storage.IsNoSpace(err) {
		// Starting needs no free space. Such a run leaves no marks.
		record.Starts[len(record.Starts)-1].Nonce = ""
	} else if err != nil {
		return err
	}
	w.starts = record.Starts
	for _, m := range record.Marks {
		w.marks.note(m)
	}
	return nil
}

func (w *witness) note(m mark) {
	if w.marks.note(m) {
		w.unsaved = true
		wake(w.due)
		w.changes.Add(1)
	}
}

// run saves the marks while they change.
func (w *witness) run() {
	for clock.Beat(w.node.ctx, witnessSaveInterval) == nil {
		if err := w.save(nil); err != nil {
			w.node.config.Logger.WithError(err).Debug("saving the members' marks will be repeated")
		}
		select {
		case <-w.due:
		case <-w.node.ctx.Done():
		}
	}
}

// save writes the record if it has changed. stopped is the error that has stopped the node, or nil.
func (w *witness) save(stopped error) error {
	_, refused := errors.AsType[*LostDataError](stopped)
	removed := errors.Is(stopped, ErrRemoved)
	w.node.mu.Lock()
	if !w.unsaved && !refused && !removed {
		w.node.mu.Unlock()
		return nil
	}
	maps.DeleteFunc(w.marks, func(r run, _ mark) bool { return slices.Contains(w.node.membership.Removed, r.Member) })
	record := witnessRecord{
		ClusterID: w.node.membership.ClusterID, Disk: w.node.config.Identity.Disk,
		Starts: w.starts, Marks: slices.Collect(maps.Values(w.marks)), Refused: refused, Removed: removed,
	}
	w.unsaved = false
	w.node.mu.Unlock()
	err := storage.WriteJSON(w.node.config.Log, witnessFile, record)
	if err != nil {
		w.node.mu.Lock()
		w.unsaved = true
		wake(w.due)
		w.node.mu.Unlock()
	}
	return err
}

// pingFrame carries the marks that the stream has not carried yet, or is empty.
func (w *witness) pingFrame(sent marks) ([]byte, error) {
	var news []mark
	w.node.mu.Lock()
	if w.node.membership.InUse() >= Version2 {
		for _, m := range w.marks {
			if sent.note(m) {
				news = append(news, m)
			}
		}
	}
	w.node.mu.Unlock()
	if len(news) == 0 {
		return make([]byte, 4), nil
	}
	body, err := json.Marshal(news)
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))|marksFrameBit), body...), err
}

// acceptMarks stops this member, or closes another's stream, if the marks show it to run on an older copy.
func (w *witness) acceptMarks(body []byte) error {
	var news []mark
	if err := json.Unmarshal(body, &news); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return w.node.step(func() error {
		for _, m := range news {
			if _, member := w.node.membership.ByID(m.Run.Member); member {
				w.note(m)
			}
		}
		if w.marks.showOlderCopy(w.node.ownHello()) {
			lost := &LostDataError{Name: w.node.config.Identity.Name}
			w.node.stop(lost)
			return lost
		}
		for _, p := range w.node.transport.peers {
			if p.inbound != nil && w.marks.showOlderCopy(p.hello) {
				p.closeInbound()
			}
		}
		return nil
	})
}

func (w *witness) runsOnOlderCopy(from hello) bool {
	w.node.mu.Lock()
	defer w.node.mu.Unlock()
	return w.marks.showOlderCopy(from)
}
