package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"time"

	"binraft/applier/connector/mysql/binlog/decode"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/fields"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

// Event types that package binlog has no use for.
const (
	appendBlock        binlog.Type = 9
	deleteFile         binlog.Type = 11
	beginLoad          binlog.Type = 17
	executeLoad        binlog.Type = 18
	tableMap           binlog.Type = 19
	rowsQuery          binlog.Type = 29
	transactionContext binlog.Type = 36
	viewChange         binlog.Type = 37
)

// threadSpecific is added to the type of a statement in a spool if its header has that flag.
const threadSpecific binlog.Type = 0x80

// ending is how a group ends.
type ending uint8

const (
	committed ending = iota
	xaPrepared
	xaCommitted
	xaRolledBack
)

// place is where a group starts in the log.
type place struct {
	gtid   gtid.GTID
	file   string
	offset uint64
}

// span is the part of a spool from start up to end.
type span struct{ start, end int64 }

// content is what a group does.
type content struct {
	// statements has the query events but those that steer the transaction, and rows the table maps and rows events.
	statements, rows spool
	// undone has the parts of rows that were rolled back, in order and apart.
	undone []span
	// loss is why rows cannot be had from the group. After an incident they may be those of any table.
	loss     error
	incident bool
}

func (c *content) reset() {
	c.statements.reset()
	c.rows.reset()
	c.undone, c.loss, c.incident = nil, nil, false
}

func (c *content) take() *content {
	taken := *c
	taken.statements, taken.rows = c.statements.take(), c.rows.take()
	return &taken
}

// group gathers the events of one GTID.
type group struct {
	place
	content
	time time.Time
	// seconds is the time at which the latest statement began.
	seconds  uint32
	serverID uint32
	xid      uint64
	thread   uint32
	// explicit tells a group that began with BEGIN or XA START.
	explicit bool
	ending   ending
	// xa names an XA transaction, as the server spells it.
	xa         string
	savepoints map[string]int64
	dropRows   bool
}

func (g *group) reset() {
	g.content.reset()
	*g = group{content: g.content, dropRows: g.dropRows}
}

// add takes the next event after the GTID event. It keeps no reference to body.
func (g *group) add(header binlog.Event, body []byte) error {
	kind := header.Type()
	if kind == tableMap || decode.IsRows(kind) {
		if g.dropRows {
			return nil
		}
		return g.rows.add(kind, body)
	}
	switch kind {
	case binlog.Query:
		return g.addQuery(header, body)
	case binlog.XID:
		in := fields.Reader{Rest: body}
		g.xid = in.Fixed(8)
	case binlog.XAPrepare:
		if onePhase := len(body) > 0 && body[0] != 0; !onePhase {
			g.ending = xaPrepared
		}
	case binlog.Incident:
		in := fields.Reader{Rest: body}
		in.Take(2) // its number
		g.loss, g.incident = fmt.Errorf("the source logged an incident (%q): it made changes that are not in its log", in.Counted()), true
	case executeLoad:
		return g.addStatement(header, body)
	case appendBlock, deleteFile, beginLoad, binlog.IntVar, binlog.Rand, binlog.UserVar, rowsQuery, transactionContext, viewChange:
	default:
		if !header.Ignorable() {
			g.loss = fmt.Errorf("the transaction has an event of type %d, which this version of binraft does not know; upgrade binraft", kind)
		}
	}
	return nil
}

// addQuery matches the exact words that the server itself writes.
func (g *group) addQuery(header binlog.Event, body []byte) error {
	q, ok := binlog.ParseQuery(body, 0)
	if !ok {
		return errMalformedQuery
	}
	var rest []byte
	starts := func(words string) (found bool) {
		rest, found = bytes.CutPrefix(q.Text, []byte(words))
		return found
	}
	switch {
	case string(q.Text) == "BEGIN":
		g.explicit, g.thread = true, q.Thread
	case string(q.Text) == "COMMIT", starts("XA END "):
	case string(q.Text) == "ROLLBACK", g.explicit && starts("XA ROLLBACK "):
		g.undo(0)
	case starts("XA START "):
		g.explicit, g.xa, g.thread = true, string(rest), q.Thread
	case starts("XA COMMIT "):
		g.ending, g.xa = xaCommitted, string(rest)
	case starts("XA ROLLBACK "):
		g.ending, g.xa = xaRolledBack, string(rest)
	case starts("SAVEPOINT "):
		if g.savepoints == nil {
			g.savepoints = map[string]int64{}
		}
		g.savepoints[savepointKey(rest)] = g.rows.size()
	case starts("ROLLBACK TO "):
		if start, found := g.savepoints[savepointKey(rest)]; found {
			g.undo(start)
		} else {
			g.loss = errors.New("the transaction rolls back to a savepoint that it has not set: " + shorten(string(rest)))
		}
	default:
		return g.addStatement(header, body)
	}
	return nil
}

func (g *group) addStatement(header binlog.Event, body []byte) error {
	kind := header.Type()
	if header.ThreadSpecific() {
		kind |= threadSpecific
	}
	g.seconds = header.Time()
	return g.statements.add(kind, body)
}

// undo marks all rows from start on as rolled back.
func (g *group) undo(start int64) {
	for len(g.undone) > 0 && g.undone[len(g.undone)-1].end >= start {
		start = min(start, g.undone[len(g.undone)-1].start)
		g.undone = g.undone[:len(g.undone)-1]
	}
	g.undone = append(g.undone, span{start, g.rows.size()})
}

// savepointKey is the same for all spellings of a name, whose quotes depend on the session's settings.
func savepointKey(quoted []byte) string { return strings.ToUpper(sqllex.UnquoteName(string(quoted))) }

// mostShown is how many bytes of a statement a message has.
const mostShown = 120

// shorten quotes the start of a statement for a message.
func shorten(text string) string {
	if len(text) > mostShown {
		return fmt.Sprintf("%q...", strings.ToValidUTF8(text[:mostShown], ""))
	}
	return fmt.Sprintf("%q", text)
}
