package files

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/applier/model/jsondoc"
)

// MySQL keeps types in a document that its text does not show, such as DECIMAL and DATE. A model.Value has
// them as SQL, which a file must not carry. A file lists them instead, as in "2:DECIMAL 5:DATE": the place
// of a scalar among all of its document, and what JSON_TYPE calls it. The SQL is then built anew.

func isContainer(text string) bool { return text[0] == '[' || text[0] == '{' }

// documentTypes lists the inner types of a value that has SQL. The caller checks that they give the value back.
func documentTypes(value model.Value) string {
	var types []string
	place := 0
	var walk func(text, sql string)
	walk = func(text, sql string) {
		if !isContainer(text) {
			if place++; sql != "" && !(strings.HasPrefix(sql, "CAST('") && strings.HasSuffix(sql, "' AS JSON)")) {
				types = append(types, fmt.Sprintf("%d:%s", place, scalarType(text, sql)))
			}
			return
		}
		arguments, at := builderArguments(sql), 0
		for key, member := range members(text) {
			if key != "" {
				at++
			}
			if at++; at <= len(arguments) {
				walk(member, arguments[at-1])
			} else {
				walk(member, "")
			}
		}
	}
	if isContainer(value.Text) {
		walk(value.Text, value.SQL)
	} else {
		walk(value.Text, strings.TrimSuffix(strings.TrimPrefix(value.SQL, "CAST("), " AS JSON)"))
	}
	return strings.Join(types, " ")
}

// builderArguments returns those of a JSON_ARRAY or JSON_OBJECT, and none for other SQL.
func builderArguments(sql string) (arguments []string) {
	if !strings.HasPrefix(sql, "JSON_") {
		return nil
	}
	start, depth, quoted := strings.IndexByte(sql, '(')+1, 0, false
	for i := start; i < len(sql); i++ {
		switch b := sql[i]; {
		case b == '\'':
			quoted = !quoted
		case b == '\\':
			i++
		case quoted:
		case b == '(':
			depth++
		case b == ')' && depth > 0:
			depth--
		case depth == 0 && (b == ',' || b == ')'):
			arguments, start = append(arguments, sql[start:i]), i+1
		}
	}
	return arguments
}

func scalarType(text, sql string) string {
	for cast, name := range map[string]string{"SIGNED": "INTEGER", "UNSIGNED": "UNSIGNED", "DATE": "DATE", "TIME(6)": "TIME", "DATETIME(6)": "DATETIME"} {
		if strings.HasSuffix(sql, " AS "+cast+")") {
			return name
		}
	}
	switch {
	case strings.HasPrefix(text, `"base64:`):
		return "BLOB"
	case text[0] == '"':
		return "TIMESTAMP"
	case strings.Contains(sql, "e"):
		return "DOUBLE"
	}
	return "DECIMAL"
}

// typeList is a document as MySQL prints it, and its members' types as a jsondoc.Probe would get them from a server.
type typeList struct {
	given   map[int]string
	scalars int
	text    []byte
	// objects and arrays have the members' types of each, in the order in which they open.
	objects, arrays [][]string
}

// typedDocument returns the value of a valid document that has the listed types.
func typedDocument(text, types string) (model.Value, error) {
	list := typeList{given: map[int]string{}}
	for entry := range strings.FieldsSeq(types) {
		number, name, _ := strings.Cut(entry, ":")
		place, err := strconv.Atoi(number)
		if err != nil || !slices.Contains([]string{"INTEGER", "UNSIGNED", "DOUBLE", "DECIMAL", "DATE", "TIME", "DATETIME", "TIMESTAMP", "BLOB"}, name) {
			return model.Value{}, fmt.Errorf("%.40q is not a place and a type, such as 2:DECIMAL", entry)
		}
		list.given[place] = name
	}
	root, err := list.add(strings.Trim(text, jsonSpace))
	if err != nil {
		return model.Value{}, err
	} else if len(list.given) > 0 {
		return model.Value{}, errors.New("it names a scalar that the document lacks")
	}
	var probe jsondoc.Probe
	probe.Freeze()
	probe.SQL("") // after which it expects the type of every member
	names := slices.Concat([]string{root}, slices.Concat(list.objects...), slices.Concat(list.arrays...))
	value, err := probe.Value(string(list.text), []byte(strings.Join(names, ",")))
	if err != nil {
		return value, errors.New("a scalar is not of the type that it names")
	}
	return value, nil
}

// add prints a value, and returns its type.
func (l *typeList) add(text string) (string, error) {
	if !isContainer(text) {
		return l.addScalar(text)
	}
	lists := &l.arrays
	if text[0] == '{' {
		lists = &l.objects
	}
	own := len(*lists)
	*lists, l.text = append(*lists, nil), append(l.text, text[0])
	for quoted, member := range members(text) {
		if len((*lists)[own]) > 0 {
			l.text = append(l.text, ", "...)
		}
		if quoted != "" {
			key, err := unquote(quoted)
			if err != nil {
				return "", err
			}
			l.text = append(jsondoc.AppendString(l.text, key), ": "...)
		}
		name, err := l.add(member)
		if err != nil {
			return "", err
		}
		(*lists)[own] = append((*lists)[own], name)
	}
	l.text = append(l.text, text[len(text)-1])
	return "", nil
}

func (l *typeList) addScalar(text string) (string, error) {
	l.scalars++
	l.text = append(l.text, text...)
	name := l.given[l.scalars]
	delete(l.given, l.scalars)
	_, notSigned := strconv.ParseInt(text, 10, 64)
	number, notUnsigned := strconv.ParseUint(text, 10, 64)
	switch {
	case name == "INTEGER" && notSigned != nil, name == "UNSIGNED" && notUnsigned != nil, name == "DECIMAL" && strings.ContainsAny(text, "eE"):
		return "", fmt.Errorf("%.40s is no %s", text, name)
	case name == "UNSIGNED", name == "" && notUnsigned == nil && number >= 1<<32:
		return "UNSIGNED INTEGER", nil
	case name != "":
		return name, nil
	// The rest is what MySQL's parser makes of the text.
	case notSigned == nil:
		return "INTEGER", nil
	case text[0] == '"':
		return "STRING", nil
	}
	return "DOUBLE", nil
}
