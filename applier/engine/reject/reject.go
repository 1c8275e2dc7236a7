// Package reject sets aside the rows that a rule or a target cannot take, in a file of JSON lines, up to the job's error_limit.
package reject

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/progress"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/durable"
)

// Line is a line of the reject file.
type Line struct {
	// ID is the same when a row is rejected again after a crash, or by another target.
	ID    string `json:"id"`
	Table string `json:"table"`
	// Place is a file and line, or a transaction.
	Place string `json:"place,omitempty"`
	Key   string `json:"key,omitempty"`
	Cause string `json:"cause"`
	// Row has the values, with bytes in hexadecimal after 0x. Text is input that made no row.
	Row  map[string]*string `json:"row,omitempty"`
	Text string             `json:"text,omitempty"`
}

// Row returns the line for a row of a table.
func Row(table *model.Table, row model.Row) Line {
	return Line{Table: table.Name.String(), Key: table.Describe(row), Row: table.ShowRow(row)}
}

// Input takes input that made no row. Its columns cannot be told apart, so it keeps none of them if the rule hides one.
// The ordinal then stands in for the text, so that two such rows count as two.
func Input(route *rules.Route, bad endpoint.BadRow, ordinal string) (Line, error) {
	line := Line{Table: route.From.Name.String(), Place: bad.Place}
	if !route.Hides() {
		line.Text = bad.Text
		return line, bad.Cause
	}
	if bad.PlacedByKey && route.HidesKey() {
		line.Place = ordinal
	}
	return line, rules.WithoutValues(bad.Cause)
}

// File keeps bad rows, up to the job's limit.
type File struct {
	path    string
	limit   int
	tracker *progress.Tracker

	mutex sync.Mutex
	kept  map[string]bool
	// keys has the Table and Key of those rows.
	keys map[[2]string]bool
	// last is the row that was one too many.
	last *checkpoint.Stop
}

// Stop returns nil unless a row has stopped the job.
func (f *File) Stop() *checkpoint.Stop {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.last
}

// Open takes up the file of a job that resumes. A new job sets an old file aside.
func Open(job *jobfile.Job, fresh bool, tracker *progress.Tracker) (*File, error) {
	f := &File{path: job.RejectFile, limit: job.ErrorLimit, tracker: tracker, kept: map[string]bool{}, keys: map[[2]string]bool{}}
	if f.path == "" {
		f.limit = 0
		return f, nil
	}
	var err error
	if fresh {
		err = durable.Rename(f.path, f.path+".old")
	} else {
		err = f.load()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reject file: %w", err)
	}
	tracker.Update(func(s *progress.Status) { s.Rejected = int64(len(f.kept)) })
	return f, nil
}

func (f *File) load() error {
	file, err := os.OpenFile(f.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); ; {
		var bad struct{ ID, Table, Key string }
		end := lines.InputOffset()
		switch err := lines.Decode(&bad); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			// A crash has cut the last line short. Its row comes again.
			return file.Truncate(min(end, 1) + end)
		case err != nil:
			return fmt.Errorf("%s is damaged (%w): move it away", f.path, err)
		}
		f.kept[bad.ID], f.keys[[2]string{bad.Table, bad.Key}] = true, true
	}
}

// Add keeps a bad row durably, or returns the error that stops the job.
func (f *File) Add(bad Line, cause error) error {
	identity, _ := json.Marshal(bad) // only text and maps of text
	bad.ID, bad.Cause = fmt.Sprintf("%.12x", sha256.Sum256(identity)), cause.Error()
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if f.kept[bad.ID] {
		return nil
	}
	if len(f.kept) >= f.limit {
		f.last = stopAtRow(bad.Table, cause)
		where := strings.Join(strings.Fields(bad.Table+" "+bad.Key), " ")
		if bad.Place != "" {
			where += ", " + bad.Place
		}
		return fmt.Errorf("bad row in %s: %w; mend it or its rule, put a change's transaction in `skip`, or in a job raise error_limit from %d to set such rows aside", where, cause, f.limit)
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(bad)
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|os.O_SYNC, 0o600)
	if err == nil {
		_, err = file.Write(line.Bytes())
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("reject file: %w", err)
	}
	f.kept[bad.ID], f.keys[[2]string{bad.Table, bad.Key}] = true, true
	f.tracker.Update(func(s *progress.Status) { s.Rejected = int64(len(f.kept)) })
	return nil
}

// Has tells whether the file has a row of a table with this Line.Key, in whatever state.
func (f *File) Has(table model.Name, key string) bool {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.keys[[2]string{table.String(), key}]
}

// AddChange is Add for a change from the log.
func (f *File) AddChange(transaction *model.Transaction, change *model.Change, cause error) error {
	bad := Row(change.Table, change.LastRow())
	bad.Place = fmt.Sprintf("row %d of transaction %s", change.Index+1, transaction.GTID)
	return f.Add(bad, cause)
}

// blamedPart matches how the errors of rules and of targets name a part of a rule.
var blamedPart = regexp.MustCompile("(?i)column (?:'([^']+)'|\"([^\"]+)\"|([\\pL\\d_$]+))|: (where|shard_by)\\b")

// stopAtRow names the parts of a rule that an error blames, so that a later run may edit those.
func stopAtRow(table string, cause error) *checkpoint.Stop {
	stop := &checkpoint.Stop{Table: table}
	for _, match := range blamedPart.FindAllStringSubmatch(cause.Error(), -1) {
		part := cmp.Or(match[4], rules.ColumnPart(strings.Join(match[1:4], "")))
		stop.Parts = append(stop.Parts, part)
	}
	return stop
}
