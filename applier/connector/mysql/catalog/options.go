package catalog

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// tableOptions is the table options of a statement.
type tableOptions struct {
	engine        string
	encoding      encoding
	autoIncrement uint64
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
	p.Accept("=")
	switch t := p.Peek(); {
	case t.Kind == sqllex.Symbol:
		p.Unexpected()
	case p.Accept("DEFAULT"):
	case t.Kind == sqllex.Word:
		return strings.ToUpper(p.Take().Text)
	case p.Take().Text != "":
		t.Text = strings.ToValidUTF8(t.Text, "?")
		return t.SQL()
	}
	return ""
}

// readOption reads an option, if one is next. It leaves out those that tell where
// one server keeps the table, and those that may hold a password.
func (o *tableOptions) readOption(p *parser, schema string) bool {
	set := func(name, value string) {
		if o.values == nil {
			o.values = map[string]string{}
		}
		o.values[name] = value
	}
	if p.Sees("DEFAULT") && p.Ahead(1).Is("CHARACTER", "CHAR", "CHARSET", "COLLATE") {
		p.Take()
	}
	switch {
	case o.encoding.readOption(p), p.Accept("START TRANSACTION"):
	case p.Accept("ENGINE"):
		p.Accept("=")
		if o.engine = engineName(p.nameOrString()); !isPlainWord(o.engine) {
			p.Fail("it names an unknown engine")
		}
	case p.Accept("AUTO_INCREMENT"):
		o.autoIncrement, _ = strconv.ParseUint(p.optionValue(), 10, 64)
	case p.Accept("DATA DIRECTORY", "INDEX DIRECTORY", "TABLESPACE", "STORAGE", "PASSWORD", "CONNECTION"):
		p.optionValue()
	case p.Sees("UNION"):
		start := p.Take().Start
		p.Accept("=")
		if set("UNION", ""); !p.Accept("( )") {
			var tables []model.Name
			var names []string
			p.List(func() {
				name := p.tableName(schema)
				tables, names = append(tables, name), append(names, name.Quoted())
			})
			set("UNION", "("+strings.Join(names, ",")+")")
			p.noteReference(start, "UNION=()", tables...)
		}
	case p.Sees("PACK_KEYS", "STATS_AUTO_RECALC", "STATS_PERSISTENT", "COMMENT", "COMPRESSION", "ROW_FORMAT", "ENGINE_ATTRIBUTE", "SECONDARY_ENGINE_ATTRIBUTE"):
		set(strings.ToUpper(p.Take().Text), p.optionValue())
	case p.Sees("AVG_ROW_LENGTH", "CHECKSUM", "TABLE_CHECKSUM", "DELAY_KEY_WRITE", "KEY_BLOCK_SIZE", "MAX_ROWS", "MIN_ROWS",
		"STATS_SAMPLE_PAGES", "AUTOEXTEND_SIZE", "ENCRYPTION", "INSERT_METHOD", "SECONDARY_ENGINE"):
		name, value := strings.TrimPrefix(strings.ToUpper(p.Take().Text), "TABLE_"), p.optionValue()
		if slices.Contains([]string{"0", "'N'", "'n'", "NO", "NULL"}, value) {
			value = ""
		}
		set(name, value)
	case p.Accept("SECONDARY_LOAD"):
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
	table.Engine = cmp.Or(o.engine, table.Engine)
	for name, value := range o.values {
		table.Options = setOption(table.Options, name, "=", value)
		slices.Sort(table.Options)
	}
	if len(table.Options) == 0 {
		table.Options = nil
	}
}
