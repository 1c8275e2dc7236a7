// Package promise judges what clients of a cluster saw against the sources' own
// binlogs, with one checker for each promise. It frames events by itself, for a
// load of InnoDB row changes with checksums: an XID event ends each transaction.
package promise

import (
	"fmt"
	"time"

	"binraft/internal/mysql/gtid"
)

// Position is a place in the cluster's binlog.
type Position struct {
	File   string
	Offset uint32
}

func (p Position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }

// Transaction is a GTID event and the events that belong to it.
type Transaction struct {
	GTID   gtid.GTID
	Events []Event
}

// Ending is how a dump ended.
type Ending int

// Only a dump that is Broken or Refused may end inside a transaction.
const (
	Broken   Ending = iota // either end hung up
	Finished               // the member said that the log ends here
	Refused                // error 1236
	Garbled                // a packet, a length or a checksum was wrong
)

// Dump is all that a reader got on one connection.
type Dump struct {
	Reader, Member string
	// Has is what the reader held. It asked by that set, or by From if that has a file.
	Has    gtid.Set
	From   Position
	Events []Event
	Ending Ending
	// Message is the error of a dump that was Refused or Garbled.
	Message string
	// Final tells that the member held all of the history by then.
	Final bool
}

func (d Dump) String() string {
	if d.From.File != "" {
		return fmt.Sprintf("%s on %s from %s", d.Reader, d.Member, d.From)
	}
	return fmt.Sprintf("%s on %s with {%s}", d.Reader, d.Member, d.Has)
}

// transactions groups the events, and keeps those that are torn or come twice.
func (d Dump) transactions() (all []Transaction) {
	open := false
	for _, e := range d.Events {
		if e.Kind == Begin {
			all, open = append(all, Transaction{GTID: e.GTID}), true
		}
		if open && e.inTransaction() {
			last := &all[len(all)-1]
			last.Events, open = append(last.Events, e), e.Kind != Commit
		}
	}
	return all
}

// Acknowledged is a commit that returned to its client while the cluster was lossless.
type Acknowledged struct {
	Row  string    // the key of a row that it wrote
	GTID gtid.GTID // zero if no source's binlog has that row
	// Server is the UUID of the server that took it, and Returned when its client heard of that.
	Server   string
	Returned time.Time
}

func (a Acknowledged) String() string { return fmt.Sprintf("%s (%s)", a.Row, a.GTID) }

// Login is what a client found on a server that took writes.
type Login struct {
	Server string
	// Executed is the server's gtid_executed, read after Asked.
	Asked    time.Time
	Executed gtid.Set
}

// History is the record of one run.
type History struct {
	// Source is what the sources committed, in order, each transaction as the
	// server that made it logged it. The tail that died with a source is left out.
	Source       []Transaction
	Dumps        []Dump
	Acknowledged []Acknowledged
	Logins       []Login
	// Succession has the UUID of each source in turn. A server may have several turns.
	Succession []string

	// The rest is as the run ended.
	Rows      map[string]bool     // on the last source
	Executed  map[string]gtid.Set // by member
	Purged    gtid.Set
	FirstFile string
}

// ranks gives each transaction's index in Source.
func (h History) ranks() map[gtid.GTID]int {
	ranks := make(map[gtid.GTID]int, len(h.Source))
	for i, tx := range h.Source {
		ranks[tx.GTID] = i
	}
	return ranks
}

// eachDump returns the first complaint about any dump.
func (h History) eachDump(check func(Dump) error) error {
	for _, d := range h.Dumps {
		if err := check(d); err != nil {
			return fmt.Errorf("%s: %w", d, err)
		}
	}
	return nil
}
