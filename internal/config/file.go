package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"binraft/internal/suggest"
	"binraft/internal/text"
)

const maxFileBytes = 1 << 20

func readFile(path string, all []setting) (layer, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("--config: %s is over the limit of 1 MiB", path)
	}
	if data, err = text.Decode(data); err != nil {
		return nil, fmt.Errorf("--config: %s: %w", path, err)
	}
	// A file that failed to be written must not start a new cluster of one.
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, fmt.Errorf("--config: %s is empty", path)
	}
	return parseFile(path, data, all)
}

// parseFile keeps each value as it was typed, so that a file and a flag read
// alike: YAML's own types would turn the token 0123 into 83.
func parseFile(path string, data []byte, all []setting) (layer, error) {
	dec := yaml.NewDecoder(bytes.NewReader(data))
	values := layer{}
	var names []string
	for _, s := range all {
		names = append(names, s.name)
	}
	for {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		root := doc.Content[0]
		if root.ShortTag() == "!!null" {
			continue
		}
		if root.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("%s:%d: want lines of the form \"key: value\"", path, root.Line)
		}
		for pair := range slices.Chunk(root.Content, 2) {
			key, place := pair[0].Value, fmt.Sprintf("%s:%d", path, pair[0].Line)
			if !slices.Contains(names, key) {
				// What follows a colon or an equals sign is a value, perhaps the token.
				if end := strings.IndexAny(key, ":= "); end >= 0 {
					key = key[:end]
				}
				return nil, fmt.Errorf("%s: unknown key %.64q: did you mean %q?", place, key, suggest.Nearest(key, names))
			}
			if _, seen := values[key]; seen {
				return nil, fmt.Errorf("%s: %s is given twice", place, key)
			}
			given, ok := textOf(pair[1], key == "initial-cluster")
			if !ok {
				return nil, fmt.Errorf("%s: %s takes a single value", place, key)
			}
			values[key] = value{given, place + ": " + key}
		}
	}
}

// textOf returns a node's text. With allowList, a list of NAME=URL or a map from
// name to URL becomes the flag's comma-separated form.
func textOf(node *yaml.Node, allowList bool) (string, bool) {
	if node.Kind == yaml.AliasNode && node.Alias.Kind == yaml.ScalarNode {
		node = node.Alias
	}
	if node.ShortTag() == "!!null" {
		return "", true
	}
	if node.Kind == yaml.ScalarNode {
		return node.Value, true
	}
	if !allowList || node.Kind == yaml.AliasNode {
		return "", false
	}
	var list strings.Builder
	for i, item := range node.Content {
		part, ok := textOf(item, false)
		if !ok || list.Len() > maxFileBytes {
			return "", false
		}
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			list.WriteByte('=')
		} else if i > 0 {
			list.WriteByte(',')
		}
		list.WriteString(part)
	}
	return list.String(), true
}
