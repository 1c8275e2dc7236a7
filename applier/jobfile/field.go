package jobfile

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/internal/suggest"
)

// reading is the state of one Parse. After its first error, values read as zero.
type reading struct {
	endpoint.Origin
	env func(string) (string, bool)
	// name is the job's, unless the file has one.
	name string
	// filled counts the bytes that variables have added.
	filled int
	err    error
}

// field is a place in the file. Its node is nil if the file leaves it out.
// No message shows a value, as a slip can put a secret anywhere.
type field struct {
	*reading
	node *yaml.Node
	path string
	line int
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

func (f field) at(node *yaml.Node, path string) field {
	line := node.Line
	if node.Alias != nil {
		node = node.Alias
	}
	return field{reading: f.reading, node: node, path: strings.TrimPrefix(path, "."), line: line}
}

// entry is a key of a mapping, and its value.
type entry struct{ key, value field }

// entries lists a mapping in the file's order, followed by what it merges in with << and does not set itself.
func (f field) entries() []entry {
	if !f.given() || f.null() {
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

var plainKey = regexp.MustCompile(`^[A-Za-z_-]{1,32}$`)

// object returns a field for each of the keys, and refuses any other.
func (f field) object(keys ...string) map[string]field {
	fields := map[string]field{}
	for _, key := range keys {
		fields[key] = field{reading: f.reading, path: strings.TrimPrefix(f.path+"."+key, "."), line: f.line}
	}
	for _, e := range f.entries() {
		key := e.key.node.Value
		switch known, isKnown := fields[key]; {
		case known.given():
			e.key.fail("%s is given twice", key)
		case isKnown:
			known.node, known.line = e.value.node, e.key.line
			fields[key] = known
		case plainKey.MatchString(key) && (!e.value.null() || f.node.Style&yaml.FlowStyle == 0):
			e.key.fail("unknown key %q: did you mean %s?", key, suggest.Nearest(key, keys))
		default:
			// It may be the part of a password after a comma.
			e.key.fail("a key is none of %s; %s", strings.Join(keys, ", "), quotingHint)
		}
	}
	return fields
}

// list returns the items of a sequence. A single value is a list of one.
func (f field) list() []field {
	if !f.given() || f.null() {
		return nil
	}
	if f.node.Kind != yaml.SequenceNode {
		return []field{f}
	}
	items := make([]field, len(f.node.Content))
	for i, node := range f.node.Content {
		items[i] = f.at(node, fmt.Sprintf("%s[%d]", f.path, i))
	}
	return items
}

// fill returns a scalar with its variables filled in, each through escape, which also gets the text around it.
func (f field) fill(escape func(before, value, after string) string) string {
	if !f.given() || f.err != nil {
		return ""
	}
	if f.node.Kind != yaml.ScalarNode {
		f.fail("want a single value; %s", quotingHint)
		return ""
	}
	var filled strings.Builder
	for rest := f.node.Value; rest != "" && f.err == nil; {
		switch {
		case strings.HasPrefix(rest, "$$"):
			filled.WriteByte('$')
			rest = rest[2:]
		case strings.HasPrefix(rest, "${"):
			name, after, closed := strings.Cut(rest[2:], "}")
			filled.WriteString(escape(filled.String(), f.variable(name, closed), after))
			rest = after
		default:
			filled.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	if f.null() || filled.Len() == 0 {
		f.fail("the value is empty: give one, or leave the key out")
	} else if !utf8.ValidString(filled.String()) {
		f.fail("a variable's value is not UTF-8 text")
	}
	if f.err != nil {
		return ""
	}
	return filled.String()
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

func (f field) variable(name string, closed bool) string {
	// Each use costs some bytes of its own, which bounds their number.
	const leastBytes = 256
	if !closed || !variableName.MatchString(name) {
		f.fail("write a variable as ${NAME}, and a dollar sign as $$")
		return ""
	}
	value, set := "", false
	if f.env != nil {
		value, set = f.env(name)
	}
	if f.Confined {
		f.fail("a member fills in no variable: `binraft job submit` does that for %s, and $$ is a dollar sign", name)
	} else if !set {
		f.fail("the variable %s is not set: export it, or write $$ for a dollar sign", name)
	}
	if f.filled += max(len(value), leastBytes); f.filled > MaxBytes {
		f.fail("%w", errTooLarge)
	}
	return value
}

// verbatim keeps the spaces around a value.
func (f field) verbatim() string {
	return f.fill(func(_, value, _ string) string { return value })
}

func (f field) text() string {
	text := strings.TrimSpace(f.verbatim())
	if f.given() && text == "" {
		f.fail("the value is empty: give one, or leave the key out")
	}
	return text
}

// choice returns one of the choices in any letter case, or "" for a field that is left out.
func (f field) choice(choices ...string) string {
	text := strings.ToLower(f.text())
	if f.given() && !slices.Contains(choices, text) {
		f.fail("want one of %s: did you mean %s?", strings.Join(choices, ", "), suggest.Nearest(text, choices))
	}
	return text
}

func (f field) boolean() bool {
	switch strings.ToLower(f.text()) {
	case "true", "yes", "on":
		return true
	case "", "false", "no", "off":
	default:
		f.fail("want true or false")
	}
	return false
}

func (f field) integer(least, most int) int {
	if !f.given() {
		return 0
	}
	number, err := strconv.Atoi(strings.ReplaceAll(f.text(), "_", ""))
	if err != nil || number < least || number > most {
		f.fail("want a whole number from %d to %d", least, most)
	}
	return number
}

// url reads an address whose connector has the capabilities that this key needs.
func (f field) url(fits func(endpoint.Capabilities) bool) endpoint.URL {
	if !f.given() {
		f.fail("this key is missing")
	}
	text := f.fill(escapeInURL)
	if f.err != nil {
		return endpoint.URL{}
	}
	address, err := connector.ParseURL(text, f.Origin)
	if err != nil {
		f.fail("%w", err)
	} else if !fits(address.Can) {
		f.fail("a %s URL cannot stand here: want %s", address.Scheme, strings.Join(connector.Schemes(fits), ", "))
	}
	return address
}

// escapeInURL encodes a variable's value for the part of a URL that it stands in,
// so that it stays in that part. One that holds the scheme or a host is taken as it is.
func escapeInURL(before, value, after string) string {
	scheme, rest, hasScheme := strings.Cut(before, ":")
	syntax := connector.Find(strings.TrimSpace(scheme)).Syntax
	escaped := strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
	inAuthority := !strings.Contains(strings.TrimPrefix(rest, "//"), "/") && syntax.Location != endpoint.LocalFolder && syntax.Location != endpoint.LocalFile
	restOfAuthority, _, _ := strings.Cut(after, "/")
	switch {
	case !hasScheme:
		return value
	case strings.Contains(rest, "?"):
		return escaped
	case inAuthority && strings.Contains(restOfAuthority, "@"):
		// The first colon ends the user, also in a variable that has both user and password.
		return strings.ReplaceAll(escaped, "%3A", ":")
	case inAuthority || syntax.OpaquePath:
		return value
	}
	return strings.ReplaceAll(escaped, "%2F", "/")
}
