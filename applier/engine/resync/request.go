package resync

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
	"binraft/internal/clock"
)

const requestInterval = 500 * time.Millisecond

// watchRequests makes a Turn due for a request. It leaves a failure of the store to the job's own saves.
func (m *Manager) watchRequests() {
	// A store may give up its connection for a call that is cancelled, and the job's last save needs that.
	for ctx := context.WithoutCancel(m.life); clock.Sleep(m.life, requestInterval) == nil; {
		if requests, _ := m.Requests.ListRequests(ctx); len(requests) > 0 {
			m.due.Store(true)
		}
	}
}

// TakeRequests answers each request in the checkpoint before it removes it, so a crash neither loses nor repeats one.
func (m *Manager) TakeRequests(ctx context.Context) error {
	if m.Requests == nil {
		return nil
	}
	requests, err := m.Requests.ListRequests(ctx)
	for i := 0; err == nil && i < len(requests); i++ {
		if !slices.ContainsFunc(m.Checkpoint.Answers, func(a checkpoint.Answer) bool { return a.ID == requests[i].ID }) {
			err = m.answer(ctx, requests[i])
		}
		if err == nil {
			err = m.Requests.RemoveRequest(ctx, requests[i].ID)
		}
	}
	return err
}

func (m *Manager) answer(ctx context.Context, request endpoint.ResyncRequest) error {
	answer := checkpoint.Answer{ID: request.ID}
	needs, err := m.needsOf(request.Tables)
	if err == nil {
		err = m.Check(ctx, needs)
	}
	if endpoint.IsRetryable(err) || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	} else if err != nil {
		m.Log.Infof("the resync of %v is refused: %v", request.Tables, err)
		answer.Refusal = err.Error()
	} else if answer.Tables, err = m.grant(ctx, request.Tables, needs); err != nil {
		return err
	}
	answers := append(m.Checkpoint.Answers, answer)
	m.Checkpoint.Answers = answers[max(0, len(answers)-checkpoint.MostAnswers):]
	return m.Checkpoint.Save(ctx)
}

func (m *Manager) needsOf(tables []model.Name) (needs []Need, err error) {
	for _, name := range tables {
		count := len(needs)
		for i, src := range m.Sources {
			if table := m.Checkpoint.Sources[i].Catalog.Table(name); table != nil && src.Rules.Matches(table.Name) {
				from := pipeline.SourceTable{Source: i, Name: table.Name}
				if err := m.CheckGhost(from); err != nil {
					return nil, err
				}
				need := NeedOf(m.Router, from, "an operator has asked for it", time.Now())
				// Without a log, the job has not seen the DDL since its copy.
				need.Of, need.Undefined = pipeline.SourceTable{}, table.Unknown != "" || !m.Checkpoint.Scope.Log
				needs = append(needs, need)
			}
		}
		if len(needs) == count {
			return nil, fmt.Errorf("the job has no table %s", name)
		}
	}
	return needs, nil
}

// grant begins the resyncs that an operator has asked for. They start at once, so that no message of a change is left out.
func (m *Manager) grant(ctx context.Context, tables []model.Name, needs []Need) (targets []model.Name, err error) {
	for i := range m.Sources {
		for _, name := range tables {
			m.Adopt(pipeline.SourceTable{Source: i, Name: name})
		}
	}
	earlier := slices.Clone(m.Checkpoint.Resyncs)
	m.Add(needs...)
	if err := m.Settle(ctx); err != nil {
		return nil, err
	}
	for _, pending := range m.Checkpoint.Resyncs {
		if !slices.Contains(earlier, pending) && !pending.Undefined {
			m.scouted[pending] = new(scouting)
		}
	}
	for _, need := range needs {
		if !slices.Contains(targets, need.Table) {
			targets = append(targets, need.Table)
		}
	}
	return targets, nil
}
