package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"binraft/internal/mysql/gtid"
)

// origin is the head as it stood before a file's first entry, without its GTID set, as decoded JSON.
// Each file keeps only a JSON merge patch (RFC 7386) from the origin of the file before it, so an
// unchanged setting is stored once, whatever fields the settings have.
type origin map[string]any

// keyedHead has the marks in an object, as a merge patch can replace an array only whole.
type keyedHead struct {
	head
	Marks map[int]Mark `json:"marks"`
}

func originOf(h head) (o origin) {
	h.Executed = gtid.Set{}
	mustDecode(mustEncode(keyedHead{head: h, Marks: maps.Collect(slices.All(h.Marks))}), &o)
	return o
}

// head returns the head that the origin stands for, given its GTID set.
func (o origin) head(executed gtid.Set) head {
	var keyed keyedHead
	mustDecode(mustEncode(o), &keyed)
	h := keyed.head
	h.Executed = executed
	for i := range len(keyed.Marks) {
		h.Marks = append(h.Marks, keyed.Marks[i])
	}
	return h
}

// patchTo returns what changes o into next.
func (o origin) patchTo(next origin) json.RawMessage { return mustEncode(difference(o, next)) }

// apply changes o in place.
func (o origin) apply(patch json.RawMessage) {
	var changes map[string]any
	mustDecode(patch, &changes)
	merge(o, changes)
}

// difference, like merge, takes null and an absent member for the same.
func difference(from, to map[string]any) map[string]any {
	changes := map[string]any{}
	for name, before := range from {
		if before != nil && to[name] == nil {
			changes[name] = nil
		}
	}
	for name, after := range to {
		oldObject, wasObject := from[name].(map[string]any)
		if newObject, isObject := after.(map[string]any); wasObject && isObject {
			if inner := difference(oldObject, newObject); len(inner) > 0 {
				changes[name] = inner
			}
		} else if !reflect.DeepEqual(from[name], after) {
			changes[name] = after
		}
	}
	return changes
}

func merge(into, changes map[string]any) {
	for name, change := range changes {
		object, wasObject := into[name].(map[string]any)
		switch inner, isObject := change.(map[string]any); {
		case change == nil:
			delete(into, name)
		case wasObject && isObject:
			merge(object, inner)
		default:
			into[name] = change
		}
	}
}

func mustEncode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("the state cannot be encoded: %v", err))
	}
	return data
}

// mustDecode reads what mustEncode wrote. It keeps numbers as text, as a float would round a digest.
func mustDecode(data []byte, into any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(into); err != nil {
		panic(fmt.Sprintf("the state's own encoding does not round-trip: %v", err))
	}
}
