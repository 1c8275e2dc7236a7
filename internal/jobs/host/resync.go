package host

import (
	"context"
	"encoding/json"
	"time"

	"binraft/api/types"
	asking "binraft/applier/engine/request"
	"binraft/internal/jobs/child"
)

const (
	resyncTimeout = 20 * time.Second
	// answerPatience is how long the route waits for a runner's answer. One that follows the log looks twice a second.
	answerPatience = 3 * time.Second
	// mostAsking bounds the children that store requests on one member at a time.
	mostAsking = 4
)

// ResyncJob stores a request to copy some of a job's tables again, and returns it with the runner's answer if that comes soon.
func (m *Manager) ResyncJob(ctx context.Context, name string, asked types.ResyncRequest) (types.Resync, error) {
	s, exists := m.specs()[name]
	if !exists {
		return types.Resync{}, errNoJob(name)
	} else if err := s.mayUse(ctx); err != nil {
		return types.Resync{}, err
	} else if _, busy := m.deleting.Load(name); busy {
		return types.Resync{}, errDeleting(name)
	}
	storing, cancel := context.WithTimeout(ctx, resyncTimeout)
	defer cancel()
	answer, err := m.askNearest(storing, s, request{Op: opResync, Name: name, File: s.File, Tables: asked.Tables})
	if err != nil {
		return types.Resync{}, types.BadGateway("asking job %s for the resync: %v", name, err)
	} else if answer.Resync.Refusal != "" {
		return types.Resync{}, types.Errorf(answer.Resync.Status, "%s", answer.Resync.Refusal)
	}
	return asking.AwaitAnswer(ctx, answer.Resync.Stored, asking.OfSubmitted(name, m.Job), answerPatience)
}

// resync has a child store a request, as that takes the job's table definitions, and may connect to its target.
func (w *worker) resync(ctx context.Context, name string, file json.RawMessage, tables []string) (report child.ResyncReport, err error) {
	if err := w.asking.Acquire(ctx, 1); err != nil {
		return report, err
	}
	defer w.asking.Release(1)
	var unread error
	parent := child.Parent{Log: w.config.Logger.WithField("job", name), Answer: w.answerFor(&run{name: name}),
		Report: func(text json.RawMessage) { unread = json.Unmarshal(text, &report) }}
	if err := w.runChild(ctx, context.Background(), parent, child.Task{Name: name, File: file, Resync: tables}); err != nil {
		return report, err
	}
	return report, unread
}
