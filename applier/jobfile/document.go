package jobfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"binraft/internal/text"
)

// MaxBytes bounds a job file, and also its values once aliases and variables are filled in.
const MaxBytes = 1 << 20

const maxDepth = 16

const quotingHint = "put a value in quotes if it starts with * ! & or a quote, holds \": \" or \" #\", or has a comma or ${VAR} inside { } or [ ]"

var errTooLarge = errors.New("a job file may hold at most 1 MiB, with its aliases and variables filled in")

// readDocument returns the tree of a YAML or JSON file, which is within the limits even with its aliases followed.
func readDocument(data []byte) (*yaml.Node, error) {
	if len(data) > MaxBytes {
		return nil, errTooLarge
	}
	data, err := text.Decode(data)
	if err != nil {
		return nil, err
	}
	var root *yaml.Node
	// The YAML library refuses some JSON, such as an escaped surrogate pair.
	if json.Valid(data) {
		reader := jsonReader{data: data, tokens: json.NewDecoder(bytes.NewReader(data)), line: 1}
		reader.tokens.UseNumber()
		root, err = reader.node()
	} else {
		root, err = readYAML(data)
	}
	if err != nil {
		return nil, err
	}
	budget := MaxBytes
	return root, checkLimits(root, 0, &budget)
}

func readYAML(data []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty: a job needs a name, a source and a target")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil && strings.Contains(err.Error(), "anchor"):
			// The library's message repeats the value, which may be a secret.
			return nil, errors.New("a value starts with * and names no anchor; " + quotingHint)
		case err != nil:
			return nil, fmt.Errorf("%s; indent with spaces, and %s", strings.TrimPrefix(err.Error(), "yaml: "), quotingHint)
		case document.Content[0].Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document starts: keep each job in a file of its own", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// checkLimits follows aliases, as a small file can stand for a huge or endless tree.
func checkLimits(node *yaml.Node, depth int, budget *int) error {
	if *budget -= 1 + len(node.Value); *budget < 0 {
		return errTooLarge
	}
	if depth > maxDepth {
		return fmt.Errorf("line %d: values nest more than %d deep", node.Line, maxDepth)
	}
	// YAML would read `where: !deleted` as a tag and no value.
	if node.Style&yaml.TaggedStyle != 0 && node.Tag != "!!str" {
		return fmt.Errorf("line %d: a value that starts with ! needs quotes", node.Line)
	}
	if node.Alias != nil {
		return checkLimits(node.Alias, depth+1, budget)
	}
	for _, child := range node.Content {
		if err := checkLimits(child, depth+1, budget); err != nil {
			return err
		}
	}
	return nil
}

// jsonReader turns valid JSON into the tree that YAML has.
type jsonReader struct {
	data         []byte
	tokens       *json.Decoder
	offset, line int
}

func (r *jsonReader) node() (*yaml.Node, error) {
	token, err := r.tokens.Token()
	if err != nil {
		return nil, err
	}
	end := int(r.tokens.InputOffset())
	r.offset, r.line = end, r.line+bytes.Count(r.data[r.offset:end], []byte("\n"))
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: r.line}
	switch token {
	case nil:
		node.Tag = "!!null"
		return node, nil
	case json.Delim('{'):
		node.Kind = yaml.MappingNode
	case json.Delim('['):
		node.Kind = yaml.SequenceNode
	default:
		node.Value = fmt.Sprint(token)
		return node, nil
	}
	for r.tokens.More() {
		child, err := r.node()
		if err != nil {
			return nil, err
		}
		node.Content = append(node.Content, child)
	}
	_, err = r.tokens.Token()
	return node, err
}
