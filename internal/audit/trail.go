// Package audit keeps a member's audit trail: who changed what, each login, dump and download, and each refused
// credential. It is a file of the member's own, so that it needs no quorum and a flood of refusals costs no Raft entry.
package audit

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"gopkg.in/natefinch/lumberjack.v2"

	"binraft/api/types"
	"binraft/internal/clock"
)

const (
	folder, fileName = "audit", "audit.jsonl"
	// The trail keeps so many files of so many mebibytes, beside the open one.
	keptFiles, fileMebibytes = 15, 16
	// maxText bounds each text of a record, as clients choose some.
	maxText = 1000
)

// Trail is safe for concurrent use.
type Trail struct {
	member, dir string
	logger      logrus.FieldLogger
	file        *lumberjack.Logger
	refusals    refusals
	// writing keeps the records in the order of their times, on which Read relies.
	writing sync.Mutex
}

// Open returns the trail in a member's data directory. It touches that only with the first record.
func Open(dataDir, member string, logger logrus.FieldLogger) *Trail {
	dir := filepath.Join(dataDir, folder)
	return &Trail{member: member, dir: dir, logger: logger,
		file: &lumberjack.Logger{Filename: filepath.Join(dir, fileName), MaxSize: fileMebibytes, MaxBackups: keptFiles}}
}

// Run writes the summaries of refusals until ctx ends, and then closes the trail.
func (t *Trail) Run(ctx context.Context) {
	for stopping := false; !stopping; {
		stopping = clock.Beat(ctx, summaryInterval) != nil
		for _, summary := range t.refusals.summarize(time.Now()) {
			t.logger.WithField("client", summary.From).Warnf("refused %d more credentials; the last: %s", summary.Count, summary.What)
			t.Record(summary)
		}
	}
	_ = t.file.Close() // it has no buffer
}

// Record adds a record. One that the disk does not take goes to the member's log, as a full disk must not stop the call that frees it.
func (t *Trail) Record(record types.AuditRecord) {
	record = clipped(record)
	t.writing.Lock()
	defer t.writing.Unlock()
	record.Time, record.Member = time.Now().UTC(), t.member
	line, _ := json.Marshal(record) // texts and numbers cannot fail
	_ = os.MkdirAll(t.dir, 0o700)   // lumberjack would let everyone in. It reports what fails here.
	if _, err := t.file.Write(append(line, '\n')); err != nil {
		t.logger.WithError(err).WithField("record", string(line)).Error("cannot write the audit trail")
	}
}

func clipped(record types.AuditRecord) types.AuditRecord {
	for _, text := range []*string{&record.Channel, &record.Who, &record.From, &record.Via, &record.What} {
		*text = fmt.Sprintf("%.*s", maxText, *text)
	}
	return record
}

// Refuse records a refused credential, or counts it for a summary if its address has had many. It returns how long
// the reply is to wait, and whether the record was written.
func (t *Trail) Refuse(record types.AuditRecord) (delay time.Duration, recorded bool) {
	record.Kind = types.AuditRefusal
	if delay = t.refusals.add(clipped(record), time.Now()); delay == 0 {
		t.Record(record)
	}
	return delay, delay == 0
}

// Delay is how long even a right password is to wait, after many wrong ones for that account from that address.
// Otherwise a quick answer would tell the right one.
func (t *Trail) Delay(from, who string) time.Duration { return t.refusals.delay(from, who) }

// Read returns the newest records that match, the newest first.
func (t *Trail) Read(ctx context.Context, query types.AuditQuery) ([]types.AuditRecord, error) {
	entries, err := os.ReadDir(t.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found []types.AuditRecord
	// A closed file's name has its time, and sorts before that of the open one.
	for _, entry := range slices.Backward(entries) {
		// An operator may keep a packed copy, or a folder, beside the files.
		if entry.IsDir() || filepath.Ext(entry.Name()) != filepath.Ext(fileName) {
			continue
		}
		text, err := os.ReadFile(filepath.Join(t.dir, entry.Name()))
		if err = cmp.Or(ctx.Err(), err); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		for _, line := range slices.Backward(bytes.Split(text, []byte{'\n'})) {
			var record types.AuditRecord
			// A crash may have left half a record in front. No text in one has this mark, as its quotes are escaped.
			if json.Unmarshal(line[max(0, bytes.LastIndex(line, []byte(`{"time":`))):], &record) != nil {
				continue
			} else if record.Time.Before(query.Since) || len(found) == query.Limit {
				return found, nil
			} else if matches(query, record) {
				found = append(found, record)
			}
		}
	}
	return found, nil
}

func matches(query types.AuditQuery, record types.AuditRecord) bool {
	return cmp.Or(query.Channel, record.Channel) == record.Channel && cmp.Or(query.Kind, record.Kind) == record.Kind &&
		cmp.Or(query.Who, record.Who) == record.Who && (query.Before.IsZero() || record.Time.Before(query.Before))
}
