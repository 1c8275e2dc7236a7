package message

import (
	"hash/fnv"
	"strconv"
	"time"

	"binraft/applier/model"
)

// operation is what happened. Its letter ends the ID of a row's message.
type operation byte

const (
	opCopy   operation = 'r'
	opInsert operation = 'i'
	opUpdate operation = 'u'
	opDelete operation = 'd'
)

// origin is what the messages of one transaction, or of one copied page, share.
type origin struct {
	// prefix starts their IDs.
	prefix string
	// gtid is empty for a copy, which also has no server, place or XID.
	gtid             string
	number           int64
	file             string // as a JSON string's content
	offset, xid      uint64
	serverID, thread uint32
	// at is when the source committed or was read, and now when the messages were made.
	at, now time.Time
	// debezium is made when it is first needed.
	debezium *debeziumOrigin
}

func originOf(t *model.Transaction, now time.Time) origin {
	text, file := t.GTID.String(), quoted(t.File)
	return origin{
		prefix: strconv.Itoa(t.Source) + "/" + text + "/",
		gtid:   text, number: t.GTID.Number, file: file[1 : len(file)-1], offset: t.Offset, xid: t.XID, serverID: t.ServerID, thread: t.Thread,
		at: t.Time, now: now,
	}
}

// position is Maxwell's FILE:OFFSET.
func (o *origin) position() raw {
	return raw(`"` + o.file + ":" + strconv.FormatUint(o.offset, 10) + `"`)
}

// copyOrigin has the time of reading in its IDs. A row that is read again must
// not be taken for a duplicate, as a truncate may have come in between.
func copyOrigin(table model.Name, read time.Time, place ...int) origin {
	hash := fnv.New64a()
	hash.Write([]byte(table.Quoted()))
	prefix := "copy/" + strconv.FormatUint(hash.Sum64(), 16) + "/" + strconv.FormatInt(read.UnixNano(), 10) + "/"
	for _, number := range place {
		prefix += strconv.Itoa(number) + "/"
	}
	return origin{prefix: prefix, at: read, now: time.Now()}
}

// rowEvent is the content of one row's message.
type rowEvent struct {
	*origin
	shape         *shape
	op            operation
	before, after model.Row
	index         int
	// commit marks the last message of a transaction.
	commit bool
	id     []byte
}

// row is the image that the message is about.
func (e *rowEvent) row() model.Row {
	if e.op == opDelete {
		return e.before
	}
	return e.after
}

// tableEvent is one table's step of a DDL statement, or a statement without a table.
type tableEvent struct {
	*origin
	kind          model.DDLKind
	name          model.Name
	before, after *model.Table
	sql           string
	collation     string
	id            string
}

// format encodes events. Its methods append to a buffer.
type format interface {
	// describe fills in the fragments that the format needs of a table.
	describe(s *shape)
	appendRow(buf []byte, e *rowEvent) ([]byte, error)
	appendKey(buf []byte, s *shape, row model.Row, id []byte) ([]byte, error)
	// table returns no value for a statement that the format leaves out.
	table(e *tableEvent) (key, value []byte)
}

// tableEvents splits a statement by table. Where it has several, each step gets
// SQL of its own, so that a consumer which runs the SQL does each thing once.
func tableEvents(ddl *model.DDL, from *origin) []tableEvent {
	var events []tableEvent
	for _, step := range ddl.Tables {
		e := tableEvent{origin: from, kind: ddl.Kind, before: step.Before, after: step.After, sql: ddl.SQL}
		switch {
		case step.Before == nil && step.After == nil:
			continue
		case step.After == nil:
			e.name = step.Before.Name
			if ddl.Kind != model.TruncateTable {
				e.kind = model.DropTable
			}
		case step.Before == nil && ddl.Kind != model.TruncateTable:
			e.name, e.kind = step.After.Name, model.CreateTable
		default:
			e.name = step.After.Name
		}
		if len(ddl.Tables) > 1 || ddl.Kind == model.DropDatabase {
			if e.kind == model.DropTable {
				e.sql = "DROP TABLE " + e.name.Quoted()
			} else if e.kind == model.RenameTable {
				e.sql = "RENAME TABLE " + step.Before.Name.Quoted() + " TO " + e.name.Quoted()
			}
		}
		events = append(events, e)
	}
	switch ddl.Kind {
	case model.CreateDatabase, model.AlterDatabase, model.DropDatabase, model.DefineObject:
		events = append(events, tableEvent{origin: from, kind: ddl.Kind, name: model.Name{Schema: ddl.Database}, sql: ddl.SQL, collation: ddl.Collation})
	}
	for i := range events {
		events[i].id = from.prefix + "ddl" + strconv.Itoa(i)
	}
	return events
}

func (e *tableEvent) renames() bool {
	return e.before != nil && e.after != nil && e.before.Name != e.after.Name
}
