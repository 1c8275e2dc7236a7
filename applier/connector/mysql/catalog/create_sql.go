package catalog

import (
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
	"binraft/internal/mysql/sqllex"
)

// CreateSQL returns the CREATE TABLE of a table, for a UTF-8 session in UTC whose sql_mode is empty. The table
// and its parents get the names that rename gives, if it is not nil, and automatic constraint names follow the
// table's. It has no AUTO_INCREMENT counter, directory or tablespace, which belong to one server.
func CreateSQL(table *model.Table, rename func(model.Name) model.Name) string {
	if rename == nil {
		rename = func(name model.Name) model.Name { return name }
	}
	table = renamed(table, rename(table.Name))
	var lines []string
	for _, c := range table.Columns {
		lines = append(lines, sqllex.QuoteName(c.Name)+" "+definitionOf(c))
	}
	for _, k := range table.Keys {
		// An implicit key is left to its foreign key, so that MySQL drops it for a later key, as it does on the source.
		if !k.Implicit || !slices.ContainsFunc(table.ForeignKeys, func(f model.ForeignKey) bool { return createsKey(f, k) }) || hasOverlappingKey(table, k) {
			lines = append(lines, keySQL(k))
		}
	}
	for _, k := range table.ForeignKeys {
		k.Parent = rename(k.Parent)
		lines = append(lines, ForeignKeySQL(k))
	}
	for _, check := range table.Checks {
		lines = append(lines, checkSQL(check))
	}
	return "CREATE TABLE " + table.Name.Quoted() + " (\n  " + strings.Join(lines, ",\n  ") + "\n)" + prefixed(" ENGINE=", table.Engine) +
		prefixed(" DEFAULT CHARSET=", Charset(table.Collation)) + prefixed(" COLLATE=", model.CollationSQL(table.Collation)) +
		prefixed(" ", strings.Join(table.Options, " ")) + prefixed("\n", table.Partitions.SQL)
}

// createsKey tells whether the key is the very one that the foreign key would create.
func createsKey(f model.ForeignKey, k model.Key) bool {
	return f.Name == k.Name && k.Options == "" && slices.EqualFunc(f.Columns, k.Parts, func(name string, part model.KeyPart) bool { return name == part.Column })
}

// hasOverlappingKey tells whether another key or foreign key starts with the same column, and so could take an implicit key's place.
func hasOverlappingKey(table *model.Table, k model.Key) bool {
	first := k.Parts[0].Column
	return slices.ContainsFunc(table.Keys, func(other model.Key) bool { return other.Name != k.Name && other.Parts[0].Column == first }) ||
		slices.ContainsFunc(table.ForeignKeys, func(f model.ForeignKey) bool { return f.Name != k.Name && f.Columns[0] == first })
}

func keySQL(k model.Key) string {
	head := "KEY"
	switch {
	case k.Primary:
		head, k.Name = "PRIMARY KEY", ""
	case k.Unique:
		head = "UNIQUE KEY"
	case k.Kind != "":
		head = strings.ToUpper(k.Kind) + " KEY"
	}
	if k.Name != "" {
		head += " " + sqllex.QuoteName(k.Name)
	}
	parts := make([]string, len(k.Parts))
	for i, part := range k.Parts {
		if parts[i] = sqllex.QuoteName(part.Column); part.Expression.SQL != "" {
			parts[i] = "(" + part.Expression.SQL + ")"
		}
		if part.Prefix > 0 {
			parts[i] += fmt.Sprintf("(%d)", part.Prefix)
		}
		if part.Descending {
			parts[i] += " DESC"
		}
	}
	return head + " (" + strings.Join(parts, ", ") + ")" + prefixed(" ", k.Options)
}

// ForeignKeySQL returns a foreign key as CREATE TABLE lists it.
func ForeignKeySQL(k model.ForeignKey) string {
	return fmt.Sprintf("%sFOREIGN KEY (%s) REFERENCES %s (%s)", constraintSQL(k.Name), quoteAll(k.Columns), k.Parent.Quoted(), quoteAll(k.ParentColumns)) +
		prefixed(" ON DELETE ", k.OnDelete) + prefixed(" ON UPDATE ", k.OnUpdate)
}

func checkSQL(check model.Check) string {
	sql := constraintSQL(check.Name) + "CHECK (" + check.Expression.SQL + ")"
	if check.Unenforced {
		sql += " NOT ENFORCED"
	}
	return sql
}

func constraintSQL(name string) string {
	if name == "" {
		return ""
	}
	return "CONSTRAINT " + sqllex.QuoteName(name) + " "
}

func prefixed(prefix, text string) string {
	if text == "" {
		return ""
	}
	return prefix + text
}

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = sqllex.QuoteName(name)
	}
	return strings.Join(quoted, ", ")
}
