package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"binraft/applier/model"
)

// parquetFile is a Parquet file whose footer has been read.
type parquetFile struct {
	file   *parquet.File
	name   model.Name
	fields []*parquetNode
	leaves int
	// described counts the nodes that describe has seen. The footer lists them in that order, after the root.
	described int
	// widened is the result of openWidened, once a chunk has needed it.
	widened *parquet.File
}

// parquetNode is a column, or a part of a nested one.
type parquetNode struct {
	*parquet.Column
	// nearest is the MySQL column for a leaf.
	nearest  model.Column
	decode   parquetDecoder
	children []*parquetNode
	// Its leaves are those from first up to end.
	first, end int
	// wraps marks a level that a LIST or a MAP has only for the format's sake.
	wraps bool
}

// recoverAsError turns a panic of the library, which trusts much of what a file says, into an error.
func recoverAsError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("it is damaged: %v", cause)
	}
}

func openParquet(file *os.File, name model.Name) (_ source, err error) {
	defer recoverAsError(&err)
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	f := &parquetFile{name: name}
	if f.file, err = parquet.OpenFile(file, info.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true)); err != nil {
		return nil, fmt.Errorf("it is not a whole Parquet file: %w", err)
	}
	if err := checkCodecs(f.file.Metadata()); err != nil {
		return nil, err
	}
	for _, column := range f.file.Root().Columns() {
		node, err := f.describe(column, 1)
		if err != nil {
			return nil, fmt.Errorf("column %.64q: %w", column.Name(), err)
		}
		f.fields = append(f.fields, node)
	}
	return f, nil
}

func (f *parquetFile) describe(column *parquet.Column, depth int) (*parquetNode, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("it nests over %d levels deep, which is the limit", maxDepth)
	}
	if _, variant := logicalType(column.Type()).(*format.VariantType); variant {
		return nil, errors.New("its type VARIANT is not supported: write it as JSON")
	}
	node := &parquetNode{Column: column, first: f.leaves}
	f.described++
	if column.Leaf() {
		sqlType, decoder, err := nearestType(column.Type(), &f.file.Metadata().Schema[f.described])
		if err != nil {
			return nil, err
		}
		kind := column.Type().Kind()
		node.nearest, node.decode = inferredColumn(column.Name(), sqlType), func(v parquet.Value) string {
			if kind == parquet.Int32 && v.Kind() == parquet.Int64 {
				v = parquet.Int32Value(int32(v.Int64())) // see chunksOf
			}
			// The library would take a number for the length of bytes. The panic ends in recoverAsError.
			if v.Kind() != kind {
				panic("a value is not of its column's type")
			}
			return decoder(v)
		}
		f.leaves++
	}
	for _, child := range column.Columns() {
		described, err := f.describe(child, depth+1)
		if err != nil {
			return nil, err
		}
		node.children = append(node.children, described)
	}
	if node.end = f.leaves; node.end == node.first {
		return nil, errors.New("it is a group without fields")
	}
	if len(node.children) == 1 && node.children[0].Repeated() {
		switch entry := node.children[0]; logicalType(column.Type()).(type) {
		case *format.ListType:
			node.wraps, entry.wraps = true, len(entry.children) == 1 && entry.Name() != "array" && !strings.HasSuffix(entry.Name(), "_tuple")
		case *format.MapType:
			node.wraps = true
		}
	}
	return node, nil
}

func (n *parquetNode) nested() bool { return n.decode == nil || n.Repeated() }

func (*parquetFile) asText() *textFile { return nil }

func (f *parquetFile) names() (names []string) {
	for _, field := range f.fields {
		names = append(names, field.Name())
	}
	return names
}

func (f *parquetFile) table(context.Context) (*model.Table, error) {
	// Tools that change a file's columns pass its metadata on, so a definition counts only while it fits.
	if sql, defined := f.file.Lookup(definitionKey); defined {
		table, err := parseDefinition(sql, f.name)
		if err != nil {
			return nil, fmt.Errorf("its definition under %s: %w", definitionKey, err)
		} else if _, err := newSlots(table).match(f.names()); err == nil {
			return table, nil
		}
	}
	columns := make([]model.Column, len(f.fields))
	for i, field := range f.fields {
		if columns[i] = field.nearest; field.nested() {
			columns[i] = inferredColumn(field.Name(), "json")
		}
	}
	return inferredTable(f.name, columns)
}

func (f *parquetFile) split(_ context.Context, bytes int64) (spans []span, rows int64, err error) {
	spans = []span{{}}
	var held int64
	for _, group := range f.file.Metadata().RowGroups {
		if group.NumRows < 0 {
			return nil, 0, errors.New("it is damaged: a row group has fewer than no rows")
		} else if held >= bytes {
			spans, held = append(spans, span{Start: rows}), 0
		}
		held, rows = held+group.TotalByteSize, rows+group.NumRows
		spans[len(spans)-1].End = rows
	}
	return spans, rows, nil
}

func (f *parquetFile) read(slots *slots, from span, take func(record) error) error {
	places, err := slots.match(f.names())
	if err != nil {
		return err
	}
	cells, values := slots.newCells(), make(leafValues, f.leaves)
	var start int64
	for i, group := range f.file.RowGroups() {
		rows := &groupRows{from: f, index: i, skip: max(0, from.Start-start)}
		for at := start + rows.skip; at < min(from.End, start+group.NumRows()) && err == nil; at++ {
			r := record{cells: cells, number: at + 1, rest: span{Start: at + 1, End: from.End}, text: func() string { return describeCells(cells, places) }}
			if err = rows.next(values); err == nil {
				r.problem = f.fill(values, places, cells)
				err = take(r)
			} else {
				err = fmt.Errorf("row %d: %w", at+1, err)
			}
		}
		if err = cmp.Or(err, rows.close()); err != nil {
			return err
		}
		start += group.NumRows()
	}
	return nil
}

func (f *parquetFile) fill(values leafValues, places []int, cells []cell) (err error) {
	defer recoverAsError(&err)
	clear(cells)
	if values.size() > maxRowBytes {
		return errRowTooLarge
	}
	for i, field := range f.fields {
		if field.nested() {
			document := string(values.appendField(nil, field))
			cells[places[i]] = cell{document, document != "null"}
		} else if value := values[field.first][0]; !value.IsNull() {
			cells[places[i]] = cell{field.decode(value), true}
		}
	}
	return nil
}

func describeCells(cells []cell, places []int) string {
	texts := make([]string, len(places))
	for i, slot := range places {
		if texts[i] = "NULL"; slot >= 0 && cells[slot].present {
			texts[i] = fmt.Sprintf("%.1000q", cells[slot].text)
		}
	}
	return strings.Join(texts, ", ")
}

// groupRows reads a row group a row at a time, as any row may be huge.
type groupRows struct {
	from  *parquetFile
	index int
	skip  int64
	rows  parquet.RowReadSeekCloser
	row   [1]parquet.Row
}

func (g *groupRows) next(values leafValues) (err error) {
	defer recoverAsError(&err)
	if g.rows == nil {
		if err := checkLZ4(g.from.file, &g.from.file.Metadata().RowGroups[g.index]); err != nil {
			return fmt.Errorf("it is damaged: %w", err)
		}
		chunks, err := g.from.chunksOf(g.index)
		if err != nil {
			return err
		}
		g.rows = parquet.NewColumnChunkRowReader(chunks)
	}
	// Rows are skipped by reading them: a seek needs the page index, which many files lack.
	for ; g.skip >= 0; g.skip-- {
		if count, err := g.rows.ReadRows(g.row[:]); count == 0 {
			return fmt.Errorf("it is damaged: %w", cmp.Or(err, io.ErrNoProgress))
		}
	}
	g.skip = 0
	clear(values)
	g.row[0].Range(func(leaf int, own []parquet.Value) bool {
		values[leaf] = own
		return true
	})
	return nil
}

func (g *groupRows) close() (err error) {
	defer recoverAsError(&err)
	if g.rows == nil {
		return nil
	}
	return g.rows.Close()
}
