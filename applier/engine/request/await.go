package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/applier/engine/checkpoint"
	"binraft/internal/clock"
)

const (
	lookInterval = 100 * time.Millisecond
	// unsurePatience bounds the wait for the answer of a runner that may not exist.
	unsurePatience = 3 * time.Second
	// restartPatience is how long the wait for a resync's end outlasts a runner, or the way to it.
	restartPatience = 30 * time.Second
)

// Sight is a job at one moment, as far as a request is concerned.
type Sight struct {
	Answers   []types.ResyncAnswer
	Phase     string
	Resyncing bool
	// Stopped says, if the job has no runner, what will become of the request. Halted tells that only an operator starts one.
	Stopped string
	Halted  bool
	// Unsure tells that there is no telling whether the job has a runner.
	Unsure bool
}

// Look finds out how a job stands. Only a refusal, which has a status below 500, ends a wait at once.
type Look func(context.Context) (Sight, error)

// OfSubmitted is the Look of a job that a cluster runs, by its status.
func OfSubmitted(name string, status func(context.Context, string) (types.Job, error)) Look {
	return func(ctx context.Context) (Sight, error) {
		job, err := status(ctx, name)
		sight := Sight{Answers: job.ResyncAnswers, Phase: job.Phase, Resyncing: job.ResyncingTables > 0}
		switch job.State {
		case types.JobRunning:
		case types.JobPending:
			sight.Stopped = "the job is waiting to start, and does it then"
		default:
			sight.Stopped, sight.Halted = fmt.Sprintf("the job's state is %s, and it does it after `binraft job resume %s`", job.State, name), true
		}
		return sight, err
	}
}

// note brings a request up to date. It fails if the request was refused.
func note(request *types.Resync, sight Sight) error {
	i := slices.IndexFunc(sight.Answers, func(a types.ResyncAnswer) bool { return a.ID == request.ID })
	switch {
	case i >= 0 && sight.Answers[i].State == types.ResyncRefused:
		return types.Conflict("job %s refuses the resync: %s", request.Job, sight.Answers[i].Refusal)
	case i >= 0:
		request.State, request.Note = sight.Answers[i].State, ""
	case request.State == types.ResyncAccepted && sight.Stopped == "" && sight.Phase == checkpoint.Streaming && !sight.Resyncing:
		request.State = types.ResyncDone // later answers have displaced its own
	}
	return nil
}

func isFinal(err error) bool {
	status := types.StatusOf(err)
	return status != 0 && status < http.StatusInternalServerError
}

// AwaitAnswer waits until a runner has answered, and fails if that is a refusal. If none can be expected to, or
// none has within patience, the request stays queued and its Note says why.
func AwaitAnswer(ctx context.Context, request types.Resync, look Look, patience time.Duration) (types.Resync, error) {
	for began := time.Now(); ; {
		sight, err := look(ctx)
		if err == nil {
			err = note(&request, sight)
		}
		switch waited := time.Since(began); {
		case isFinal(err):
			return request, err
		case request.State != types.ResyncQueued:
			return request, nil
		case err == nil && sight.Stopped != "":
			request.Note = sight.Stopped
			return request, nil
		case err == nil && sight.Phase == checkpoint.Copying:
			request.Note = "the job does it after its first copy"
			return request, nil
		case waited > patience || sight.Unsure && waited > unsurePatience:
			request.Note = "no runner has answered yet, and the job does it as soon as it follows the log"
			return request, nil
		}
		if err := clock.Sleep(ctx, lookInterval); err != nil {
			return request, err
		}
	}
}

// AwaitEnd waits until the request's tables are in place. It outlasts the restart of a runner, and fails if the job stays without one.
func AwaitEnd(ctx context.Context, request types.Resync, look Look) (types.Resync, error) {
	for alive := time.Now(); request.State != types.ResyncDone; {
		if err := clock.Sleep(ctx, 2*lookInterval); err != nil {
			return request, err
		}
		sight, err := look(ctx)
		if err == nil {
			err = note(&request, sight)
		}
		switch {
		case isFinal(err):
			return request, err
		case request.State == types.ResyncDone || err == nil && sight.Stopped == "":
			alive = time.Now()
		case err == nil && sight.Halted || time.Since(alive) > restartPatience:
			return request, fmt.Errorf("the resync has not ended, and its request is kept: %w", cmp.Or(err, errors.New(sight.Stopped)))
		}
	}
	return request, nil
}
