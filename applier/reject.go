package applier

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/durable"
)

// rejected is a line of the reject file.
type rejected struct {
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

func rejectedRow(table *model.Table, row model.Row) rejected {
	return rejected{Table: table.Name.String(), Key: table.Describe(row), Row: table.ShowRow(row)}
}

// rejectedInput takes input that made no row. Its columns cannot be told apart, so it keeps none of them if the rule hides one.
// The ordinal then stands in for the text, so that two such rows count as two.
func rejectedInput(route *rules.Route, bad endpoint.BadRow, ordinal string) (rejected, error) {
	line := rejected{Table: route.From.Name.String(), Place: bad.Place}
	if !route.Hides() {
		line.Text = bad.Text
		return line, bad.Cause
	}
	if bad.PlacedByKey && route.HidesKey() {
		line.Place = ordinal
	}
	return line, rules.WithoutValues(bad.Cause)
}

// rejects keeps bad rows, up to the job's limit.
type rejects struct {
	path     string
	limit    int
	progress *progress

	mutex sync.Mutex
	kept  map[string]bool
	// last is the row that was one too many.
	last *checkpoint.Stop
}

// stop returns nil unless a row has stopped the job.
func (r *rejects) stop() *checkpoint.Stop {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.last
}

// openRejects takes up the file of a job that resumes. A new job sets an old file aside.
func openRejects(job *jobfile.Job, fresh bool, progress *progress) (*rejects, error) {
	r := &rejects{path: job.RejectFile, limit: job.ErrorLimit, progress: progress, kept: map[string]bool{}}
	if r.path == "" {
		r.limit = 0
		return r, nil
	}
	var err error
	if fresh {
		err = durable.Rename(r.path, r.path+".old")
	} else {
		err = r.load()
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("reject file: %w", err)
	}
	progress.update(func(s *Status) { s.Rejected = int64(len(r.kept)) })
	return r, nil
}

func (r *rejects) load() error {
	file, err := os.OpenFile(r.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	for lines := json.NewDecoder(file); ; {
		var bad struct{ ID string }
		end := lines.InputOffset()
		switch err := lines.Decode(&bad); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			// A crash has cut the last line short. Its row comes again.
			return file.Truncate(min(end, 1) + end)
		case err != nil:
			return fmt.Errorf("%s is damaged (%w): move it away", r.path, err)
		}
		r.kept[bad.ID] = true
	}
}

// add keeps a bad row durably, or returns the error that stops the job.
func (r *rejects) add(bad rejected, cause error) error {
	identity, _ := json.Marshal(bad) // only text and maps of text
	bad.ID, bad.Cause = fmt.Sprintf("%.12x", sha256.Sum256(identity)), cause.Error()
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.kept[bad.ID] {
		return nil
	}
	if len(r.kept) >= r.limit {
		r.last = stopAtRow(bad.Table, cause)
		where := strings.Join(strings.Fields(bad.Table+" "+bad.Key), " ")
		if bad.Place != "" {
			where += ", " + bad.Place
		}
		return fmt.Errorf("bad row in %s: %w; mend it, or raise error_limit from %d to set such rows aside", where, cause, r.limit)
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(bad)
	file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND|os.O_SYNC, 0o600)
	if err == nil {
		_, err = file.Write(line.Bytes())
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("reject file: %w", err)
	}
	r.kept[bad.ID] = true
	r.progress.update(func(s *Status) { s.Rejected = int64(len(r.kept)) })
	return nil
}
