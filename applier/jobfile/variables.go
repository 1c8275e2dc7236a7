package jobfile

import (
	"net/url"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
)

// fill returns a scalar with its variables filled in, each through escape, which also gets the text around it.
func (f field) fill(escape func(before, value, after string) string) string {
	if f.err != nil {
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
	// Even an empty variable counts this much against MaxBytes, which bounds the number of uses.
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
