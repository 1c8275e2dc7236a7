package raftnode

import (
	"encoding/binary"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// A stream is a series of frames: a 32-bit length, then one message. An empty
// frame is a ping. A message is unsigned varints: type, term, log term, index,
// commit, reject, reject hint; the context and the snapshot, each with its
// length; the number of entries; and for each entry its length, type and "new
// term" bit in one varint, the term if it is new, and the data. Sender and
// recipient are the stream's; entry indexes follow the message's index.
//
// From cluster version 2, a length with marksFrameBit is that of a JSON list of marks.
const (
	marksFrameBit   = 1 << 31
	maxFrameBytes   = 32 << 20
	maxFrameEntries = 1 << 18
)

var errMalformed = errors.New("malformed peer message")

func appendFrame(out []byte, m *raftpb.Message) ([]byte, error) {
	var snapshot []byte
	if m.GetSnapshot() != nil {
		var err error
		if snapshot, err = proto.Marshal(m.GetSnapshot()); err != nil {
			return out, err
		}
	}
	var reject uint64
	if m.GetReject() {
		reject = 1
	}
	start := len(out)
	out = append(out, 0, 0, 0, 0)
	for _, field := range [...]uint64{uint64(m.GetType()), m.GetTerm(), m.GetLogTerm(), m.GetIndex(), m.GetCommit(), reject, m.GetRejectHint()} {
		out = binary.AppendUvarint(out, field)
	}
	out = append(binary.AppendUvarint(out, uint64(len(m.Context))), m.Context...)
	out = append(binary.AppendUvarint(out, uint64(len(snapshot))), snapshot...)
	out = binary.AppendUvarint(out, uint64(len(m.Entries)))
	var term uint64
	for _, entry := range m.Entries {
		head := uint64(len(entry.Data))<<3 | uint64(entry.GetType())<<1
		if entry.GetTerm() == term {
			out = binary.AppendUvarint(out, head)
		} else {
			term = entry.GetTerm()
			out = binary.AppendUvarint(binary.AppendUvarint(out, head|1), term)
		}
		out = append(out, entry.Data...)
	}
	binary.LittleEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return out, nil
}

// decodeMessage reads a frame's body. The entries' data points into it.
func decodeMessage(body []byte, from, to uint64) (*raftpb.Message, error) {
	r := wireReader{rest: body}
	fields := [...]uint64{r.number(), r.number(), r.number(), r.number(), r.number(), r.number(), r.number(), from, to}
	m := &raftpb.Message{
		Type: raftpb.MessageType(fields[0]).Enum(), Term: &fields[1], LogTerm: &fields[2], Index: &fields[3],
		Commit: &fields[4], Reject: new(fields[5] != 0), RejectHint: &fields[6], From: &fields[7], To: &fields[8],
		Context: r.bytes(r.number()),
	}
	if snapshot := r.bytes(r.number()); len(snapshot) > 0 {
		m.Snapshot = &raftpb.Snapshot{}
		if err := proto.Unmarshal(snapshot, m.Snapshot); err != nil {
			return nil, fmt.Errorf("%w: %w", errMalformed, err)
		}
	}
	m.Entries = r.entries(m.GetIndex() + 1)
	// Raft takes term 0 for a message of its own.
	if r.failed || len(r.rest) > 0 || m.GetTerm() == 0 || !isPeerMessage(m.GetType()) {
		return nil, errMalformed
	}
	return m, nil
}

func isPeerMessage(kind raftpb.MessageType) bool {
	switch kind {
	case raftpb.MsgApp, raftpb.MsgAppResp, raftpb.MsgHeartbeat, raftpb.MsgHeartbeatResp, raftpb.MsgSnap,
		raftpb.MsgVote, raftpb.MsgVoteResp, raftpb.MsgPreVote, raftpb.MsgPreVoteResp, raftpb.MsgTimeoutNow:
		return true
	default:
		return false
	}
}

type wireReader struct {
	rest   []byte
	failed bool
}

func (r *wireReader) number() uint64 {
	value, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.failed = true
		return 0
	}
	r.rest = r.rest[size:]
	return value
}

func (r *wireReader) bytes(size uint64) []byte {
	if size > uint64(len(r.rest)) {
		r.failed = true
	}
	if size == 0 || r.failed {
		return nil
	}
	taken := r.rest[:size:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *wireReader) entries(firstIndex uint64) []*raftpb.Entry {
	count := r.number()
	if count > min(uint64(len(r.rest)), maxFrameEntries) {
		r.failed = true
	}
	if count == 0 || r.failed {
		return nil
	}
	slab, indexes, entries := make([]raftpb.Entry, count), make([]uint64, count), make([]*raftpb.Entry, count)
	var term *uint64
	for i := range slab {
		head := r.number()
		if head&1 != 0 {
			term = new(r.number())
		}
		kind := raftpb.EntryType(head >> 1 & 3)
		if term == nil || kind > raftpb.EntryConfChange {
			r.failed = true
			return nil
		}
		indexes[i] = firstIndex + uint64(i)
		entry := &slab[i]
		entry.Term, entry.Index, entry.Data = term, &indexes[i], r.bytes(head>>3)
		if kind != raftpb.EntryNormal {
			entry.Type = kind.Enum()
		}
		entries[i] = entry
	}
	return entries
}
