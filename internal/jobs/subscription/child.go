package subscription

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/applier"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/internal/jobs/child"
)

const (
	// bufferBytes is how much of the log is decoded ahead, and batched. The mailbox holds more.
	bufferBytes = 2 << 20
	gcPercent   = 50
	// maxFailureRunes keeps a failure within a header.
	maxFailureRunes = 2000
	reportInterval  = 100 * time.Millisecond
	// quietTime is how long after its last message a process gives its spare memory back.
	quietTime = time.Second
)

// process is the child's side of a subscription: one run of its pipeline, and the mailbox, which outlasts the run to be drained.
type process struct {
	cursor *cursor
	addr   string
	// running ends with the run.
	running context.Context

	mutex   sync.Mutex
	status  applier.Status
	failure string
	reports int64
}

// Work is the child.Work of a subscription. It serves the mailbox until ctx ends.
func Work(ctx context.Context, given child.Task, member *child.Conn, log logrus.FieldLogger) error {
	// Up to a hundred of these share a budget, and a member's processors.
	debug.SetGCPercent(gcPercent)
	runtime.GOMAXPROCS(min(runtime.GOMAXPROCS(0), workers))
	var asked task
	if err := json.Unmarshal(given.File, &asked); err != nil {
		return err
	}
	cursor := &cursor{Store: member.Store(), mailbox: newMailbox()}
	if asked.Canal {
		filter, err := compileCanalFilter(asked.CanalFilter)
		if err != nil {
			return err
		}
		cursor.entries = newEntryStream(cursor.mailbox, filter)
	}
	job, err := jobOf(given.Name, asked.Request)
	if err != nil {
		return err
	}
	if job.Sources[0].Binlog = given.Binlogs[0]; job.Mode == jobfile.ModeFull {
		job.Sources[0].Binlog = endpoint.URL{} // or it would hold history after its end
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	running, ended := context.WithCancel(context.Background())
	defer ended()
	c := &process{cursor: cursor, addr: listener.Addr().String(), running: running}
	server := &http.Server{Handler: c.handler(given.Secret), ReadHeaderTimeout: callTimeout}
	go func() { _ = server.Serve(listener) }()
	defer server.Close()
	go c.keepReporting(ctx, member)

	status, err := applier.Run(ctx, job, applier.Options{
		Log: log, Stdout: io.Discard, Store: c.cursor, Writer: c.cursor.openWriter, BufferBytes: bufferBytes,
		Report: func(status applier.Status) { c.note(status, nil) },
	})
	if ctx.Err() == nil {
		if c.note(status, err); err != nil {
			log.WithError(err).Warn("the subscription has stopped")
		}
		ended()
		<-ctx.Done()
	}
	return ctx.Err()
}

func (c *process) note(status applier.Status, failure error) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.status = status; failure != nil {
		c.failure = fmt.Sprintf("%.*s", maxFailureRunes, failure)
	}
}

// report describes the mailbox, and if whole is set also the pipeline.
func (c *process) report(whole bool) report {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.reports++
	r := report{Number: c.reports, Addr: c.addr, Ended: c.running.Err() != nil, Failure: c.failure}
	// The status is older than these counts, so they include every message before its position.
	acked, sent, batches := c.cursor.mailbox.counts()
	r.Acked, r.Unacked, r.Batches = acked, sent-acked, batches
	if whole {
		if r.Phase, r.LastError = c.status.Phase, c.status.LastError; r.Unacked == 0 && len(c.status.Position) > 0 {
			r.Delivered = &c.status.Position[0]
		}
	}
	return r
}

// keepReporting sends each report that differs from the one before.
func (c *process) keepReporting(ctx context.Context, member *child.Conn) {
	var former string
	var messages int64
	trim := time.AfterFunc(quietTime, debug.FreeOSMemory)
	defer trim.Stop()
	for pause := time.Duration(0); clock.Sleep(ctx, pause) == nil; pause = reportInterval {
		r := c.report(true)
		unnumbered := r
		unnumbered.Number = 0
		if text, _ := json.Marshal(unnumbered); string(text) != former {
			former = string(text)
			member.Report(r)
		}
		if moved := 2*r.Acked + r.Unacked; moved != messages {
			messages = moved
			trim.Reset(quietTime)
		}
	}
}
