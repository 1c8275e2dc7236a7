package write

import (
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

// Traces returns the tables whose changes identify a job's own writes in its target's log.
func Traces() []*model.Table {
	bytes := func(name string, length int) model.Column {
		return model.Column{Name: name, Type: "varbinary", Length: length}
	}
	number := func(name, size string) model.Column { return model.Column{Name: name, Type: size} }
	return []*model.Table{
		{Name: model.Name{Schema: model.OwnSchema, Table: "checkpoints"}, Columns: []model.Column{bytes("job", 64), bytes("shard", 16), number("slot", "int"),
			number("epoch", "bigint"), number("writes", "bigint"), bytes("origin", 128), number("thread", "bigint"), {Name: "executed", Type: "longblob"}}},
		{Name: model.Name{Schema: model.OwnSchema, Table: "signals"}, Columns: []model.Column{number("thread", "bigint"), number("place", "int"), {Name: "message", Type: "longblob"}}},
	}
}

// Trace is what a change of one of those tables says.
type Trace struct {
	// Origin is set by a transaction's mark: a GTID that it applies, or for a copy the source's UUID.
	Origin string
	// Definer is set by a mark that announces DDL: the thread that will run it.
	Definer uint32
	// Signal is a message of a two-way sync.
	Signal string
}

// ReadTrace takes a change of one of the Traces.
func ReadTrace(change *model.Change) (trace Trace) {
	text := func(column string) string { return change.After[change.Table.Index(column)].Text }
	switch {
	case change.After == nil:
	case change.Table.Name.Table == "signals":
		trace.Signal = text("message")
	case change.Before != nil:
		if trace.Origin = text("origin"); text("slot") == strconv.Itoa(ddlSlot) {
			thread, _ := strconv.ParseUint(text("thread"), 10, 32)
			trace.Definer = uint32(thread)
		}
	}
	return trace
}

// Recorded reads from binraft.checkpoints what a job's first target has applied of its first source,
// and the DDL that the job last announced, which may or may not have run.
func Recorded(conn *client.Bulk, job string) (applied gtid.Set, announced gtid.GTID, err error) {
	rows, err := conn.Query("SELECT slot, origin, executed FROM binraft.checkpoints WHERE job = " + sqllex.QuoteString(job) + " AND shard = '0.0'")
	for _, row := range rows {
		first, _, _ := strings.Cut(row["executed"], ";")
		set, err := gtid.Parse(first)
		if err != nil {
			return applied, announced, err
		}
		if applied = applied.Union(set); row["slot"] == strconv.Itoa(ddlSlot) {
			announced, _ = gtid.ParseGTID(row["origin"]) // or else a UUID, from a copy
		}
	}
	return applied, announced, classify(err)
}
