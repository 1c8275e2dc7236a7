package jsondoc

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/fields"
	"binraft/internal/mysql/sqllex"
)

// The operations of a partial update.
const (
	replace = iota
	insert
	remove
)

type diff struct {
	operation uint64
	path      string
	legs      []leg
	document  []byte
}

// leg is a step of a path: a key, or an index that counts from the last element if fromEnd.
type leg struct {
	key           []byte
	index         int
	cell, fromEnd bool
}

// Apply returns the value of a binary document after the diffs of a partial update.
func Apply(document, diffs []byte) (model.Value, error) {
	parsed, err := parseDiffs(diffs)
	if err != nil {
		return model.Value{}, err
	}
	root, budget := rootOf(document), len(document)+len(diffs)
	for _, d := range parsed {
		if err := d.apply(&root, &budget); err != nil {
			return model.Value{}, fmt.Errorf("the partial JSON update at %s does not fit its document: %w", d.path, err)
		}
	}
	return finish(root, len(document)+len(diffs))
}

// Patch returns the diffs of a partial update as a value of kind model.Patch, or an absent one if there are none.
func Patch(diffs []byte) (model.Value, error) {
	parsed, err := parseDiffs(diffs)
	if err != nil || len(parsed) == 0 {
		return model.Value{}, err
	}
	var calls []string
	var arguments []byte
	column := model.Column{Type: "json"}
	for _, d := range parsed {
		// Each function takes many paths, which keeps the expression shallow.
		if call := d.function(); len(calls) == 0 {
			calls = append(calls, call)
		} else if call != calls[len(calls)-1] {
			calls, arguments = append(calls, call), append(arguments, ')')
		}
		arguments = sqllex.AppendString(append(arguments, ','), d.path)
		if d.operation != remove {
			value, err := Decode(d.document)
			if err != nil {
				return model.Value{}, err
			}
			arguments = column.AppendSQL(append(arguments, ','), value)
		}
	}
	slices.Reverse(calls)
	return model.Value{Kind: model.Patch, Text: strings.Join(calls, ""), SQL: string(append(arguments, ')'))}, nil
}

func (d diff) function() string {
	switch {
	case d.operation == replace:
		return "JSON_REPLACE("
	case d.operation == remove:
		return "JSON_REMOVE("
	case d.legs[len(d.legs)-1].cell:
		return "JSON_ARRAY_INSERT("
	}
	return "JSON_INSERT("
}

func parseDiffs(data []byte) (diffs []diff, err error) {
	for in := (fields.Reader{Rest: data}); len(in.Rest) > 0; {
		d := diff{operation: in.Fixed(1), path: string(in.Take(in.Packed()))}
		if d.operation != remove {
			d.document = in.Take(in.Packed())
		}
		var ok bool
		if d.legs, ok = parsePath(d.path); !ok || in.Failed || d.operation > remove || len(d.legs) == 0 && d.operation != replace {
			return nil, fmt.Errorf("the partial JSON update at %.100q is damaged", d.path)
		}
		diffs = append(diffs, d)
	}
	return diffs, nil
}

// parsePath reads a path as the server prints it, such as $.a."b c"[2][last-1].
func parsePath(path string) (legs []leg, ok bool) {
	rest, ok := strings.CutPrefix(path, "$")
	for ok && rest != "" {
		var l leg
		switch {
		case strings.HasPrefix(rest, `."`):
			end := StringEnd(rest, 1)
			l.key, rest = unquote(rest[1:end]), rest[end:]
		case rest[0] == '.':
			end := len(rest)
			if next := strings.IndexAny(rest[1:], ".["); next >= 0 {
				end = next + 1
			}
			l.key, rest = []byte(rest[1:end]), rest[end:]
		case rest[0] == '[':
			var index string
			index, rest, ok = strings.Cut(rest[1:], "]")
			if index, l.fromEnd = strings.CutPrefix(index, "last"); l.fromEnd {
				index = cmp.Or(strings.TrimPrefix(index, "-"), "0")
			}
			number, err := strconv.ParseUint(index, 10, 32)
			l.cell, l.index, ok = true, int(number), ok && err == nil
		default:
			ok = false
		}
		legs = append(legs, l)
	}
	return legs, ok
}

func (d diff) apply(n *node, budget *int) error {
	for i, l := range d.legs {
		if l.cell && !n.isArray() || !l.cell && !n.isObject() {
			return errDamaged
		}
		if err := n.edit(budget); err != nil {
			return err
		}
		at, found := l.find(*n.edited)
		switch last := i == len(d.legs)-1; {
		case last && d.operation == insert && (l.cell || !found):
			*n.edited = slices.Insert(*n.edited, at, member{l.key, rootOf(d.document)})
			return nil
		case !found:
			return errDamaged
		case last && d.operation == remove:
			*n.edited = slices.Delete(*n.edited, at, at+1)
			return nil
		}
		n = &(*n.edited)[at].node
	}
	*n = rootOf(d.document)
	return nil
}

// find returns where the leg's member is, or would go. Keys are ordered by their length first.
func (l leg) find(members []member) (at int, found bool) {
	if !l.cell {
		return slices.BinarySearchFunc(members, l.key, func(m member, key []byte) int {
			return cmp.Or(cmp.Compare(len(m.key), len(key)), bytes.Compare(m.key, key))
		})
	}
	if at = l.index; l.fromEnd {
		at = len(members) - 1 - l.index
	}
	return min(max(at, 0), len(members)), at >= 0 && at < len(members)
}

// edit unpacks the members of an array or object, once, and takes their number from budget.
func (n *node) edit(budget *int) error {
	if n.edited != nil {
		return nil
	}
	c, err := n.container()
	if *budget -= c.count; err != nil || *budget < 0 {
		return errDamaged
	}
	members := make([]member, c.count)
	for i := range members {
		if members[i], err = c.member(i); err != nil {
			return err
		}
	}
	n.edited = &members
	return nil
}
