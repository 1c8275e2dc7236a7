package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/model"
	"binraft/internal/text"
)

const (
	sidecarSuffix = ".sql"
	// guardedMark is a line in the sidecar of a CSV whose formulas are guarded.
	guardedMark        = "-- binraft: guard=on"
	maxDefinitionBytes = 4 << 20
	// defaultCollation is in every MySQL, and never takes two values for one.
	defaultCollation = "utf8mb4_bin"
)

var errDefinitionText = fmt.Errorf("want UTF-8 text of at most %d MiB", maxDefinitionBytes>>20)

var plainWord = regexp.MustCompile(`^\w*$`)

// definition is what a file says of its table, beyond the names of its fields.
type definition struct {
	table   *model.Table // nil if it says nothing
	guarded bool
}

func definitionSQL(table *model.Table) string { return catalog.CreateSQL(table, nil) + ";\n" }

// readSidecar returns the definition beside a file, if there is one. A file that was compressed later keeps its own.
func readSidecar(data string, name model.Name) (definition, error) {
	path := data + sidecarSuffix
	file, err := os.Open(path)
	if inner, decompress := cutCompression(data); errors.Is(err, fs.ErrNotExist) && decompress != nil {
		return readSidecar(inner, name)
	} else if errors.Is(err, fs.ErrNotExist) {
		return definition{}, nil
	} else if err != nil {
		return definition{}, err
	}
	defer file.Close()
	// UTF-16 takes up to twice the bytes, so what this cuts short is too long in any encoding.
	raw, err := io.ReadAll(io.LimitReader(file, 2*maxDefinitionBytes+4))
	if err != nil {
		return definition{}, err
	}
	sql, err := text.Decode(raw)
	if err != nil {
		return definition{}, fmt.Errorf("its definition in %s: %w", path, errDefinitionText)
	}
	table, err := parseDefinition(string(sql), name)
	if err != nil {
		return definition{}, fmt.Errorf("its definition in %s: %w", path, err)
	}
	return definition{table: table, guarded: strings.HasPrefix(string(sql), guardedMark)}, nil
}

// parseDefinition reads one CREATE TABLE. All SQL in the result is the catalog's own restatement.
func parseDefinition(sql string, name model.Name) (*model.Table, error) {
	if len(sql) > maxDefinitionBytes || !utf8.ValidString(sql) {
		return nil, errDefinitionText
	}
	session := model.Session{Schema: name.Schema}
	every := func(string) bool { return true }
	_, ddl, err := catalog.New(nil).Follow(sql, session, every)
	if err != nil || ddl == nil || ddl.Kind != model.CreateTable || len(ddl.Tables) != 1 {
		return nil, errors.New("want one CREATE TABLE statement, with no other before it")
	}
	// Now that its schema is known, the statement is read again with a default collation.
	if _, ddl, err = catalog.New(nil).WithSchema(ddl.Tables[0].After.Name.Schema, defaultCollation).Follow(sql, session, every); err != nil {
		return nil, err
	}
	table := ddl.Tables[0].After.Named(name)
	switch {
	case table.Unknown != "":
		return nil, errors.New(table.Unknown)
	case len(table.Columns) == 0 || len(table.Columns) > maxColumns:
		return nil, fmt.Errorf("want 1 to %d columns", maxColumns)
	case !plainWord.MatchString(table.Collation):
		return nil, fmt.Errorf("%.40q is no collation", table.Collation)
	}
	for i := range table.Columns {
		if err := checkType(&table.Columns[i]); err != nil {
			return nil, fmt.Errorf("column %s: %w", table.Columns[i].Name, err)
		}
	}
	// Other engines lead to other tables or servers, or keep no rows.
	if !slices.Contains([]string{"innodb", "myisam", "memory", "archive", "csv"}, table.Engine) {
		table.Engine, table.Options = "innodb", nil
	}
	return table, nil
}

// checkType refuses what a server would have, since values are parsed by these sizes before any server has seen them.
func checkType(c *model.Column) error {
	if !plainWord.MatchString(c.Charset + c.Collation) {
		return fmt.Errorf("%.40q is no collation", c.Collation)
	}
	_, err := model.ParseType(c.SQLType())
	return err
}

// inferredColumn is a column for a field of a file that has no definition.
func inferredColumn(name, sqlType string) model.Column {
	c, _ := model.ParseType(sqlType) // the callers' types are valid
	c.Name, c.Nullable = strings.TrimSpace(name), true
	return c
}

func inferredTable(name model.Name, columns []model.Column) (*model.Table, error) {
	if len(columns) == 0 {
		return nil, errors.New("it names no column: remove it, or leave its table out with `exclude`")
	} else if len(columns) > maxColumns {
		return nil, fmt.Errorf("it has over %d columns", maxColumns)
	}
	seen := map[string]bool{}
	for i := range columns {
		c := &columns[i]
		if c.ID = i + 1; c.Name == "" || !utf8.ValidString(c.Name) {
			return nil, fmt.Errorf("the name of column %d is empty or not UTF-8", c.ID)
		} else if seen[fold(c.Name)] {
			return nil, fmt.Errorf("two columns are named %.64q: rename one", c.Name)
		}
		seen[fold(c.Name)] = true
	}
	return &model.Table{Name: name, Columns: columns, Collation: defaultCollation}, nil
}
