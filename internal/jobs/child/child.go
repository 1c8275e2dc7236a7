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

// Work is what a child does with its order.
type Work func(ctx context.Context, order Order, member *Line, log logrus.FieldLogger) error

// Main is all that a child does. It calls exit when it must end at once.
func Main(ctx context.Context, work Work, stdin io.Reader, stdout, stderr io.Writer, exit func(int)) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var order Order
	input := json.NewDecoder(stdin)
	if input.Decode(&order) != nil || order.MemoryLimit <= 0 {
		return errors.New("only a member starts this command; see `binraft job submit` and `binraft subscription set`")
	}
	nameProcess()
	member := &Line{sender: sender{encoder: json.NewEncoder(stdout)}}
	go func() {
		member.listen(input)
		exit(1) // the member has gone
	}()
	go func() {
		awaitExcess(order.MemoryLimit, func(bytes int64) {
			if order.ReportsMemory {
				_ = member.send(message{Memory: bytes})
			}
		})
		fmt.Fprintf(stderr, "it passed its memory limit of %s; %s\n", humanize.IBytes(uint64(order.MemoryLimit)), order.MemoryAdvice)
		exit(1)
	}()
	log := logrus.New()
	log.SetOutput(stderr)
	log.SetFormatter(&logrus.JSONFormatter{DisableTimestamp: true})

	err := settleIn(order)
	if err == nil {
		err = work(ctx, order, member, log)
	}
	if err != nil && ctx.Err() != nil {
		err = endpoint.Retryable(fmt.Errorf("the %s's process was told to stop", order.Kind))
	}
	return member.send(message{End: &ending{FailureOf(err)}})
}

func settleIn(order Order) error {
	if err := lowerPriority(os.Getpid(), order.Nice); err != nil {
		return fmt.Errorf("lowering the %s's priority: %w", order.Kind, err)
	}
	return os.Setenv("TMPDIR", order.TempDir)
}

// RunJob is the Work of a submitted job.
func RunJob(ctx context.Context, order Order, member *Line, log logrus.FieldLogger) error {
	job, err := jobfile.ParseSubmitted(order.File, order.Name, order.Dir)
	if err != nil {
		return err
	}
	if err := CheckFiles(order.Dir, job.Files()); err != nil {
		return err
	}
	if job.ImpliesBinlog() {
		job.Sources[0].Binlog = order.Binlog
	}
	options := applier.Options{Log: log, Stdout: io.Discard}
	if job.StoreURL().IsZero() {
		options.Store = member.Store()
	} else if !order.Reset {
		options.Store = &ownStore{life: context.WithoutCancel(ctx), job: job, member: member}
	}
	if order.Reset && order.NeverRan && applier.CheckScope(ctx, job) != nil {
		return nil // the checkpoint is another job's
	} else if order.Reset {
		err := applier.Reset(ctx, job, options)
		if _, others := errors.AsType[*endpoint.HoldOwnedError](err); others {
			return nil // the job has nothing but the name of another
		}
		return err
	}
	var meter meter
	options.Report = func(status applier.Status) { _ = member.send(message{Progress: meter.read(status)}) }
	_, err = applier.Run(ctx, job, options)
	return err
}

// Line is a child's connection to its member.
type Line struct {
	sender
	calls   atomic.Int64
	waiting sync.Map // chan Answer by ID
}

// Store returns the checkpoint that the cluster keeps for this child.
func (l *Line) Store() endpoint.Store { return &clusterStore{member: l} }

// Report passes a value, as JSON, to Parent.Report. It fails only if the member has gone, which ends the child.
func (l *Line) Report(value any) {
	if text, err := json.Marshal(value); err == nil {
		_ = l.send(message{Report: text})
	}
}

func (l *Line) listen(input *json.Decoder) {
	for {
		var answer Answer
		if input.Decode(&answer) != nil {
			return
		}
		if caller, waits := l.waiting.LoadAndDelete(answer.ID); waits {
			caller.(chan Answer) <- answer
		}
	}
}

func (l *Line) call(ctx context.Context, call Call) (Answer, error) {
	call.ID = l.calls.Add(1)
	answered := make(chan Answer, 1)
	l.waiting.Store(call.ID, answered)
	defer l.waiting.Delete(call.ID)
	if err := l.send(message{Call: &call}); err != nil {
		return Answer{}, err
	}
	select {
	case answer := <-answered:
		return answer, answer.Failure.Err()
	case <-ctx.Done():
		return Answer{}, ctx.Err()
	}
}
