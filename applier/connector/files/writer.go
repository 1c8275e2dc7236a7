package files

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/durable"
	"binraft/internal/mysql/gtid"
)

var errCopyOnly = errors.New("a folder of files takes a full copy and no changes: use mode full, or a file:// target")

// Writer is a csv://, jsonl:// or parquet:// target. It stages chunks, and Finish makes the files.
type Writer struct {
	dir, format string
	options     options
	workers     int
	stage       stage
	resumes     bool

	mutex sync.Mutex
	// latest has, by its folder, each task's last page that this writer has staged.
	latest map[string]int
}

// Open returns the writer of a folder, which Fence creates if need be.
func Open(_ context.Context, settings endpoint.WriterSettings) (*Writer, error) {
	// Each table that is being assembled holds a row group in memory.
	const maxWorkers = 2
	url := settings.URL
	options, err := parseOptions(url, true)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(url.Path); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: name the folder that is to hold a file for each table", url.Path)
	}
	resumes := settings.CopyState == endpoint.ResumedCopy || settings.CopyState == endpoint.ResumedBulkLoad
	return &Writer{dir: url.Path, format: url.Scheme, options: options, resumes: resumes, workers: min(max(settings.Workers, 1), maxWorkers),
		stage: stage{dir: filepath.Join(url.Path, ".binraft-"+url.Scheme+"-"+escapeName(settings.Job))}, latest: map[string]int{}}, nil
}

// Fence implements endpoint.Fencer. A folder has no transactions to report.
func (w *Writer) Fence(_ context.Context, epoch int64) ([]gtid.Set, error) {
	if staged, err := exists(w.stage.dir); err != nil {
		return nil, err
	} else if w.resumes && !staged {
		return nil, fmt.Errorf("the rows that the job has copied so far are gone from %s: start over with `binraft job reset`", w.stage.dir)
	}
	return nil, w.stage.claim(epoch)
}

// Forget implements endpoint.Fencer. It drops what the job has staged, and leaves the files that it has finished.
func (w *Writer) Forget(context.Context) error {
	if found, err := exists(w.stage.dir); !found {
		return err
	}
	return errors.Join(os.RemoveAll(w.stage.dir), durable.SyncDir(w.dir))
}

// Prepare implements endpoint.Writer. Any file of the table's name counts as rows, since Finish replaces it.
func (w *Writer) Prepare(_ context.Context, table *model.Table) (found endpoint.Found, err error) {
	const maxNameBytes = 255
	file := fileName(table.Name, w.format)
	if len(file+sidecarSuffix) > maxNameBytes {
		return found, fmt.Errorf("the name of %s is too long for a file: shorten it with a rule's `to`", table.Name)
	}
	if _, err := parseDefinition(definitionSQL(table), table.Name); err != nil {
		return found, fmt.Errorf("the definition of %s could not be read back from a file: %w", table.Name, err)
	}
	found.HasRows, err = exists(filepath.Join(w.dir, file))
	return found, err
}

// Copy implements endpoint.Writer.
func (w *Writer) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	if err := errors.Join(ctx.Err(), w.stage.checkClaim()); err != nil {
		return err
	}
	file := fileName(chunk.Table.Name, w.format)
	if done, err := exists(w.stage.path("done", file)); err != nil {
		return err
	} else if done {
		return fmt.Errorf("%s is finished, and the job's checkpoint is older than that: start over with `binraft job reset`", file)
	}
	part, err := w.encodePart(chunk)
	if err != nil {
		return err
	}
	task := w.stage.path("parts", file, strconv.Itoa(chunk.Task))
	if err := w.prepareTask(task, chunk.Page); err != nil {
		return err
	}
	return w.stage.put(filepath.Join(task, strconv.Itoa(chunk.Page)), writeBytes(part))
}

func (w *Writer) encodePart(chunk endpoint.Chunk) ([]byte, error) {
	table := chunk.Table
	part, cells := newPart(table), newSlots(table).newCells()
	for i, row := range chunk.Rows {
		err := showRow(table, row, cells)
		if err == nil && w.tooLarge(table, row, cells) {
			err = errRowTooLarge
		}
		if err != nil {
			if err := chunk.Reject(i, err); err != nil {
				return nil, err
			}
			continue
		}
		marks := partMarks(part, table)
		for j := range row {
			if cells[len(row)+j].present {
				marks[j] |= needsTypes
			} else if w.format == formatParquet && cells[j].present && !parquetHolds(&table.Columns[j], cells[j].text) {
				marks[j] |= needsText
			}
		}
		part = appendCells(part, cells)
	}
	return sealPart(part), nil
}

// tooLarge recognizes a row that the reader would refuse.
func (w *Writer) tooLarge(table *model.Table, row model.Row, cells []cell) bool {
	const maxGrowth = 16 // from a byte in memory to its text in a file
	size := row.Size()
	if size < maxRowBytes/maxGrowth || w.format == formatParquet {
		return size > maxRowBytes
	}
	fields := fieldsOf(table, func(i int) bool { return cells[len(row)+i].present })
	return size > maxRowBytes || len(w.lineFormat(fields).appendRow(nil, cells)) > maxRowBytes
}

// prepareTask prepares a task's folder for a page, and removes later pages that an earlier attempt has left.
func (w *Writer) prepareTask(task string, page int) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	latest, known := w.latest[task]
	if w.latest[task] = page; known && latest < page {
		return nil
	}
	later, err := numbered(task, page+1)
	for _, path := range later {
		err = errors.Join(err, os.Remove(path))
	}
	return errors.Join(err, durable.MkdirAll(task, dirMode))
}

// Empty implements endpoint.Writer.
func (w *Writer) Empty(_ context.Context, table *model.Table) error {
	if err := w.stage.checkClaim(); err != nil {
		return err
	}
	clear(w.latest)
	for _, kind := range []string{"parts", "done"} {
		dir := w.stage.path(kind)
		if err := errors.Join(durable.MkdirAll(dir, dirMode), os.RemoveAll(filepath.Join(dir, fileName(table.Name, w.format))), durable.SyncDir(dir)); err != nil {
			return err
		}
	}
	return nil
}

// Finish implements endpoint.Writer. Each file appears whole or not at all.
func (w *Writer) Finish(ctx context.Context, tables []*model.Table) error {
	if err := errors.Join(w.stage.checkClaim(), w.checkCase(tables)); err != nil {
		return err
	}
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(w.workers)
	for _, table := range tables {
		workers.Go(func() error {
			file := fileName(table.Name, w.format)
			if err := w.finishTable(ctx, table, file); err != nil {
				return fmt.Errorf("writing %s: %w", filepath.Join(w.dir, file), err)
			}
			return nil
		})
	}
	return workers.Wait()
}

// checkCase refuses two tables that would share a file, where the file system ignores case.
func (w *Writer) checkCase(tables []*model.Table) error {
	ignoresCase, err := exists(w.stage.path("EPOCH"))
	seen := map[string]model.Name{}
	for _, table := range tables {
		file := strings.ToLower(fileName(table.Name, w.format))
		if other, taken := seen[file]; taken && ignoresCase {
			return fmt.Errorf("%s and %s would be one file in %s, which ignores case: rename one with a rule's `to`, then `binraft job reset`", other, table.Name, w.dir)
		}
		seen[file] = table.Name
	}
	return err
}

func (w *Writer) finishTable(ctx context.Context, table *model.Table, file string) error {
	mark := w.stage.path("done", file)
	done, err := exists(mark)
	if err == nil && !done {
		if err = w.assemble(ctx, table, file); err == nil {
			err = w.stage.put(mark, writeBytes(nil))
		}
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(w.stage.path("parts", file))
}

// Apply refuses: a folder takes no changes.
func (*Writer) Apply(context.Context, endpoint.Batch) (endpoint.Outcome, error) {
	return endpoint.Outcome{}, errCopyOnly
}

// Alter refuses, as Apply does.
func (*Writer) Alter(context.Context, *model.Transaction) error { return errCopyOnly }

// Close has nothing to release.
func (*Writer) Close() {}
