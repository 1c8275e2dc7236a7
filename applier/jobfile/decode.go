package jobfile

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-viper/mapstructure/v2"
	"go.yaml.in/yaml/v3"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/internal/suggest"
	"binraft/internal/units"
)

// parser is the state of one Parse. It keeps the first error, after which mappings and lists read as empty.
type parser struct {
	endpoint.Origin
	env func(string) (string, bool)
	// name is the job's, unless the file has one.
	name string
	// filled counts the bytes that variables have added.
	filled int
	err    error
}

// field is a value of the file, with the path and line that errors name. Its node is nil if the file leaves it out.
type field struct {
	*parser
	node *yaml.Node
	path string
	line int
	// tag is that of the struct field which takes the value.
	tag reflect.StructTag
}

func (f field) given() bool { return f.node != nil }
func (f field) null() bool  { return f.given() && f.node.Tag == "!!null" }

func (f field) fail(format string, args ...any) {
	if f.err == nil {
		place := fmt.Sprintf("line %d: ", f.line)
		if f.path != "" {
			place += f.path + ": "
		}
		f.err = fmt.Errorf("%s%w", place, fmt.Errorf(format, args...))
	}
}

func (f field) check(err error) {
	if err != nil {
		f.fail("%w", err)
	}
}

func (f field) at(node *yaml.Node, path string) field {
	line := node.Line
	if node.Alias != nil {
		node = node.Alias
	}
	return field{parser: f.parser, node: node, path: path, line: line, tag: f.tag}
}

// entry is a key of a mapping, and its value.
type entry struct{ key, value field }

// entries lists a mapping in the file's order, followed by what it merges in with << and does not set itself.
func (f field) entries() []entry {
	if !f.given() || f.null() || f.err != nil {
		return nil
	}
	if f.node.Kind != yaml.MappingNode {
		f.fail("want keys and values, as in `key: value`")
		return nil
	}
	var own, merged []entry
	seen := map[string]bool{}
	for pair := range slices.Chunk(f.node.Content, 2) {
		key, value := f.at(pair[0], f.path), f.at(pair[1], f.path)
		switch {
		case key.node.Kind != yaml.ScalarNode:
			key.fail("a key must be plain text; %s", quotingHint)
		case key.node.Tag == "!!merge":
			for _, mapping := range value.list() {
				merged = append(merged, mapping.entries()...)
			}
		default:
			own, seen[key.node.Value] = append(own, entry{key, value}), true
		}
	}
	for _, e := range merged {
		if !seen[e.key.node.Value] {
			own, seen[e.key.node.Value] = append(own, e), true
		}
	}
	return own
}

var plainKey = regexp.MustCompile(`^[A-Za-z_.-]{1,32}$`)

// key returns a mapping's value for a key, or the place where it is missing.
func (f field) key(name string) field {
	child := field{parser: f.parser, path: strings.TrimPrefix(f.path+"."+name, "."), line: f.line}
	for _, e := range f.entries() {
		if e.key.node.Value == name {
			child.node, child.line = e.value.node, e.key.line
		}
	}
	return child
}

// decode fills a tagged struct, and leaves alone what the file does not set.
func (f field) decode(result any) {
	decoder, err := mapstructure.NewDecoder(&mapstructure.DecoderConfig{Result: result, TagName: "json", Squash: true, DecodeHook: convert})
	if err == nil {
		err = decoder.Decode(f)
	}
	f.check(err)
}

// convert is the decoder's hook, which turns a field into the type that is wanted of it.
func convert(_, to reflect.Type, data any) (any, error) {
	f, isField := data.(field)
	switch {
	case !isField:
		return data, nil
	case to == reflect.TypeFor[[]ColumnRule]():
		return f.columns(), nil
	case to == reflect.TypeFor[endpoint.URL]():
		return f.url(), nil
	case to == reflect.TypeFor[units.Size]():
		size, err := units.ParseSize(f.text())
		f.check(err)
		return size, nil
	case to == reflect.TypeFor[units.Duration]():
		duration, err := units.ParseDuration(f.text())
		f.check(err)
		return duration, nil
	case to == reflect.TypeFor[Thresholds]():
		return f.thresholds(), nil
	case to.Kind() == reflect.Struct:
		return f.keysOf(to), nil
	case to.Kind() == reflect.Slice:
		return f.list(), nil
	case to.Kind() == reflect.Bool || to == reflect.TypeFor[*bool]():
		return f.boolean(), nil
	case to.Kind() == reflect.Int:
		if number, err := strconv.Atoi(strings.ReplaceAll(f.text(), "_", "")); err == nil {
			return number, nil
		}
		return -1, nil // checkRange refuses it, and says what is allowed
	}
	return f.text(), nil
}

// keysOf returns a mapping's values by the keys of a struct, and refuses any other key.
func (f field) keysOf(structType reflect.Type) map[string]field {
	values := map[string]field{}
	var keys []string
	for _, member := range reflect.VisibleFields(structType) {
		key := member.Tag.Get("json")
		if key == "" || key == "-" {
			continue
		}
		value := f.key(key)
		if single := member.Tag.Get("single"); single != "" {
			value, keys = f.either(single, key), append(keys, single)
		}
		if value.tag, keys = member.Tag, append(keys, key); value.given() {
			values[key] = value
		}
	}
	seen := map[string]bool{}
	for _, e := range f.entries() {
		switch key := e.key.node.Value; {
		case seen[key]:
			e.key.fail("%s is given twice", key)
		case slices.Contains(keys, key):
			seen[key] = true
		case plainKey.MatchString(key) && (!e.value.null() || f.node.Style&yaml.FlowStyle == 0):
			e.key.fail("unknown key %q: did you mean %s?", key, suggest.Nearest(key, keys))
		default:
			// It may be the part of a password after a comma.
			e.key.fail("a key is none of %s; %s", strings.Join(keys, ", "), quotingHint)
		}
	}
	return values
}

// either returns whichever of a list's two keys the file uses.
func (f field) either(single, plural string) field {
	one, many := f.key(single), f.key(plural)
	if one.given() && many.given() {
		many.fail("give either %s or this key", one.path)
	} else if len(one.list())+len(many.list()) > maxEndpoints {
		many.fail("at most %d are allowed", maxEndpoints)
	}
	if one.given() {
		return one
	}
	return many
}

// list returns the items of a sequence. A single value is a list of one.
func (f field) list() (items []field) {
	if !f.given() || f.null() || f.err != nil {
		return nil
	}
	if f.node.Kind != yaml.SequenceNode {
		return []field{f}
	}
	for i, node := range f.node.Content {
		items = append(items, f.at(node, fmt.Sprintf("%s[%d]", f.path, i)))
	}
	return items
}

// text returns a scalar with its variables filled in. One of the words under `oneof` may be in any letter case.
func (f field) text() string {
	text := f.fill(func(_, value, _ string) string { return value })
	if f.tag.Get("trim") != "no" {
		text = strings.TrimSpace(text)
	}
	if text == "" {
		f.fail("the value is empty: give one, or leave the key out")
	} else if words := strings.Fields(f.tag.Get("oneof")); len(words) > 0 {
		if text = strings.ToLower(text); !slices.Contains(words, text) {
			f.fail("want one of %s: did you mean %s?", strings.Join(words, ", "), suggest.Nearest(text, words))
		}
	}
	return text
}

func (f field) boolean() bool {
	switch strings.ToLower(f.text()) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		f.fail("want true or false")
	}
	return false
}

func (f field) url() endpoint.URL {
	text := f.fill(escapeInURL)
	if f.err != nil {
		return endpoint.URL{}
	}
	address, err := connector.ParseURL(text, f.Origin)
	f.check(err)
	return address
}
