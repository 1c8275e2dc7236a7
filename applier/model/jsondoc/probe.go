package jsondoc

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// A probe asks for at most this many paths, and more where it has no other way.
const mostPaths, mostLegacyPaths = 128, 1000

// ErrAskAgain tells that a document has a path whose type the probe's last SQL did not ask for.
var ErrAskAgain = errors.New("the types in a JSON document must be read again")

// Probe gives the values of one JSON column from a SELECT, whose text does not tell 1.5 the DOUBLE from
// 1.5 the DECIMAL. The statement that reads a document also asks for the type at each path where
// earlier ones had such a scalar, which costs little. If the documents have too many shapes, it lists the
// type of every member with JSON_TABLE instead. MySQL 5.7 cannot, so there the text decides for further paths.
type Probe struct {
	// Legacy tells that the server has no JSON_TABLE.
	Legacy bool

	paths  []string
	places map[string]int // in paths
	frozen bool
	// asked is how many paths the last SQL had, listed that it had all types instead, and final that the paths were frozen.
	asked         int
	listed, final bool

	walk  walk
	names [][]byte
}

// Freeze fixes the list of paths, for a statement that cannot be repeated.
func (p *Probe) Freeze() { p.frozen = true }

// SQL returns the expression to select along with a column. The session needs a large group_concat_max_len.
func (p *Probe) SQL(column string) string {
	p.asked, p.final, p.listed = len(p.paths), p.frozen, p.frozen && !p.Legacy
	if p.listed {
		list := func(path string) string {
			return fmt.Sprintf("(SELECT GROUP_CONCAT(IFNULL(JSON_TYPE(v),'')) FROM JSON_TABLE(%s,'%s' COLUMNS(v JSON PATH '$')) AS members)", column, path)
		}
		return fmt.Sprintf("CONCAT_WS(',',JSON_TYPE(%s),%s,%s)", column, list("$**.*"), list("$**[*]"))
	}
	sql := []byte("CONCAT_WS(',',''")
	for _, path := range p.paths {
		sql = fmt.Appendf(sql, ",IFNULL(JSON_TYPE(JSON_EXTRACT(%s,%s)),'')", column, sqllex.AppendString(nil, path))
	}
	return string(append(sql, ')'))
}

// Value returns the value of a document, given its text and the result of the last SQL for the same row.
func (p *Probe) Value(text string, types []byte) (model.Value, error) {
	w := &p.walk
	*w = walk{text: text, path: append(w.path[:0], '$'), paths: w.paths[:0], ambiguities: w.ambiguities[:0], containers: w.containers[:0], withPaths: !p.listed}
	if end, ok := w.value(0, ambiguity{container: -1}, 0); !ok || end != len(text) {
		return model.Value{}, errors.New("the server sent a JSON document that is not well formed")
	}
	if len(w.ambiguities) == 0 {
		return model.Of(text), nil
	}
	// The first name is that of the whole document, or else empty.
	p.names = p.names[:0]
	for more := true; more; {
		var name []byte
		name, types, more = bytes.Cut(types, []byte{','})
		p.names = append(p.names, name)
	}
	if p.listed {
		return p.fromList()
	} else if len(p.names) != 1+p.asked {
		return model.Value{}, errTypes
	}
	return p.fromPaths()
}

var errTypes = errors.New("the types that the server gave do not fit their JSON document")

func (p *Probe) fromPaths() (model.Value, error) {
	w, complete, start := &p.walk, true, 0
	for i := range w.ambiguities {
		d := &w.ambiguities[i]
		path := w.paths[start:d.pathEnd]
		start = d.pathEnd
		if place, known := p.places[string(path)]; known && place < p.asked {
			d.typeName = p.names[1+place]
		} else if !p.final && !(p.Legacy && bytes.Contains(path, []byte(`.""`))) { // 5.7 has no path to an empty key
			if complete = false; !known && !p.frozen {
				p.learn(string(path))
			}
		}
	}
	if !complete {
		return model.Value{}, ErrAskAgain
	}
	return w.result()
}

func (p *Probe) learn(path string) {
	if p.places == nil {
		p.places = map[string]int{}
	}
	p.places[path], p.paths = len(p.paths), append(p.paths, path)
	p.frozen = len(p.paths) >= mostLegacyPaths || len(p.paths) > mostPaths && !p.Legacy
}

// fromList reads the members of all objects, then those of all arrays, each in the order in which they open.
func (p *Probe) fromList() (model.Value, error) {
	w, next := &p.walk, 1
	for _, objects := range [...]bool{true, false} {
		for i := range w.containers {
			if c := &w.containers[i]; c.object == objects {
				c.first, next = next, next+c.count
			}
		}
	}
	if next != len(p.names) {
		return model.Value{}, errTypes
	}
	for i := range w.ambiguities {
		if d := &w.ambiguities[i]; d.container < 0 {
			d.typeName = p.names[0]
		} else {
			d.typeName = p.names[w.containers[d.container].first+d.ordinal]
		}
	}
	return w.result()
}

// ambiguity is a scalar whose text leaves its type open.
type ambiguity struct {
	start, end         int
	container, ordinal int
	pathEnd            int
	typeName           []byte // nil if the server was not asked
}

// walk finds the ambiguous scalars in a document as MySQL prints it.
type walk struct {
	text        string
	ambiguities []ambiguity
	containers  []extent
	withPaths   bool
	path        []byte // of the present value
	paths       []byte // of all doubts, one after another
}

// extent is where the members of an array or object are in a list of types.
type extent struct {
	object       bool
	first, count int
}

func (w *walk) value(start int, place ambiguity, depth int) (end int, ok bool) {
	if start >= len(w.text) || depth > maxDepth {
		return 0, false
	}
	switch first := w.text[start]; first {
	case '[', '{':
		return w.members(start+1, first == '{', depth+1)
	case '"':
		end = StringEnd(w.text, start)
	default:
		for end = start; end < len(w.text) && w.text[end] != ',' && w.text[end] != ']' && w.text[end] != '}'; {
			end++
		}
	}
	if end > start && isAmbiguous(w.text[start:end]) {
		if w.withPaths {
			w.paths = append(w.paths, w.path...)
		}
		place.start, place.end, place.pathEnd = start, end, len(w.paths)
		w.ambiguities = append(w.ambiguities, place)
	}
	return end, end > start
}

func (w *walk) members(at int, object bool, depth int) (end int, ok bool) {
	closing, container, parent := "]", len(w.containers), len(w.path)
	if object {
		closing = "}"
	}
	w.containers = append(w.containers, extent{object: object})
	for ordinal := 0; !strings.HasPrefix(w.text[at:], closing); ordinal++ {
		if ordinal > 0 && !w.skip(&at, ", ") {
			return 0, false
		}
		if key := at; object {
			at = StringEnd(w.text, key)
			if w.path = append(append(w.path[:parent], '.'), w.text[key:at]...); !w.skip(&at, ": ") || w.text[key] != '"' {
				return 0, false
			}
		} else {
			w.path = append(strconv.AppendInt(append(w.path[:parent], '['), int64(ordinal), 10), ']')
		}
		if at, ok = w.value(at, ambiguity{container: container, ordinal: ordinal}, depth); !ok {
			return 0, false
		}
		w.containers[container].count++
	}
	return at + 1, true
}

func (w *walk) skip(at *int, separator string) bool {
	found := strings.HasPrefix(w.text[*at:], separator)
	*at += len(separator)
	return found
}

// isAmbiguous tells a number, and a string that has the shape of a date, a time or opaque bytes.
func isAmbiguous(text string) bool {
	const dateSize, timeEnd, dateTimeSize = len(`"2006-01-02"`), len(`:05.000000"`), len(`"2006-01-02 15:04:05.000000"`)
	switch size := len(text); {
	case text[0] != '"':
		return (text[0] == '-' || text[0] >= '0' && text[0] <= '9') && !strings.ContainsAny(text, `"[{`)
	case size == dateSize:
		return text[5] == '-' && text[8] == '-'
	case size > dateSize && size <= dateTimeSize && text[size-timeEnd] == ':' && text[size-timeEnd+3] == '.':
		return true
	}
	return strings.HasPrefix(text, opaquePrefix)
}

// result types the ambiguous scalars, and prints anew those that older servers print in another way.
func (w *walk) result() (model.Value, error) {
	var typed []typedScalar
	var changed []byte // the text before copied
	var room [64]byte
	copied := 0
	for _, d := range w.ambiguities {
		old := w.text[d.start:d.end]
		text := append(room[:0], old...)
		k, ok := kindParsed(text), true
		if d.typeName != nil {
			k, ok = kindNamed(d.typeName)
		}
		switch {
		case !ok || (old[0] == '"') == (k >= signed && k <= decimal):
			return model.Value{}, errTypes
		case k == double:
			number, err := strconv.ParseFloat(old, 64)
			if err != nil {
				return model.Value{}, errTypes
			}
			text = AppendDouble(room[:0], number)
		case k == opaque || d.typeName == nil && strings.Contains(old, "\n"):
			fieldType, data, ok := parseOpaque(old)
			if !ok {
				return model.Value{}, errTypes
			}
			k, text = opaque, appendOpaque(nil, fieldType, data)
		}
		if !k.survivesParsing(text) {
			typed = append(typed, typedScalar{len(changed) + d.start - copied, k})
		}
		if string(text) != old {
			changed, copied = append(append(changed, w.text[copied:d.start]...), text...), d.end
		}
	}
	if changed != nil {
		return valueOf(string(changed)+w.text[copied:], typed), nil
	}
	return valueOf(w.text, typed), nil
}
