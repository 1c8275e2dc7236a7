package files

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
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

// roundedNumber returns the first number of a document that MySQL would round, or "". Any but an integer of 64 bits becomes a double.
func roundedNumber(text string) string {
	const exactDigits = 15
	for i := 0; i < len(text); i++ {
		if b := text[i]; b == '"' {
			i = jsondoc.StringEnd(text, i) - 1
		} else if b == '-' || b >= '0' && b <= '9' {
			number := text[i : len(text)-len(strings.TrimLeft(text[i:], "+-.0123456789eE"))]
			if i += len(number) - 1; len(number) <= exactDigits && !strings.ContainsAny(number, "eE") {
				continue
			}
			if _, err := strconv.ParseUint(number, 10, 64); err != nil && numberType(number) == "longtext" {
				return number
			}
		}
	}
	return ""
}

// checkNumbers refuses a valid document that a JSON column would not give back.
func checkNumbers(c *model.Column, text string) error {
	if number := roundedNumber(text); number != "" {
		return fmt.Errorf("column %s is JSON, and would round the number %.60s: write that as a string, or make the column text", c.Name, number)
	}
	return nil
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
