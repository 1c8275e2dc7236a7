package files

import (
	"encoding/json"
	"errors"
	"iter"
	"strings"

	"binraft/applier/jsondoc"
)

const jsonSpace = " \t\r\n"

func nestsTooDeep(text string) bool {
	for i, depth := 0, 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i = jsondoc.StringEnd(text, i) - 1
		case '[', '{':
			if depth++; depth > maxDepth {
				return true
			}
		case ']', '}':
			depth--
		}
	}
	return false
}

// members yields each key and value of a valid object or array, as they are written. An array's keys are empty.
func members(text string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		key, start, depth := "", 1, 0
		for i := 1; i < len(text); i++ {
			switch b := text[i]; {
			case b == '"':
				i = jsondoc.StringEnd(text, i) - 1
			case b == '[' || b == '{':
				depth++
			case depth > 0 && (b == ']' || b == '}'):
				depth--
			case depth == 0 && b == ':':
				key, start = strings.Trim(text[start:i], jsonSpace), i+1
			case depth == 0 && (b == ',' || b == ']' || b == '}'):
				if value := strings.Trim(text[start:i], jsonSpace); value != "" && !yield(key, value) {
					return
				}
				start = i + 1
			}
		}
	}
}

// unquote returns the text of a valid JSON string.
func unquote(quoted string) (text string, err error) {
	if !strings.Contains(quoted, `\`) {
		return quoted[1 : len(quoted)-1], nil
	}
	if err := json.Unmarshal([]byte(quoted), &text); err != nil {
		return "", err
	}
	// The library puts a replacement character for half of a pair.
	if count := strings.Count(text, "\uFFFD"); count > 0 && count > strings.Count(quoted, "\uFFFD")+strings.Count(strings.ToLower(quoted), `\ufffd`) {
		return "", errors.New(`a string has a \u escape that is half of a character`)
	}
	return text, nil
}
