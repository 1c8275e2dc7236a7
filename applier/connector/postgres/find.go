package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

const (
	// unfolded stands in an index for every text that does not fold. No text that folds has this character.
	unfolded = "\x01"
	// foldedLetters is how much of a text an index has, so that every entry fits a page.
	foldedLetters = 100
	// searchIndex begins the comment on an index that was made for searches. Its expressions follow.
	searchIndex = "binraft finds the rows of cascades by "
)

// Definition implements endpoint.Finder.
func (w *Writer) Definition(ctx context.Context, table model.Name) (*model.Table, error) {
	described, err := w.conn.describe(ctx, table)
	if err != nil || described == nil {
		return nil, err
	}
	definition := described.definition()
	definition.ForeignKeys = described.ForeignKeys
	return definition, nil
}

// Find implements endpoint.Finder.
func (w *Writer) Find(ctx context.Context, search endpoint.Search, visit func(model.Row) error) (err error) {
	l := w.layouts.known[search.Table] // Apply keeps it up to date
	if l == nil {
		if l, err = w.layouts.get(ctx, w.conn, search.Table); err != nil {
			return err
		}
	}
	terms := searchTerms(l.Layout, search.Columns)
	if err := w.indexSearch(ctx, l, terms); err != nil {
		return fmt.Errorf("index %s for its cascades: %w", search.Table.Name, err)
	}
	where, args := terms.condition(search.Keys)
	if where == "" {
		return nil
	}
	var positions []int
	var selected []string
	for i := range l.Codecs {
		if c := &l.Codecs[i]; search.Columns != nil && c.exact && (c.class != model.JSON || strings.HasPrefix(c.field.Comment, recordPrefix)) || slices.Contains(search.Needed, i) {
			positions, selected = append(positions, i), append(selected, c.Select)
		}
	}
	err = w.conn.Each(ctx, "SELECT "+strings.Join(selected, ", ")+" FROM "+l.From+" WHERE "+where, args, func(values [][]byte) (err error) {
		row := make(model.Row, len(l.Codecs))
		for n, i := range positions {
			if values[n] == nil {
				row[i].Kind = model.Null
			} else if row[i], err = l.Codecs[i].Decode(string(values[n])); err != nil && slices.Contains(search.Needed, i) {
				return err
			}
		}
		return visit(row)
	})
	if err != nil {
		return fmt.Errorf("look up rows of %s: %w", search.Table.Name, err)
	}
	return nil
}

// term is what a search compares of one column.
type term struct {
	// place is that of the column's value in a key.
	place    int
	codec    *Codec
	equality model.Equality
	// sql is the column itself, unless folds is set.
	sql   string
	folds bool
}

type terms []term

// searchTerms leaves out a column in which any two texts may be equal.
func searchTerms(l *Layout, columns []int) (all terms) {
	for place, i := range columns {
		c := &l.Codecs[i]
		t := term{place: place, codec: c, equality: c.column.Equality(), sql: c.Name}
		isText := c.field.Base == "varchar" || c.field.Base == "text" || c.field.Base == "bpchar"
		switch cut := fmt.Sprintf("rtrim(left(%s::text, %d))", c.Name, foldedLetters); {
		case !isText, t.equality.Exact && !t.equality.Pads:
		case t.equality.Exact:
			t.sql, t.folds = cut, true
		case t.equality.Plain:
			t.sql, t.folds = fmt.Sprintf(`(CASE WHEN %s::text ~ E'^[ -~\\u%04x-\\u%04x]*$' THEN lower(%s COLLATE "C") ELSE chr(%d) END)`,
				c.Name, model.FirstPlainHan, model.LastPlainHan, cut, unfolded[0]), true
		default:
			continue
		}
		all = append(all, t)
	}
	return all
}

// values returns what the term may be in a row that has a value. It has none if the column cannot hold that.
func (t *term) values(v model.Value) (values []string) {
	if t.folds && t.equality.Plain {
		values = []string{unfolded}
		if _, folds := t.equality.Fold(v.Text); !folds {
			return values
		}
	}
	if !t.folds {
		if text, err := t.codec.Encode(v); err == nil {
			return []string{text}
		}
		return nil
	}
	text, err := t.codec.show(v)
	if err != nil {
		return values
	}
	letters := []rune(text)
	if text = strings.TrimRight(string(letters[:min(len(letters), foldedLetters)]), " "); t.equality.Plain {
		text = strings.ToLower(text)
	}
	return append(values, text)
}

// condition returns the WHERE of a search and its parameters, or "" if no row can have one of the keys.
func (all terms) condition(keys []model.Row) (sql string, args []string) {
	if len(all) == 0 {
		return "true", nil
	}
	arrays, escape := make([][]string, len(all)), strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for _, key := range keys {
		tuples := [][]string{nil}
		for _, t := range all {
			var longer [][]string
			for _, value := range t.values(key[t.place]) {
				for _, tuple := range tuples {
					longer = append(longer, append(slices.Clip(tuple), `"`+escape.Replace(value)+`"`))
				}
			}
			tuples = longer
		}
		for _, tuple := range tuples {
			for n, value := range tuple {
				arrays[n] = append(arrays[n], value)
			}
		}
	}
	if len(arrays[0]) == 0 {
		return "", nil
	}
	var values, params, names []string
	for n, t := range all {
		cast := t.codec.Cast
		if t.folds {
			cast = "text"
		}
		args, params = append(args, "{"+strings.Join(arrays[n], ",")+"}"), append(params, fmt.Sprintf("$%d::text[]", n+1))
		values, names = append(values, fmt.Sprintf("r.c%d::%s", n, cast)), append(names, fmt.Sprint("c", n))
	}
	return fmt.Sprintf("(%s) IN (SELECT %s FROM unnest(%s) r(%s))", all.list(), strings.Join(values, ", "), strings.Join(params, ", "), strings.Join(names, ", ")), args
}

func (all terms) list() string {
	expressions := make([]string, len(all))
	for n, t := range all {
		expressions[n] = t.sql
	}
	return strings.Join(expressions, ", ")
}

// indexSearch gives a table of binraft's the index that a search needs, if it lacks one. Of another table it says what to create.
func (w *Writer) indexSearch(ctx context.Context, l *checkedLayout, all terms) error {
	all = slices.DeleteFunc(slices.Clone(all), func(t term) bool { return !t.folds && maxBytes(t.codec.column) > maxKeyBytes/len(all) })
	list := all.list()
	if len(all) == 0 || slices.Contains(l.searched, list) {
		return nil
	}
	l.searched = append(l.searched, list)
	name := QuoteName(l.Table.Name)
	described, err := w.conn.mustDescribe(ctx, l.Table.Name)
	if err != nil || slices.ContainsFunc(described.Indexes, all.servedBy) {
		return err
	}
	const indexesSQL = "SELECT indexrelid::regclass FROM pg_index WHERE indrelid = $1::regclass"
	if made, err := w.conn.finds(ctx, indexesSQL+" AND obj_description(indexrelid, 'pg_class') = $2", name, searchIndex+list); err != nil || made {
		return err
	}
	create := fmt.Sprintf("CREATE INDEX ON %s (%s)", name, list)
	if described.Comment != ownTable || !described.Owned {
		w.log.Warnf("each cascade scans %s, unless it has this index: %s", l.Table.Name, create)
		return nil
	}
	w.log.Infof("indexing %s for its cascades", l.Table.Name)
	build := func() error {
		// PostgreSQL chooses a name that is free in the schema, and does not tell it.
		older, err := w.conn.queryText(ctx, "SELECT ARRAY("+indexesSQL+")", name)
		if err == nil {
			err = w.conn.Exec(ctx, create)
		}
		if err != nil {
			return err
		}
		index, err := w.conn.queryText(ctx, indexesSQL+" AND indexrelid <> ALL ($2::regclass[])", name, older)
		if err != nil {
			return err
		}
		return w.conn.Exec(ctx, "COMMENT ON INDEX "+index+" IS "+Literal(searchIndex+list), "ANALYZE "+name)
	}
	if w.unfinished {
		return build()
	}
	return w.conn.transact(ctx, build)
}

// servedBy tells an index that begins with the terms' columns.
func (all terms) servedBy(x index) bool {
	return len(x.Columns) >= len(all) && !slices.ContainsFunc(all, func(t term) bool {
		return t.folds || !slices.Contains(x.Columns[:len(all)], t.codec.field.Name)
	})
}
