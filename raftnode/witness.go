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
	"time"

	"binraft/internal/clock"
	"binraft/storage"
)

const (
	witnessFile = "witness"
	// witnessSaveInterval bounds what a crash takes from a member's knowledge of the others.
	witnessSaveInterval = time.Second
)

// witnessRecord is the stored form of a witness. It is void under another cluster or disk.
type witnessRecord struct {
	ClusterID uint64  `json:"cluster_id"`
	Disk      string  `json:"disk"`
	Starts    lineage `json:"starts"`
	Marks     []mark  `json:"marks"`
	// Refused keeps a directory that was found out from trying again where nobody knows.
	Refused bool `json:"refused,omitempty"`
	// Removed does the same for a member that was told so by another, and never got the change itself.
	Removed bool `json:"removed,omitempty"`
}

// witness is what a member knows of its own starts and of every member's runs. See lineage.go.
// The node's mutex guards marks and unsaved; starts never changes.
type witness struct {
	starts  lineage
	marks   marks
	unsaved bool
}

// recordStart loads the witness, and adds this start to it before any peer can hear of it.
func recordStart(log *storage.Log, identity Identity) (witness, error) {
	var record witnessRecord
	data, err := log.ReadMeta(witnessFile)
	if err == nil {
		err = json.Unmarshal(data, &record)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return witness{}, err
	}
	if record.ClusterID != identity.Membership.ClusterID || record.Disk != identity.Disk {
		record = witnessRecord{ClusterID: identity.Membership.ClusterID, Disk: identity.Disk}
	}
	if record.Refused {
		return witness{}, &LostDataError{Name: identity.Name}
	} else if record.Removed {
		return witness{}, ErrRemoved
	}
	record.Starts = record.Starts.with(start{Nonce: rand.Text()[:10], Term: log.HardState().Term, LastIndex: log.LastIndex()})
	if err := record.save(log); storage.IsNoSpace(err) {
		// Starting needs no free space. Such a run leaves no marks.
		record.Starts[len(record.Starts)-1].Nonce = ""
	} else if err != nil {
		return witness{}, err
	}
	w := witness{starts: record.Starts, marks: marks{}}
	for _, m := range record.Marks {
		w.marks.note(m)
	}
	return w, nil
}

func (r witnessRecord) save(log *storage.Log) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return log.WriteMeta(witnessFile, data)
}

func (w *witness) note(m mark) { w.unsaved = w.marks.note(m) || w.unsaved }

// runWitness saves the marks while they change.
func (n *Node) runWitness() {
	for clock.Sleep(n.ctx, witnessSaveInterval) == nil {
		if err := n.saveWitness(nil); err != nil {
			n.config.Logger.WithError(err).Debug("saving the members' marks will be repeated")
		}
	}
}

// saveWitness takes what has stopped the node, if anything.
func (n *Node) saveWitness(stopped error) error {
	_, refused := errors.AsType[*LostDataError](stopped)
	removed := errors.Is(stopped, ErrRemoved)
	n.mu.Lock()
	maps.DeleteFunc(n.witness.marks, func(r run, _ mark) bool { return slices.Contains(n.membership.Removed, r.Member) })
	record := witnessRecord{
		ClusterID: n.membership.ClusterID, Disk: n.config.Identity.Disk,
		Starts: n.witness.starts, Marks: slices.Collect(maps.Values(n.witness.marks)), Refused: refused, Removed: removed,
	}
	due := n.witness.unsaved || refused || removed
	n.witness.unsaved = false
	n.mu.Unlock()
	if !due {
		return nil
	}
	err := record.save(n.config.Log)
	if err != nil {
		n.mu.Lock()
		n.witness.unsaved = true
		n.mu.Unlock()
	}
	return err
}

// pingFrame carries the marks that the stream has not carried yet, or is empty.
func (n *Node) pingFrame(sent marks) ([]byte, error) {
	var news []mark
	n.mu.Lock()
	if n.membership.InUse() >= Version2 {
		for _, m := range n.witness.marks {
			if sent.note(m) {
				news = append(news, m)
			}
		}
	}
	n.mu.Unlock()
	if len(news) == 0 {
		return make([]byte, 4), nil
	}
	body, err := json.Marshal(news)
	return append(binary.LittleEndian.AppendUint32(nil, uint32(len(body))|marksFrameBit), body...), err
}

// acceptMarks stops this member, or closes another's stream, if the marks show it to run on an older copy.
func (n *Node) acceptMarks(body []byte) error {
	var news []mark
	if err := json.Unmarshal(body, &news); err != nil {
		return fmt.Errorf("%w: %w", errMalformed, err)
	}
	return n.step(func() error {
		for _, m := range news {
			if _, member := n.membership.ByID(m.Run.Member); member {
				n.witness.note(m)
			}
		}
		if n.witness.marks.expose(n.ownHello()) {
			lost := &LostDataError{Name: n.config.Identity.Name}
			n.stop(lost)
			return lost
		}
		for _, p := range n.peers {
			if p.inbound != nil && n.witness.marks.expose(p.hello) {
				_ = p.inbound.Close()
			}
		}
		return nil
	})
}

func (n *Node) runsOnOlderCopy(from hello) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.witness.marks.expose(from)
}
