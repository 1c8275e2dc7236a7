package message

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"binraft/applier/model"
)

// Sweeper is a partitioned Sink that can read what it was sent. A truncate then becomes a delete of each row,
// which every consumer understands, and which is in order with the row's other messages.
type Sweeper interface {
	// Sweep sends and confirms a delete of each row that the table's messages have left.
	// If some of those are gone it fails before it sends any, unless the table ends: it is dropped or renamed.
	Sweep(ctx context.Context, r *Retraction, table model.Name, ends bool) error
	// Clear does so for what an earlier job of this one's name has left of the tables.
	Clear(ctx context.Context, r *Retraction, tables []model.Name) error
	// Begin tells of a new table. It fails if consumers may have rows of an earlier one of its name.
	Begin(ctx context.Context, table model.Name) error
}

// Retraction reads earlier messages, and makes deletes of them.
type Retraction struct {
	settings *settings
	from     *origin
	id       string
}

// Effect is what a message does to its table.
type Effect struct {
	Table model.Name
	// Goes and Comes each identify a row, or are nil.
	Goes, Comes []byte
	// Keyless means that the row's values identify it, and that the table may have it several times.
	Keyless bool
	ID      string
}

// members is a JSON object whose values are left as they are.
type members = map[string]jsontext.Value

// sent has the fields of a row's message in any format.
type sent struct {
	Database string         `json:"database"`
	Table    string         `json:"table"`
	Type     string         `json:"type"`
	Data     jsontext.Value `json:"data"`
	Old      jsontext.Value `json:"old"`

	Payload *sent `json:"payload"`
	Source  struct {
		DB    string `json:"db"`
		Table string `json:"table"`
	} `json:"source"`
	Op     string         `json:"op"`
	Before jsontext.Value `json:"before"`
	After  jsontext.Value `json:"after"`

	ID string `json:"message_id"`
}

// Effect is zero for a tombstone, and for what is no row in the target's format.
func (r *Retraction) Effect(key, value []byte) Effect {
	var m sent
	if json.Unmarshal(value, &m) != nil || (m.Payload != nil) != r.settings.Schema {
		return Effect{}
	} else if m.Payload != nil {
		m = *m.Payload
	}
	name, keyless := model.Name{Schema: m.Database, Table: m.Table}, !bytes.Contains(key, []byte(`,"pk.`))
	kinds := [...]string{"INSERT", "UPDATE", "DELETE"}
	switch r.settings.Format {
	case Debezium:
		name, keyless, kinds = model.Name{Schema: m.Source.DB, Table: m.Source.Table}, key == nil, [...]string{"c", "u", "d"}
		m.Type, m.Data, m.Old = strings.Replace(m.Op, "r", "c", 1), m.After, m.Before
		if m.Op == "d" {
			m.Data = m.Before
		}
	case Maxwell:
		m.Type, kinds = strings.TrimPrefix(m.Type, "bootstrap-"), [...]string{"insert", "update", "delete"}
	}
	const insert, update, remove = 0, 1, 2
	kind := slices.Index(kinds[:], m.Type)
	if kind < insert {
		return Effect{}
	} else if keyless {
		key = valuesOf(m.Data)
	}
	effect := Effect{Table: name, Comes: append([]byte(name.Quoted()), key...), Keyless: keyless, ID: m.ID}
	if kind == remove {
		effect.Goes, effect.Comes = effect.Comes, nil
	} else if kind == update && keyless {
		effect.Goes = append([]byte(name.Quoted()), valuesOf(m.Data, m.Old)...)
	}
	return effect
}

// valuesOf returns the same text for the same row, whose columns are those of the images with later ones laid over earlier ones.
func valuesOf(images ...jsontext.Value) []byte {
	row := members{}
	for _, image := range images {
		var columns members
		if image.Kind() == '[' {
			image = image[1 : len(image)-1] // Canal's list of one row
		}
		_ = json.Unmarshal(image, &columns) // an image may be missing
		maps.Copy(row, columns)
	}
	return encodeMembers(row)
}

func encodeMembers(m members) []byte {
	text, _ := json.Marshal(m, json.Deterministic(true)) // its values have been parsed
	return text
}

// AppendDelete appends the messages that delete the row which a message has left. Place tells it from the partition's other rows.
// The row stays as it was sent, as a consumer that subtracts it needs.
func (r *Retraction) AppendDelete(messages []Message, key, value []byte, partition int32, place string) []Message {
	var whole, fields members
	_ = json.Unmarshal(value, &whole) // Effect has read it
	if json.Unmarshal(whole["payload"], &fields) != nil {
		fields = whole
	}
	id, from, table := fmt.Sprintf("%s/%d.%s", r.id, partition, place), r.from, r.Effect(key, value).Table
	set := func(pairs ...any) {
		for pair := range slices.Chunk(pairs, 2) {
			fields[pair[0].(string)] = appendAny(nil, pair[1])
		}
	}
	kept, keptAs := "data.", "data."
	switch format := r.settings.format.(type) {
	case debezium:
		kept, keptAs = "after.", "before."
		set("before", raw(fields["after"]), "after", nil, "op", "d", "source", raw(appendSource(nil, format.sourceStart(), sourceNames(table), from, 0)),
			"ts_ms", from.now.UnixMilli(), "ts_us", from.now.UnixMicro(), "ts_ns", from.now.UnixNano())
	case maxwell:
		fields = members{"database": fields["database"], "table": fields["table"], "data": fields["data"], "source_values": fields["source_values"]}
		if set("type", "delete", "ts", from.at.Unix()); from.gtid != "" {
			set("position", from.position(), "gtid", from.gtid, "server_id", from.serverID)
		}
		whole = fields
	default:
		set("type", "DELETE", "old", nil, "es", from.at.UnixMilli(), "ts", from.now.UnixMilli(), "gtid", from.gtid, "id", from.number)
	}
	set("message_id", id+"d")
	renameExact(fields, kept, keptAs)
	if whole["payload"] != nil {
		whole["payload"] = encodeMembers(fields)
	}
	messages = append(messages, Message{Table: table, ID: []byte(id + "d"), Key: key, Value: encodeMembers(whole), Cancels: &partition})
	if r.settings.tombstones && key != nil {
		messages = append(messages, Message{Kind: Tombstone, Table: table, ID: []byte(id + "t"), Key: key, Cancels: &partition})
	}
	return messages
}

// renameExact leaves in source_values only those of one image, under another prefix.
func renameExact(fields members, prefix, renamed string) {
	var all members
	_ = json.Unmarshal(fields["source_values"], &all) // most messages have none
	kept := members{}
	for name, value := range all {
		if column, is := strings.CutPrefix(name, prefix); is {
			kept[renamed+column] = value
		}
	}
	if delete(fields, "source_values"); len(kept) > 0 {
		fields["source_values"] = encodeMembers(kept)
	}
}
