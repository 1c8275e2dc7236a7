package binlog

import (
	"bytes"
	"errors"
	"fmt"
)

// ErrAnonymous reports a transaction that was logged without a GTID.
var ErrAnonymous = errors.New("the source sent a transaction without a GTID, logged before gtid_mode was ON; purge those binlogs from it, or start from a later GTID set")

type stage int

const (
	between  stage = iota
	opened         // after the GTID event: one statement, or a BEGIN
	explicit       // after BEGIN or XA START
)

// Boundaries finds where the groups of events that replicas apply as a whole
// begin and end. The zero value stands between two groups.
type Boundaries struct{ stage stage }

// Inside tells whether a group has begun and not ended.
func (b *Boundaries) Inside() bool { return b.stage != between }

// Next takes the next event of a group, of which it needs at most the first
// 128 KiB, and tells whether it is the group's last.
func (b *Boundaries) Next(e Event, checksum bool) (last bool, err error) {
	kind := e.Type()
	switch {
	case kind == AnonymousGTID:
		return false, ErrAnonymous
	case b.stage == between && e.OpensTransaction():
		b.stage = opened
	case b.stage == between && kind == Incident:
		last = true
	case b.stage == between:
		return false, fmt.Errorf("the source sent an event of type %d outside any transaction", kind)
	case e.OpensTransaction() || kind == Rotate || kind == FormatDescription:
		return false, fmt.Errorf("the source sent an event of type %d inside an unfinished transaction", kind)
	case kind == Query:
		query, ok := ParseQuery(e.body(checksum), 0)
		if !ok {
			return false, malformed(e)
		}
		last = b.statement(query.Text)
	default:
		last = kind == XID || kind == XAPrepare || b.stage == opened && (kind == Payload || kind == Incident)
	}
	if last {
		b.stage = between
	}
	return last, nil
}

// statement matches the exact words that the server itself writes.
func (b *Boundaries) statement(text []byte) (last bool) {
	if b.stage == explicit {
		return string(text) == "COMMIT" || string(text) == "ROLLBACK" || bytes.HasPrefix(text, []byte("XA ROLLBACK"))
	}
	if string(text) == "BEGIN" || bytes.HasPrefix(text, []byte("XA START")) {
		b.stage = explicit
		return false
	}
	return true
}
