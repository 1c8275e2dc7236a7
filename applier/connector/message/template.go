package message

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
)

// Template is a name with fields in braces, such as "{schema}.{table}" or "user:{id}".
type Template []Part

// Part is literal text, or the name of a field.
type Part struct {
	Text  string
	Field bool
}

// ParseTemplate reads a template, in which {{ and }} stand for the braces themselves.
func ParseTemplate(text string) (Template, error) {
	var t Template
	for rest := text; rest != ""; {
		switch brace := strings.IndexAny(rest, "{}"); {
		case brace < 0:
			return append(t, Part{Text: rest}), nil
		case brace > 0:
			t, rest = append(t, Part{Text: rest[:brace]}), rest[brace:]
		case len(rest) > 1 && rest[1] == rest[0]:
			t, rest = append(t, Part{Text: rest[:1]}), rest[2:]
		default:
			name, after, closed := strings.Cut(rest[1:], "}")
			if rest[0] == '}' || !closed || name == "" || strings.Contains(name, "{") {
				return nil, fmt.Errorf("the template %q has a stray brace: write a field as {name}, and a brace as {{ or }}", text)
			}
			t, rest = append(t, Part{Text: name, Field: true}), after
		}
	}
	return t, nil
}

// ParseNameTemplate reads a template whose only fields are {schema} and {table}.
func ParseNameTemplate(text string) (Template, error) {
	t, err := ParseTemplate(text)
	for _, part := range t.For(model.Name{}) {
		if part.Field {
			return nil, fmt.Errorf("the template %q has the field {%s}: use {schema} and {table}", text, part.Text)
		}
	}
	return t, err
}

// For returns the template with {schema} and {table} filled in.
func (t Template) For(name model.Name) Template {
	filled := slices.Clone(t)
	for i, part := range t {
		if part.Field && part.Text == "schema" {
			filled[i] = Part{Text: name.Schema}
		} else if part.Field && part.Text == "table" {
			filled[i] = Part{Text: name.Table}
		}
	}
	return filled
}

// Name fills in a template from ParseNameTemplate. It returns "" if that needs a part of the name that is empty.
func (t Template) Name(name model.Name) string {
	var text strings.Builder
	for _, part := range t.For(name) {
		if part.Text == "" {
			return ""
		}
		text.WriteString(part.Text)
	}
	return text.String()
}

// CheckDistinct fails if two tables that the template's fields tell apart would still share a destination, such as a topic.
// Tables share one on purpose where the template leaves out what they differ in. Canonical is equal for names that the target takes for one.
func (t Template) CheckDistinct(destination string, tables []*model.Table, canonical func(string) string) error {
	seen := map[string]model.Name{}
	for _, table := range tables {
		name := canonical(t.Name(table.Name))
		if other, taken := seen[name]; taken && !slices.Equal(t.For(other), t.For(table.Name)) {
			return fmt.Errorf("%s and %s would share the %s %s: give one of them another name with a rule's `to`, or exclude it", other, table.Name, destination, name)
		}
		seen[name] = table.Name
	}
	return nil
}
