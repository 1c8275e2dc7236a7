package postgres

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model/jsondoc"
	"binraft/internal/mysql/sqllex"
)

// mysqlJSONDepth is how deep MySQL lets a document nest.
const mysqlJSONDepth = 100

var (
	// maybeDecimal matches wherever a number might have trailing zeros, or more digits than a double.
	maybeDecimal = regexp.MustCompile(`\.\d+0\b|[\d.]{16}`)
	plainNumber  = regexp.MustCompile(`^-?\d+(\.\d+)?$`)
)

// mysqlJSON returns a document as MySQL prints it. It refuses one that MySQL would refuse or round.
func mysqlJSON(text string) (string, error) {
	document, err := parseJSON(text)
	if err != nil {
		return "", err
	}
	printed, err := appendJSON(nil, document, 1)
	// The decoder puts U+FFFD in the place of half a surrogate pair.
	const replacement = "\ufffd"
	if n := strings.Count(string(printed), replacement); n > 0 && n > strings.Count(text, replacement)+strings.Count(strings.ToLower(text), `\ufffd`) {
		return "", errors.New("it has a string that is not Unicode")
	}
	return string(printed), err
}

func appendJSON(text []byte, value any, depth int) (_ []byte, err error) {
	if depth > mysqlJSONDepth {
		return nil, fmt.Errorf("its documents nest at most %d deep", mysqlJSONDepth)
	}
	switch value := value.(type) {
	case map[string]any:
		text = append(text, '{')
		byLength := func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }
		for _, key := range slices.SortedFunc(maps.Keys(value), byLength) {
			if text, err = appendJSON(append(jsondoc.AppendString(text, key), ": "...), value[key], depth+1); err != nil {
				return nil, err
			}
			text = append(text, ", "...)
		}
		return append(bytes.TrimSuffix(text, []byte(", ")), '}'), nil
	case []any:
		text = append(text, '[')
		for _, element := range value {
			if text, err = appendJSON(text, element, depth+1); err != nil {
				return nil, err
			}
			text = append(text, ", "...)
		}
		return append(bytes.TrimSuffix(text, []byte(", ")), ']'), nil
	case string:
		return jsondoc.AppendString(text, value), nil
	case json.Number:
		return appendJSONNumber(text, string(value))
	case bool:
		return strconv.AppendBool(text, value), nil
	}
	return append(text, "null"...), nil
}

// appendJSONNumber keeps an integer of 64 bits. MySQL reads any other number as a double.
func appendJSONNumber(text []byte, number string) ([]byte, error) {
	if signed, err := strconv.ParseInt(number, 10, 64); err == nil {
		return strconv.AppendInt(text, signed, 10), nil
	} else if _, err := strconv.ParseUint(number, 10, 64); err == nil {
		return append(text, number...), nil
	} else if !survivesFloat(number, 64) {
		return nil, fmt.Errorf("it would round the number %.40s", number)
	}
	double, _ := strconv.ParseFloat(number, 64)
	return jsondoc.AppendDouble(text, double), nil
}

func parseJSON(text string) (document any, err error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&document); err != nil || !json.Valid([]byte(text)) {
		return nil, errors.New("it is not a JSON document")
	}
	return document, nil
}

// withDecimals returns the MySQL expression for a document that MySQL printed, if it has a number that
// no double prints as. That was a DECIMAL, and the text alone would go back as a double.
func withDecimals(text string) string {
	document, _ := parseJSON(text) // which Decode has checked
	found := false
	var build func(sql []byte, value any) []byte
	build = func(sql []byte, value any) []byte {
		switch value := value.(type) {
		case map[string]any:
			sql = append(sql, "JSON_OBJECT("...)
			for _, key := range slices.Sorted(maps.Keys(value)) {
				sql = append(build(append(sqllex.AppendString(sql, key), ','), value[key]), ',')
			}
			return append(bytes.TrimSuffix(sql, []byte(",")), ')')
		case []any:
			sql = append(sql, "JSON_ARRAY("...)
			for _, element := range value {
				sql = append(build(sql, element), ',')
			}
			return append(bytes.TrimSuffix(sql, []byte(",")), ')')
		case json.Number:
			if printed, _ := appendJSONNumber(nil, string(value)); string(printed) != string(value) && plainNumber.MatchString(string(value)) {
				found = true
				return fmt.Appendf(sql, "CAST(%s AS JSON)", value)
			}
		}
		scalar, _ := json.Marshal(value) // which was just parsed
		return append(sqllex.AppendString(append(sql, "CAST("...), string(scalar)), " AS JSON)"...)
	}
	if sql := build(nil, document); found {
		return string(sql)
	}
	return ""
}
