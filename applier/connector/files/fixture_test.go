package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func formats() []string { return []string{formatCSV, formatJSONL, formatParquet} }

// folder is both ends of a copy.
type folder struct {
	*testing.T
	dir, format string
	// rejected has the causes that Reject was given.
	rejected []string
	// selects, if set, picks the tables to read, and target has the columns that they go into.
	selects func(model.Name) bool
	target  *model.Table
}

func newFolder(t *testing.T, format string) *folder {
	return &folder{T: t, dir: t.TempDir(), format: format}
}

func (f *folder) url(query string) endpoint.URL {
	url, err := Connectors()[0].ParseURL(f.format+"://"+strings.ReplaceAll(f.dir, "%", "%25")+"?"+query, endpoint.Origin{})
	url.Scheme = f.format
	require.NoError(f, err)
	return url
}

func (f *folder) settings(query string) endpoint.ReaderSettings {
	return endpoint.ReaderSettings{URL: f.url(query), JobFiles: []string{filepath.Join(f.dir, "job.state"), filepath.Join(f.dir, "job.rejects.jsonl")}}
}

func (f *folder) put(name, text string) {
	require.NoError(f, os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o700))
	require.NoError(f, os.WriteFile(filepath.Join(f.dir, name), []byte(text), 0o600))
}

func (f *folder) get(name string) string {
	text, err := os.ReadFile(filepath.Join(f.dir, name))
	require.NoError(f, err)
	return string(text)
}

func (f *folder) writer(query string, epoch int64) *Writer {
	w, err := Open(f.Context(), endpoint.WriterSettings{Job: "job", Workers: 2, URL: f.url(query)})
	require.NoError(f, err)
	_, err = w.Fence(f.Context(), epoch)
	require.NoError(f, err)
	return w
}

func (f *folder) copy(w *Writer, table *model.Table, task, page int, rows ...model.Row) error {
	return w.Copy(f.Context(), endpoint.Chunk{Table: table, Rows: rows, Task: task, Page: page, Reject: func(_ int, cause error) error {
		f.rejected = append(f.rejected, cause.Error())
		return nil
	}})
}

func (f *folder) write(query string, table *model.Table, rows ...model.Row) {
	w := f.writer(query, 1)
	_, err := w.Prepare(f.Context(), table)
	require.NoError(f, err)
	require.NoError(f, f.copy(w, table, 1, 0, rows...))
	require.NoError(f, w.Finish(f.Context(), []*model.Table{table}))
}

// content is all that a reader gives of a folder's first table.
type content struct {
	table  *model.Table
	rows   []model.Row
	places []string
	bad    []string
	tasks  int
}

func (f *folder) tryRead(query string, taskBytes int64) (c content, err error) {
	r, err := OpenReader(f.settings(query))
	if err != nil {
		return c, err
	}
	r.taskBytes = taskBytes
	tables, err := r.Tables(f.Context(), func(name model.Name) bool { return f.selects == nil || f.selects(name) })
	if err != nil {
		return c, err
	}
	if c.table = tables[0]; f.target != nil {
		var columns []*model.Column
		for _, column := range c.table.Columns {
			columns = append(columns, &f.target.Columns[f.target.Index(column.Name)])
		}
		r.Expect(c.table.Name, columns)
	}
	tasks, _, err := r.Split(f.Context(), c.table)
	for c.tasks = 0; err == nil && c.tasks < len(tasks); c.tasks++ {
		err = r.Read(f.Context(), c.table, tasks[c.tasks], func(page endpoint.Page) error {
			for i, row := range page.Rows {
				c.rows, c.places = append(c.rows, row), append(c.places, page.Places(i))
			}
			for _, bad := range page.Bad {
				c.bad = append(c.bad, bad.Place+": "+bad.Cause.Error())
			}
			return nil
		})
	}
	return c, err
}

func (f *folder) read(query string) content {
	c, err := f.tryRead(query, taskBytes)
	require.NoError(f, err)
	return c
}

// String has the column names and the rows, with / between lines and | between values.
func (c content) String() string {
	var names []string
	for _, column := range c.table.Columns {
		names = append(names, column.Name)
	}
	lines := []string{strings.Join(names, "|")}
	for _, row := range c.rows {
		texts := make([]string, len(row))
		for i, value := range row {
			if texts[i] = value.Text; value.Kind == model.Null {
				texts[i] = null
			}
		}
		lines = append(lines, strings.Join(texts, "|"))
	}
	return strings.Join(lines, " / ")
}

func (c content) types() string {
	var types []string
	for _, column := range c.table.Columns {
		types = append(types, column.SQLType())
	}
	return strings.Join(types, ", ")
}

func define(t *testing.T, columns string) *model.Table {
	table, err := parseDefinition("CREATE TABLE t ("+columns+")", model.Name{Schema: "s", Table: "t"})
	require.NoError(t, err)
	return table
}

const null = "∅"

func rowOf(texts ...string) model.Row {
	row := make(model.Row, len(texts))
	for i, text := range texts {
		if row[i] = model.Of(text); text == null {
			row[i] = model.Value{Kind: model.Null}
		}
	}
	return row
}
