package child

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/sirupsen/logrus"

	"binraft/applier"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
)

// Work is what a child does with its task.
type Work func(ctx context.Context, task Task, member *Conn, log logrus.FieldLogger) error

// Main is a child's main function. It calls exit when it must end at once.
func Main(ctx context.Context, work Work, stdin io.Reader, stdout, stderr io.Writer, exit func(int)) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var task Task
	input := json.NewDecoder(stdin)
	if input.Decode(&task) != nil || task.MemoryLimit <= 0 {
		return errors.New("only a member starts this command; see `binraft job submit` and `binraft subscription set`")
	}
	nameProcess()
	member := &Conn{sender: sender{encoder: json.NewEncoder(stdout)}}
	go func() {
		member.listen(input)
		exit(1) // the member has gone
	}()
	go func() {
		awaitMemoryLimit(task.MemoryLimit, func(bytes int64) { _ = member.send(message{Memory: bytes}) })
		fmt.Fprintf(stderr, "it passed its memory limit of %s; %s\n", humanize.IBytes(uint64(task.MemoryLimit)), task.MemoryAdvice)
		exit(1)
	}()
	log := logrus.New()
	log.SetOutput(stderr)
	log.SetFormatter(&logrus.JSONFormatter{DisableTimestamp: true})

	err := lowerPriority(os.Getpid(), task.Nice)
	if err != nil {
		err = fmt.Errorf("lowering the %s's priority: %w", task.Kind, err)
	} else if err = os.Setenv("TMPDIR", task.TempDir); err == nil {
		err = work(ctx, task, member, log)
	}
	if err != nil && ctx.Err() != nil {
		err = endpoint.Retryable(fmt.Errorf("the %s's process was told to stop", task.Kind))
	}
	return member.send(message{End: &result{FailureOf(err)}})
}

// ParseJob parses a submitted job, and checks that its files are within dir.
func ParseJob(file json.RawMessage, name, dir string) (*jobfile.Job, error) {
	job, err := jobfile.ParseSubmitted(file, name, dir)
	if err != nil {
		return nil, err
	}
	return job, CheckFiles(dir, job.Files())
}

// RunJob is the Work of a submitted job.
func RunJob(ctx context.Context, task Task, member *Conn, log logrus.FieldLogger) error {
	job, err := ParseJob(task.File, task.Name, task.Dir)
	if err != nil {
		return err
	}
	for i, binlog := range task.Binlogs {
		job.Sources[i].Binlog = binlog
	}
	options := applier.Options{Log: log, Stdout: io.Discard}
	if job.StoreURL().IsZero() {
		store := &clusterStore{member: member}
		options.Store, options.Requests = store, endpoint.RequestQueue{Slot: store}
	} else {
		options.Confirm = func(ctx context.Context) error {
			_, err := member.call(ctx, Call{Op: Confirm})
			return err
		}
	}
	if task.Resync != nil {
		return askResync(ctx, job, task.Resync, options, member)
	} else if task.Reset && task.NeverRan && applier.CheckScope(ctx, job) != nil {
		return nil // the checkpoint is another job's
	} else if task.Reset {
		err := applier.Reset(ctx, job, options)
		if _, others := errors.AsType[*endpoint.HoldOwnedError](err); others {
			return nil // the hold belongs to another job of the same name
		}
		return err
	}
	var meter meter
	options.Report = func(status applier.Status) { _ = member.send(message{Progress: meter.read(status)}) }
	_, err = applier.Run(ctx, job, options)
	return err
}

// Conn is a child's connection to its member.
type Conn struct {
	sender
	calls   atomic.Int64
	waiting sync.Map // chan Answer by ID
}

// Store returns the checkpoint that the cluster keeps for this child.
func (c *Conn) Store() endpoint.Store { return &clusterStore{member: c} }

// Report passes a value, as JSON, to Parent.Report. It fails only if the member has gone, which ends the child.
func (c *Conn) Report(value any) {
	if text, err := json.Marshal(value); err == nil {
		_ = c.send(message{Report: text})
	}
}

func (c *Conn) listen(input *json.Decoder) {
	for {
		var answer Answer
		if input.Decode(&answer) != nil {
			return
		}
		if caller, waits := c.waiting.LoadAndDelete(answer.ID); waits {
			caller.(chan Answer) <- answer
		}
	}
}

func (c *Conn) call(ctx context.Context, call Call) (Answer, error) {
	call.ID = c.calls.Add(1)
	answered := make(chan Answer, 1)
	c.waiting.Store(call.ID, answered)
	defer c.waiting.Delete(call.ID)
	if err := c.send(message{Call: &call}); err != nil {
		return Answer{}, err
	}
	select {
	case answer := <-answered:
		return answer, answer.Failure.Err()
	case <-ctx.Done():
		return Answer{}, ctx.Err()
	}
}
