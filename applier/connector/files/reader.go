package files

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Reader is a csv://, jsonl:// or parquet:// source.
type Reader struct {
	*listing
	normalizers
	options   options
	taskBytes int64
}

// span is a part of a file: bytes of its text in UTF-8, or rows of a Parquet file.
type span struct {
	Start int64 `json:"start"`
	End   int64 `json:"end"`
	// Line is the number of the line at Start.
	Line int64 `json:"line,omitempty"`
}

// cursor is a span of one version of a file.
type cursor struct {
	span
	Version string `json:"version"`
}

func (c cursor) encode() endpoint.Cursor {
	text, _ := json.Marshal(c) // only numbers and text
	return endpoint.Cursor(text)
}

// record is a row of a file, or what stands in the place of one.
type record struct {
	cells []cell
	// text returns what the file has, for the reject file.
	text    func() string
	problem error
	number  int64 // of its line, or of its row in a Parquet file
	rest    span
}

// fileError is a record's problem that is a fault of the whole file, and so stops the job.
type fileError struct{ error }

func (e fileError) Unwrap() error { return e.error }

// source is an open file of one format.
type source interface {
	// table returns the file's definition, or else the nearest one.
	table(ctx context.Context) (*model.Table, error)
	// split returns spans of about so many bytes, and counts the rows.
	split(ctx context.Context, bytes int64) ([]span, int64, error)
	// read passes a span's records to take, which must not keep their cells.
	read(slots *slots, from span, take func(record) error) error
	// asText is nil for a format whose values have types.
	asText() *textFile
}

// OpenReader lists the files in a folder, but for the job's own. The URL may also name a single file.
func OpenReader(settings endpoint.ReaderSettings) (*Reader, error) {
	url := settings.URL
	options, err := parseOptions(url, false)
	if err != nil {
		return nil, err
	}
	listed, err := list(url.Path, url.Scheme, &options, settings.JobFiles...)
	if err != nil {
		return nil, err
	}
	return &Reader{listing: listed, options: options, taskBytes: taskBytes,
		normalizers: normalizers{expected: map[model.Name][]*model.Column{}, surveys: map[model.Name]*pendingSurvey{}}}, nil
}

// Tables implements endpoint.Reader.
func (r *Reader) Tables(ctx context.Context, selected func(model.Name) bool) (tables []*model.Table, err error) {
	if err := r.checkComplete(selected); err != nil {
		return nil, err
	}
	for _, name := range slices.SortedFunc(maps.Keys(r.paths), model.Name.Compare) {
		if !selected(name) {
			continue
		}
		if err := r.withFile(name, func(s source, _ *os.File) error {
			table, err := s.table(ctx)
			tables = append(tables, table)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return tables, nil
}

// Split implements endpoint.Reader.
func (r *Reader) Split(ctx context.Context, table *model.Table) (tasks []endpoint.Cursor, rows int64, err error) {
	err = r.withFile(table.Name, func(s source, file *os.File) error {
		version, err := versionOf(file)
		if err != nil {
			return err
		}
		var spans []span
		spans, rows, err = s.split(ctx, r.taskBytes)
		for _, span := range spans {
			tasks = append(tasks, cursor{span, version}.encode())
		}
		return err
	})
	return tasks, rows, err
}

// Read implements endpoint.Reader.
func (r *Reader) Read(ctx context.Context, table *model.Table, from endpoint.Cursor, emit func(endpoint.Page) error) error {
	var at cursor
	if err := json.Unmarshal([]byte(from), &at); err != nil || at.Start < 0 {
		return fmt.Errorf("the checkpoint of %s is not that of a file: start over with `binraft job reset`", table.Name)
	}
	var refusal error // emit's own, which is not about the file
	err := r.withFile(table.Name, func(s source, file *os.File) error {
		p := pager{table: table, file: file, version: at.Version, unit: "row", emit: func(page endpoint.Page) error {
			if refusal = ctx.Err(); refusal == nil {
				refusal = emit(page)
			}
			return refusal
		}}
		if err := p.checkVersion(); err != nil {
			return err
		}
		slots := newSlots(table)
		if text := s.asText(); text != nil {
			p.unit, slots.normalize = "line", r.normalizer(ctx, table, text, s).normalize
		}
		if err := s.read(slots, at.span, p.add); err != nil {
			return err
		}
		p.page.Last = true
		return p.flush()
	})
	return cmp.Or(refusal, err)
}

// Close has nothing to release: each call opens its own file.
func (*Reader) Close() {}

func (r *Reader) withFile(name model.Name, use func(source, *os.File) error) error {
	paths := r.paths[name]
	if len(paths) == 0 {
		return fmt.Errorf("the file of %s is gone: put it back, or leave the table out with `exclude`", name)
	} else if len(paths) > 1 {
		return fmt.Errorf("%s are both table %s: rename one", strings.Join(paths[:2], " and "), name)
	}
	// Opening a pipe would wait for ever.
	if info, err := os.Stat(paths[0]); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file: a table is one file, so name a folder of parts in the URL, and merge them with a rule's `to`", paths[0])
	}
	file, err := os.Open(paths[0])
	if err != nil {
		return err
	}
	defer file.Close()
	var s source
	if r.format == formatParquet {
		s, err = openParquet(file, name)
	} else {
		s, err = openText(file, name, r.format, &r.options)
	}
	if err == nil {
		err = use(s, file)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", paths[0], err)
	}
	return nil
}

func versionOf(file *os.File) (string, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d bytes at %d", info.Size(), info.ModTime().UnixNano()), nil
}

// pager gathers records into pages.
type pager struct {
	table         *model.Table
	file          *os.File
	version, unit string
	emit          func(endpoint.Page) error

	page    endpoint.Page
	numbers []int64
	bytes   int
}

func (p *pager) checkVersion() error {
	version, err := versionOf(p.file)
	if err == nil && version != p.version {
		return errors.New("the file has changed since its copy began: empty its table on the target, and start over with `binraft job reset`")
	}
	return err
}

func (p *pager) place(number int64) string {
	return fmt.Sprintf("%s %s %d", filepath.Base(p.file.Name()), p.unit, number)
}

func (p *pager) add(r record) error {
	const maxBadBytes = 64 << 10
	if _, aboutFile := errors.AsType[fileError](r.problem); aboutFile {
		return r.problem
	}
	var row model.Row
	if r.problem == nil {
		row, r.problem = parseRow(p.table, r.cells)
	}
	if r.problem != nil {
		text := r.text()
		text = strings.ToValidUTF8(strings.Clone(text[:min(len(text), maxBadBytes)]), "\uFFFD")
		p.page.Bad = append(p.page.Bad, endpoint.BadRow{Place: p.place(r.number), Text: text, Cause: r.problem})
		p.bytes += len(text)
	} else {
		p.page.Rows, p.numbers = append(p.page.Rows, row), append(p.numbers, r.number)
		p.bytes += row.Size()
	}
	if len(p.page.Rows)+len(p.page.Bad) < endpoint.PageRows && p.bytes < endpoint.PageBytes {
		return nil
	}
	p.page.Rest = cursor{r.rest, p.version}.encode()
	return p.flush()
}

func (p *pager) flush() error {
	if err := p.checkVersion(); err != nil {
		return err
	}
	page, numbers := p.page, p.numbers
	page.Places = func(row int) string { return p.place(numbers[row]) }
	p.page, p.numbers, p.bytes = endpoint.Page{}, nil, 0
	return p.emit(page)
}
