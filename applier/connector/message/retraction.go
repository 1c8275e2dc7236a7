package message

import (
	"bytes"
	"context"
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
	// If some of those are gone it fails before it sends any, unless the table ends.
	Sweep(ctx context.Context, r *Retraction) error
	// Begin tells of a new table. It fails if consumers may have rows of an earlier one of its name.
	Begin(ctx context.Context, table model.Name) error
}

// Retraction reads a table's earlier messages, and makes deletes of them.
type Retraction struct {
	Table model.Name
	// Ends tells that the table is dropped or renamed.
	Ends bool

	settings *settings
	from     *origin
	id       string
}

// Effect is what a message does to its table.
type Effect struct {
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

// Effect is zero for a tombstone, and for what is no row of the table in the target's format.
func (r *Retraction) Effect(key, value []byte) Effect {
	var m sent
	if json.Unmarshal(value, &m) != nil {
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
	if name != r.Table || kind < insert {
		return Effect{}
	}
	effect := Effect{Comes: key, Keyless: keyless, ID: m.ID}
	if keyless {
		effect.Comes = valuesOf(m.Data)
	}
	if kind == remove {
		effect.Goes, effect.Comes = effect.Comes, nil
	} else if kind == update && keyless {
		effect.Goes = valuesOf(m.Data, m.Old)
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

// AppendDelete appends the messages that delete the row which a message has left. Place tells it from the table's other rows.
// The row stays as it was sent, as a consumer that subtracts it needs.
func (r *Retraction) AppendDelete(messages []Message, key, value []byte, place string) []Message {
	var whole, fields members
	_ = json.Unmarshal(value, &whole) // Effect has read it
	if json.Unmarshal(whole["payload"], &fields) != nil {
		fields = whole
	}
	id, from := r.id+"/"+place, r.from
	set := func(pairs ...any) {
		for pair := range slices.Chunk(pairs, 2) {
			fields[pair[0].(string)] = appendAny(nil, pair[1])
		}
	}
	keyless, kept, keptAs := !bytes.Contains(key, []byte(`,"pk.`)), "data.", "data."
	switch format := r.settings.format.(type) {
	case debezium:
		keyless, kept, keptAs = key == nil, "after.", "before."
		set("before", raw(fields["after"]), "after", nil, "op", "d", "source", raw(appendSource(nil, format.sourceStart(), sourceNames(r.Table), from, 0)),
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
	messages = append(messages, Message{Table: r.Table, ID: []byte(id + "d"), Key: key, Value: encodeMembers(whole), Keyless: keyless})
	if r.settings.tombstones && key != nil {
		messages = append(messages, Message{Kind: Tombstone, Table: r.Table, ID: []byte(id + "t"), Key: key})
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
