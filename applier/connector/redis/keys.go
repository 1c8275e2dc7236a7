package redis

import (
	"fmt"
	"regexp"
	"strings"

	"binraft/applier/connector/message"
	"binraft/applier/model"
)

// keys is the key template, bound to one version of a table.
type keys struct {
	table *model.Table
	parts message.Template
	// columns has the position of each part's column, and -1 for text.
	columns []int
}

func bindKeys(template message.Template, table *model.Table) (*keys, error) {
	k := &keys{table: table, parts: template.For(table.Name)}
	for _, part := range k.parts {
		position := -1
		if part.Field {
			if position = table.Index(part.Text); position < 0 {
				return nil, fmt.Errorf("the target's key needs the column %s, which %s lacks: change the key, or exclude the table", part.Text, table.Name)
			}
		}
		k.columns = append(k.columns, position)
	}
	return k, nil
}

// of returns the key of a row, or "" for no row and for one with a NULL in the key.
func (k *keys) of(row model.Row) (string, error) {
	if row == nil {
		return "", nil
	}
	var key strings.Builder
	for n, i := range k.columns {
		switch {
		case i < 0:
			key.WriteString(k.parts[n].Text)
		case row[i].Kind == model.Null:
			return "", nil
		case row[i].Kind != model.Present:
			return "", fmt.Errorf("the log lacks the column %s of the cache key: set binlog_row_image = FULL on the source", k.parts[n].Text)
		default:
			text, err := k.table.Columns[i].Show(row[i])
			if err != nil {
				return "", err
			}
			key.WriteString(text)
		}
	}
	if strings.HasPrefix(key.String(), storePrefix) {
		return "", fmt.Errorf("its cache key starts with %s, which is kept for checkpoints", storePrefix)
	}
	return key.String(), nil
}

// patterns describe every key that a row of the table could have: roughly for SCAN, and then exactly.
func (k *keys) patterns() (glob string, exact *regexp.Regexp, err error) {
	if k.columns[0] >= 0 {
		return "", nil, fmt.Errorf("the rows of %s are gone, but their cache keys cannot be told from others, as the key starts with a column: "+
			"delete them yourself and add the GTID to the job's skip, or start the key with fixed text", k.table.Name)
	}
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	expression := "(?s)^"
	for n, i := range k.columns {
		switch {
		case i < 0:
			glob, expression = glob+escape.Replace(k.parts[n].Text), expression+regexp.QuoteMeta(k.parts[n].Text)
		case k.table.Columns[i].Class() == model.Integer:
			glob, expression = glob+"*", expression+`-?[0-9]+`
		default:
			glob, expression = glob+"*", expression+".*"
		}
	}
	exact, err = regexp.Compile(expression + "$")
	return glob, exact, err
}
