package jobchild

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

// Main is all that a child does. It calls exit when it must end at once.
func Main(ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, exit func(int)) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	var order Order
	input := json.NewDecoder(stdin)
	if input.Decode(&order) != nil || order.MemoryLimit <= 0 {
		return errors.New("only a member starts this command; see `binraft job submit`")
	}
	nameProcess()
	member := &line{sender: sender{encoder: json.NewEncoder(stdout)}}
	go func() {
		member.listen(input)
		exit(1) // the member has gone
	}()
	go func() {
		awaitExcess(order.MemoryLimit)
		fmt.Fprintf(stderr, "it passed its memory limit of %s; give the job fewer workers, or raise --job-memory\n", humanize.IBytes(uint64(order.MemoryLimit)))
		exit(1)
	}()
	log := logrus.New()
	log.SetOutput(stderr)
	log.SetFormatter(&logrus.JSONFormatter{DisableTimestamp: true})

	err := obey(ctx, order, member, log)
	if err != nil && ctx.Err() != nil {
		err = endpoint.Passing(errors.New("the job's process was told to stop"))
	}
	return member.send(message{End: &ending{FailureOf(err)}})
}

func obey(ctx context.Context, order Order, member *line, log logrus.FieldLogger) error {
	if err := lowerPriority(os.Getpid(), order.Nice); err != nil {
		return fmt.Errorf("lowering the job's priority: %w", err)
	}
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
	if keptByCluster(job) {
		options.Store = &clusterStore{member: member}
	} else if !order.Reset {
		options.Store = &ownStore{life: context.WithoutCancel(ctx), job: job, member: member}
	}
	if order.Reset {
		return applier.Reset(ctx, job, options)
	}
	var meter meter
	options.Report = func(status applier.Status) { _ = member.send(message{Progress: meter.read(status)}) }
	_, err = applier.Run(ctx, job, options)
	return err
}

// line is a child's connection to its member.
type line struct {
	sender
	calls   atomic.Int64
	waiting sync.Map // chan Answer by ID
}

func (l *line) listen(input *json.Decoder) {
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

func (l *line) call(ctx context.Context, call Call) (Answer, error) {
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
