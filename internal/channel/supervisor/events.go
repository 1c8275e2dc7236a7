package supervisor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
)

const (
	// settleTime is how long a state must last to be worth an event.
	settleTime = time.Second
	// reportPause is the least time between two reports on one dead source.
	reportPause = time.Minute
	// maxChanges keeps the events of one decision within what a command takes.
	maxChanges = 8
	// readiness is the subject of the events on whether failover is ready. No instance has that name.
	readiness = ""
)

// Events returns the cluster's events, newest first.
func (s *Supervisor) Events(context.Context) ([]types.Event, error) {
	events, _ := s.state.Events()
	newestFirst := append([]types.Event{}, events...)
	slices.Reverse(newestFirst)
	return newestFirst, nil
}

// announcer turns changes of state into events. A new leader goes on from the events of the last.
type announcer struct {
	// subjects has one for each instance by its name, and one for readiness.
	subjects map[string]*subject
	// report is the last event on a dead source that was not replaced. It was made at reported, and last called for at lastDead.
	report             state.Event
	reported, lastDead time.Time
}

type subject struct {
	announced, present string
	since              time.Time
}

func newAnnouncer(replicated *state.State) *announcer {
	a := &announcer{subjects: map[string]*subject{}}
	events, _ := replicated.Events()
	for _, event := range events {
		switch event.Kind {
		case types.EventInstanceState:
			a.subjects[event.Instance] = &subject{announced: event.State}
		case types.EventReady, types.EventNotReady:
			a.subjects[readiness] = &subject{announced: event.Kind}
		}
	}
	return a
}

// unreported leaves out a report that says nothing new.
func (a *announcer) unreported(view *decide.View, events []state.Event) []state.Event {
	if a.lastDead = view.Now; !a.reported.IsZero() && (events[0].Message == a.report.Message || view.Now.Sub(a.reported) < reportPause) {
		return nil
	}
	a.report, a.reported = events[0], view.Now
	return events
}

// changes returns an event for each state that is new, and has lasted.
func (a *announcer) changes(view *decide.View) (events []state.Event) {
	if view.Syncer.Connected && view.Now.Sub(a.lastDead) > settleTime {
		a.reported = time.Time{}
	}
	if view.Settings.Failover.Active() {
		return nil // it has events of its own
	}
	awaited := func(seen decide.Observation) bool {
		return seen.Series == 0 && seen.Error == "" && seen.Silence < view.Settings.Policy().DetectAfter
	}
	if slices.ContainsFunc(view.Instances, awaited) {
		return nil // a new leader has yet to hear from it
	}
	for i := range view.Instances {
		instance := &view.Settings.Topology.Instances[i]
		health, problem := decide.Health(view, instance, &view.Instances[i])
		if len(events) < maxChanges && a.changed(instance.Name, health, view.Now) {
			event := state.Event{Kind: types.EventInstanceState, Instance: instance.Name, State: health, Message: fmt.Sprintf("%s is %s", instance.Name, health)}
			if problem != "" {
				event.Evidence = []string{problem}
			}
			events = append(events, event)
		}
	}
	if !view.Settings.Policy().Auto {
		delete(a.subjects, readiness)
		return events
	}
	event := state.Event{Kind: types.EventReady, Message: "the source would be replaced if it died now"}
	if reason := decide.Ready(view); reason != "" {
		event = state.Event{Kind: types.EventNotReady, Message: "the source would not be replaced if it died now: " + reason}
	}
	if a.changed(readiness, event.Kind, view.Now) {
		events = append(events, event)
	}
	return events
}

func (a *announcer) changed(name, present string, now time.Time) bool {
	s := a.subjects[name]
	if s == nil {
		s = &subject{}
		a.subjects[name] = s
	}
	if present != s.present {
		s.present, s.since = present, now
	}
	if present == s.announced || now.Sub(s.since) < settleTime {
		return false
	}
	s.announced = present
	return true
}
