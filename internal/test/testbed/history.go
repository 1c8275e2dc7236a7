package testbed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

// Offsets in an event's header.
const (
	typeAt   = 4
	sizeAt   = 9
	logPosAt = 13
	flagsAt  = 17
)

// Event is one binlog event as it was sent.
type Event struct {
	Raw      []byte
	checksum bool
}

// Type returns the event's type.
func (e Event) Type() replication.EventType { return replication.EventType(e.Raw[typeAt]) }

// LogPos returns the offset at which the event says that it ends.
func (e Event) LogPos() uint32 { return binary.LittleEndian.Uint32(e.Raw[logPosAt:]) }

// Body returns the bytes between the header and the checksum.
func (e Event) Body() []byte {
	if e.checksum {
		return e.Raw[replication.EventHeaderSize : len(e.Raw)-crc32.Size]
	}
	return e.Raw[replication.EventHeaderSize:]
}

// IsHeartbeat reports whether the event is a heartbeat of either version.
func (e Event) IsHeartbeat() bool {
	return e.Type() == replication.HEARTBEAT_EVENT || e.Type() == replication.HEARTBEAT_LOG_EVENT_V2
}

// GTID returns the GTID of an event that opens a transaction, or else the zero GTID.
func (e Event) GTID() (gtid.GTID, error) {
	var decoded replication.GtidTaggedLogEvent
	var err error
	switch e.Type() {
	case replication.GTID_EVENT:
		err = decoded.GTIDEvent.Decode(e.Body())
	case replication.GTID_TAGGED_LOG_EVENT:
		err = decoded.Decode(e.Body())
	default:
		return gtid.GTID{}, nil
	}
	if err != nil {
		return gtid.GTID{}, err
	}
	origin := uuid.UUID(decoded.SID).String()
	if tag := decoded.Tag.String(); tag != "" {
		origin += ":" + tag
	}
	return gtid.ParseGTID(fmt.Sprintf("%s:%d", origin, decoded.GNO))
}

// betweenTransactions reports whether the event belongs to no transaction.
func (e Event) betweenTransactions() bool {
	switch e.Type() {
	case replication.ROTATE_EVENT, replication.FORMAT_DESCRIPTION_EVENT, replication.PREVIOUS_GTIDS_EVENT, replication.STOP_EVENT:
		return true
	default:
		return e.IsHeartbeat()
	}
}

func (e Event) verify() error {
	if size := binary.LittleEndian.Uint32(e.Raw[sizeAt:]); int(size) != len(e.Raw) {
		return fmt.Errorf("a %v of %d bytes says that it has %d", e.Type(), len(e.Raw), size)
	}
	end := len(e.Raw) - crc32.Size
	if e.checksum && crc32.ChecksumIEEE(e.Raw[:end]) != binary.LittleEndian.Uint32(e.Raw[end:]) {
		return fmt.Errorf("the %v that ends at %d has a wrong checksum", e.Type(), e.LogPos())
	}
	return nil
}

// Transaction sums up the events of one transaction, so that two servers'
// copies of it compare equal.
type Transaction struct {
	GTID         gtid.GTID
	Events       int
	LargestEvent int
	Digest       uint32 // of every byte but log_pos and the checksum
}

func (tx *Transaction) add(e Event) {
	tx.Events++
	tx.LargestEvent = max(tx.LargestEvent, len(e.Raw))
	for _, part := range [][]byte{e.Raw[:logPosAt], e.Raw[flagsAt:replication.EventHeaderSize], e.Body()} {
		tx.Digest = crc32.Update(tx.Digest, crc32.IEEETable, part)
	}
}

// ReadThrough reads transactions until it has seen all of want, and returns
// them. A transaction ends at the next one, at a heartbeat or with the dump.
func (r *Reader) ReadThrough(t testing.TB, want gtid.Set) []Transaction {
	t.Helper()
	var history []Transaction
	var seen gtid.Set
	open, deadline := false, time.Now().Add(Patience)
	for {
		event, err := r.Next()
		if seen.ContainsSet(want) && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)) {
			return history
		}
		if err != nil {
			t.Fatalf("the dump ended without %s: %v", want.Subtract(seen), err)
		}
		id, err := event.GTID()
		require.NoError(t, err)
		if !id.IsZero() || event.betweenTransactions() {
			open = !id.IsZero()
			if seen.ContainsSet(want) {
				r.ahead = event
				return history
			}
			if time.Now().After(deadline) {
				t.Fatalf("complete: waited %v for %s", Patience, want.Subtract(seen))
			}
			if !open {
				continue
			}
			require.False(t, seen.Contains(id), "unique: %s came twice", id)
			seen.Add(id)
			history = append(history, Transaction{GTID: id})
		}
		require.True(t, open, "atomic: a %v came outside a transaction", event.Type())
		history[len(history)-1].add(event)
	}
}

// History returns the transactions that the server at addr sends to a reader
// that holds has, until it holds through.
func History(t testing.TB, addr string, has, through gtid.Set) []Transaction {
	t.Helper()
	reader := Dump(t, addr, DumpOptions{Has: has})
	defer reader.Close()
	return reader.ReadThrough(t, through.Subtract(has))
}

// RequireSameHistory requires each member to serve, to a reader that holds has,
// the transactions of a source that is no longer written to: the same bytes in
// the same order, and no more.
func RequireSameHistory(t testing.TB, source *MySQL, has gtid.Set, members ...*Member) {
	t.Helper()
	executed := source.Executed(t)
	want := History(t, source.Addr, has, executed)
	require.NotEmpty(t, want, "%s has no transaction to compare", source)
	for _, m := range members {
		got := History(t, m.MySQLAddr, has, executed)
		for i := range min(len(want), len(got)) {
			require.Equal(t, want[i], got[i], "ordered: transaction %d of %s", i, m)
		}
		require.Equal(t, len(want), len(got), "the count of transactions of %s", m)
		require.Equal(t, executed.String(), m.Executed(t).String(), "the GTIDs of %s", m)
	}
}
