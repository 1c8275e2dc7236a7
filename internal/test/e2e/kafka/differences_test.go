//go:build compat

package kafka

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// fields has each value of a message as JSON, by its path.
type fields map[string]string

// flatten takes a list's items by their field or name if they have one, and else by their place.
func flatten(t *testing.T, text []byte) fields {
	t.Helper()
	decoder, flat := json.NewDecoder(bytes.NewReader(text)), fields{}
	decoder.UseNumber()
	var whole any
	require.NoError(t, decoder.Decode(&whole), "%.300s", text)
	var walk func(path string, value any)
	walk = func(path string, value any) {
		members, _ := value.(map[string]any)
		for name, member := range members {
			walk(path+"/"+name, member)
		}
		items, _ := value.([]any)
		for i, item := range items {
			var step any = i
			if named, _ := item.(map[string]any); named["field"] != nil {
				step = named["field"]
			} else if named["name"] != nil && named["type"] != nil || named["jdbcType"] != nil {
				step = named["name"]
			}
			walk(fmt.Sprint(path, "/", step), item)
		}
		if len(members)+len(items) == 0 {
			leaf, _ := json.Marshal(value)
			flat[path] = string(leaf)
		}
	}
	walk("", whole)
	return flat
}

// streams has messages in their order, by what they are about.
type streams map[string][]fields

// reason explains the differences that match its pattern. A difference reads "STREAM PATH: THEIRS, ours OURS".
type reason struct{ pattern, why string }

// requireExplained compares messages field by field. Each difference needs a reason, and each reason a difference.
func requireExplained(t *testing.T, theirs, ours streams, reasons []reason) {
	t.Helper()
	patterns, used, reported, equal := make([]*regexp.Regexp, len(reasons)), make([]bool, len(reasons)), map[string]bool{}, 0
	for i, r := range reasons {
		patterns[i] = regexp.MustCompile(r.pattern)
	}
	differs := func(place, their, our string) {
		difference := fmt.Sprintf("%s: %.200s, ours %.200s", place, their, our)
		if i := slices.IndexFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(difference) }); i >= 0 {
			used[i] = true
		} else if !reported[difference] {
			reported[difference] = true
			t.Error(difference)
		}
	}
	for _, name := range union(theirs, ours) {
		if len(theirs[name]) != len(ours[name]) {
			differs(name+" messages", fmt.Sprint(len(theirs[name])), fmt.Sprint(len(ours[name])))
			continue
		}
		for i, their := range theirs[name] {
			for _, path := range union(their, ours[name][i]) {
				if our := ours[name][i][path]; our == their[path] {
					equal++
				} else {
					differs(name+" "+path, cmp.Or(their[path], "absent"), cmp.Or(our, "absent"))
				}
			}
		}
	}
	for i, r := range reasons {
		if !used[i] {
			t.Errorf("no difference is left for %q (%s)", r.pattern, r.why)
		}
	}
	require.Greater(t, equal, 500, "the fields that are equal")
}

func union[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b))))))
}
