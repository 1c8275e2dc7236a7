package subscription

import (
	"context"
	"net/http"
	"strings"
	"time"

	"binraft/api/types"
	"binraft/applier/jobfile"
	"binraft/internal/clock"
	"binraft/raftnode"
)

// startTimeout ends before the member that forwarded the call stops waiting.
const startTimeout, startPoll = 50 * time.Second, 10 * time.Millisecond

// SetSubscription creates or changes a subscription. A new one runs until it has fixed
// its start, so that "now" is the time of this call, and is removed again if it cannot.
func (m *Manager) SetSubscription(ctx context.Context, name string, request types.SubscriptionRequest) (types.Subscription, error) {
	job, err := jobOf(name, request)
	if err != nil {
		return types.Subscription{}, err
	}
	if len(request.Options) > 0 && !m.host.Reached(raftnode.Version5) {
		return types.Subscription{}, types.Conflict(`field "options" needs cluster version 5, as an older leader would ignore it; upgrade all members`)
	}
	// This form has the text of its certificates, whose files the next leader may lack.
	request.Source.URL = strings.ReplaceAll(job.Sources[0].URL.Raw, "$", "$$")
	var leave func()
	err = m.with(name, func(s *slot) error {
		err := s.change(ctx, request, job)
		if err == nil && !m.started(name, job) {
			leave = s.keepLease()
		}
		return err
	})
	if leave != nil {
		err = m.start(ctx, name, job)
		leave()
	}
	if err != nil {
		return types.Subscription{}, err
	}
	return m.Subscription(ctx, name)
}

func (s *slot) change(ctx context.Context, request types.SubscriptionRequest, job *jobfile.Job) error {
	current, err := specOf(s.manager.host.Registry(), s.name)
	switch {
	case types.StatusOf(err) == http.StatusNotFound:
	case err != nil || sameSettings(current.Request, request):
		return err
	case !sameRows(current.Request, request):
		return types.Conflict("the subscription %q exists with other tables, exclude, mode or start_from, which its cursor depends on; delete it first, or use another name", s.name)
	}
	s.stopSession()
	current.Request, current.Source, s.lastError = request, job.Sources[0].URL.String(), ""
	return s.save(ctx, current)
}

// started tells whether the subscription has a cursor, and the hold that goes with it.
func (m *Manager) started(name string, job *jobfile.Job) bool {
	registry := m.host.Registry()
	_, held := registry.Holds[Prefix+name]
	return len(registry.Jobs[Prefix+name].Documents) > 0 && (held || job.Mode == jobfile.ModeFull)
}

// start runs a new subscription until it has its cursor, and removes it if it gets none.
func (m *Manager) start(ctx context.Context, name string, job *jobfile.Job) error {
	starting, cause := m.awaitStart(ctx, name, job)
	err := m.with(name, func(s *slot) error {
		current, err := specOf(m.host.Registry(), name)
		// Another request may have taken over, and a consumer may have come already.
		if err != nil || s.session != nil && s.session != starting || cause == nil && current.Consumer != "" {
			return nil
		}
		// A cursor that has lost only its hold is worth more than this request.
		if s.stopSession(); cause == nil || len(m.host.Registry().Jobs[Prefix+name].Documents) > 0 {
			return nil
		}
		return s.store().Delete(context.WithoutCancel(ctx), Prefix+name)
	})
	if cause != nil && err != nil {
		return types.Unavailable("%v. It could not be removed either (%v); send the request again, or delete it", cause, err)
	}
	return cause
}

func (m *Manager) awaitStart(ctx context.Context, name string, job *jobfile.Job) (starting *session, err error) {
	waiting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	errChanged := types.Unavailable("the leader or the subscription changed before it had started; send the request again")
	for {
		if starting == nil || starting.evicted() {
			deadline, _ := waiting.Deadline()
			if starting, err = m.awaitSession(ctx, name, deadline, func(*slot) bool { return true }); err != nil {
				return nil, errChanged
			} else if starting == nil {
				return nil, types.Unavailable("the subscription cannot start: %s", m.whyWaiting(slotStatus{}))
			}
		}
		// A failure that came after the start is the consumer's to see.
		switch state, failure := starting.current(), starting.failure(); {
		case m.started(name, job) || state.Ended && failure == "":
			return starting, nil
		case failure != "":
			return starting, types.Conflict("the subscription cannot start: %s", failure)
		case starting.wanted.Err() != nil && !starting.evicted():
			return starting, errChanged
		case state.LastError != "":
			return starting, types.BadGateway("the subscription cannot start: %s", state.LastError)
		case clock.Sleep(waiting, startPoll) != nil:
			return starting, types.Errorf(http.StatusGatewayTimeout, "the subscription did not start within %s; the leader's log may say why", startTimeout)
		}
	}
}

// DeleteSubscription removes a subscription, its cursor and its hold.
func (m *Manager) DeleteSubscription(ctx context.Context, name string) error {
	return m.with(name, func(s *slot) error {
		if _, err := specOf(m.host.Registry(), name); err != nil {
			return err
		}
		s.stopSession()
		return s.store().Delete(ctx, Prefix+name)
	})
}
