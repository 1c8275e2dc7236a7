package catalog

import (
	"slices"
	"strings"

	"binraft/applier/model"
)

// tableOptions is the table options of a statement.
type tableOptions struct {
	engine   string
	encoding encoding
	// values has the others by name. An empty value resets one.
	values map[string]string
}

// setOption replaces the option of that name, or removes it if the value is empty.
func setOption(options []string, name, separator, value string) []string {
	options = slices.DeleteFunc(slices.Clone(options), func(option string) bool { return strings.HasPrefix(option, name+separator) })
	if value == "" {
		return options
	}
	return append(options, name+separator+value)
}

// optionValue reads a value as SQL, and returns "" for one that asks for the default.
func (p *parser) optionValue() string {
	p.accept("=")
	switch t := p.peek(); {
	case t.kind == symbolToken:
		p.unexpected()
	case p.accept("DEFAULT"):
	case t.kind == wordToken:
		return strings.ToUpper(p.take().text)
	case p.take().text != "":
		t.text = strings.ToValidUTF8(t.text, "?")
		return render([]token{t})
	}
	return ""
}

// tableOption reads an option, if one is next. It leaves out those that tell where
// one server keeps the table or how far it has counted, and those that may hold a password.
func (p *parser) tableOption(o *tableOptions, schema string) bool {
	set := func(name, value string) {
		if o.values == nil {
			o.values = map[string]string{}
		}
		o.values[name] = value
	}
	if p.sees("DEFAULT") && slices.ContainsFunc([]string{"CHARACTER", "CHAR", "CHARSET", "COLLATE"}, p.ahead(1).is) {
		p.take()
	}
	switch {
	case p.encodingOption(&o.encoding), p.accept("START", "TRANSACTION"):
	case p.accept("ENGINE"):
		p.accept("=")
		if o.engine = engineName(p.nameOrString()); !isPlainWord(o.engine) {
			p.refuse("it names an unknown engine")
		}
	case p.accept("DATA", "DIRECTORY"), p.accept("INDEX", "DIRECTORY"), p.acceptAny("AUTO_INCREMENT", "TABLESPACE", "STORAGE", "PASSWORD", "CONNECTION"):
		p.optionValue()
	case p.sees("UNION"):
		start := p.take().start
		p.accept("=")
		if set("UNION", ""); !p.accept("(", ")") {
			var tables []model.Name
			var names []string
			p.list(func() {
				name := p.tableName(schema)
				tables, names = append(tables, name), append(names, name.Quoted())
			})
			set("UNION", "("+strings.Join(names, ",")+")")
			p.notePointer(start, "UNION=()", tables...)
		}
	case p.seesAny("PACK_KEYS", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "COMMENT", "COMPRESSION", "ROW_FORMAT", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
		set(strings.ToUpper(p.take().text), p.optionValue())
	case p.seesAny("AVG_ROW_LENGTH", "CHECKSUM", "TABLE_CHECKSUM", "DELAY_KEY_WRITE", "KEY_BLOCK_SIZE", "MAX_ROWS", "MIN_ROWS",
		"STATS_SAMPLE_PAGES", "AUTOEXTEND_SIZE", "ENCRYPTION", "INSERT_METHOD", "SECONDARY_ENGINE"):
		name, value := strings.TrimPrefix(strings.ToUpper(p.take().text), "TABLE_"), p.optionValue()
		if slices.Contains([]string{"0", "'N'", "'n'", "NO", "NULL"}, value) {
			value = ""
		}
		set(name, value)
	case p.accept("SECONDARY_LOAD"):
		p.optionValue()
	default:
		return false
	}
	return true
}

func engineName(name string) string {
	switch name = strings.ToLower(name); name {
	case "heap":
		return "memory"
	case "merge":
		return "mrg_myisam"
	case "innobase":
		return "innodb"
	case "ndb":
		return "ndbcluster"
	}
	return name
}

func (o tableOptions) applyTo(table *model.Table) {
	if o.engine != "" {
		table.Engine = o.engine
	}
	for name, value := range o.values {
		table.Options = setOption(table.Options, name, "=", value)
		slices.Sort(table.Options)
	}
	if len(table.Options) == 0 {
		table.Options = nil
	}
}
