package subscription

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"reflect"
	"strings"
	"time"

	"binraft/applier"
	"binraft/applier/checkpoint"
	"binraft/applier/jobfile"
	"binraft/internal/admin"
	"binraft/internal/clock"
	"binraft/internal/jobstore"
)

// startTimeout ends before the member that forwarded the call stops waiting.
const startTimeout, startPoll = 50 * time.Second, 10 * time.Millisecond

// SetSubscription creates or changes a subscription. A new one runs until it has fixed
// its start, so that "now" is the time of this call, and is removed again if it cannot.
func (m *Manager) SetSubscription(ctx context.Context, name string, request admin.SubscriptionRequest) (admin.Subscription, error) {
	job, err := jobOf(name, request)
	if err != nil {
		return admin.Subscription{}, err
	}
	// This form has the text of its certificates, whose files the next leader may lack.
	request.Source.URL = strings.ReplaceAll(job.Sources[0].URL.Raw, "$", "$$")
	if request, err = asStored(request); err != nil {
		return admin.Subscription{}, err
	}
	var starting *session
	var leave func()
	err = m.with(name, func(s *slot) error {
		current, err := s.change(ctx, request, job)
		if err == nil && !m.started(name, job) {
			starting, leave, err = s.attend(current)
		}
		return err
	})
	if starting != nil {
		err = m.awaitStart(ctx, name, job, starting)
		leave()
	}
	if err != nil {
		return admin.Subscription{}, err
	}
	return m.Subscription(ctx, name)
}

func (s *slot) change(ctx context.Context, request admin.SubscriptionRequest, job *jobfile.Job) (spec, error) {
	current, err := specOf(s.manager.host.Ledger(), s.name)
	switch {
	case admin.StatusOf(err) == http.StatusNotFound:
	case err != nil || reflect.DeepEqual(current.Request, request):
		return current, err
	case !sameRows(current.Request, request):
		return current, admin.Conflict("the subscription %q exists with other tables, exclude, mode or start_from, which its cursor depends on; delete it first, or use another name", s.name)
	}
	s.idle()
	current.Request, current.Source, s.lastError = request, job.Sources[0].URL.String(), ""
	return current, s.save(ctx, current)
}

// started tells whether the subscription has a cursor, and the hold that goes with it.
func (m *Manager) started(name string, job *jobfile.Job) bool {
	ledger := m.host.Ledger()
	_, held := ledger.Holds[Prefix+name]
	return len(ledger.Jobs[Prefix+name].Documents) > 0 && (held || job.Mode == jobfile.ModeFull)
}

func (m *Manager) awaitStart(ctx context.Context, name string, job *jobfile.Job, starting *session) error {
	waiting, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var cause error
	for cause == nil {
		ended, err := starting.outcome()
		switch passing := starting.status.Load().LastError; {
		case m.started(name, job) || ended && err == nil:
			return nil
		case errors.Is(err, context.Canceled):
			return admin.Unavailable("the leader or the subscription changed before it had started; send the request again")
		case ended:
			cause = admin.Conflict("the subscription cannot start: %v", err)
		case passing != "":
			cause = admin.BadGateway("the subscription cannot start: %s", passing)
		case clock.Sleep(waiting, startPoll) != nil:
			cause = admin.Errorf(http.StatusGatewayTimeout, "the subscription did not start within %s; the leader's log may say why", startTimeout)
		}
	}
	err := m.with(name, func(s *slot) error {
		if s.session != starting {
			return nil
		}
		// A cursor that has lost only its hold is worth more than this request.
		if s.idle(); len(m.host.Ledger().Jobs[Prefix+name].Documents) > 0 {
			return nil
		}
		return s.store().Delete(context.WithoutCancel(ctx), Prefix+name)
	})
	if err != nil {
		return admin.Unavailable("%v. It could not be removed either (%v); send the request again, or delete it", cause, err)
	}
	return cause
}

// DeleteSubscription removes a subscription, its cursor and its hold.
func (m *Manager) DeleteSubscription(ctx context.Context, name string) error {
	return m.with(name, func(s *slot) error {
		if _, err := specOf(m.host.Ledger(), name); err != nil {
			return err
		}
		s.idle()
		return s.store().Delete(ctx, Prefix+name)
	})
}

// Subscriptions describes all subscriptions.
func (m *Manager) Subscriptions(ctx context.Context) ([]admin.Subscription, error) {
	listed := []admin.Subscription{}
	for _, name := range namesIn(m.host.Ledger()) {
		if described, err := m.Subscription(ctx, name); err == nil {
			listed = append(listed, described)
		} else if admin.StatusOf(err) != http.StatusNotFound {
			return nil, err
		}
	}
	return listed, nil
}

// Subscription describes a subscription. A member that does not lead knows only what is replicated.
func (m *Manager) Subscription(ctx context.Context, name string) (admin.Subscription, error) {
	current, err := specOf(m.host.Ledger(), name)
	if err != nil {
		return admin.Subscription{}, err
	}
	described := admin.Subscription{Name: name, SubscriptionRequest: current.Request, State: admin.SubscriptionIdle, Consumer: current.Consumer}
	described.Source.URL = current.Source
	progress, err := checkpoint.LoadProgress(ctx, jobstore.Open(m.host, Prefix+name))
	if progress != nil && len(progress.Sources) > 0 {
		described.ExecutedGTIDSet = progress.Sources[0].Position.String()
	}
	_ = m.with(name, func(s *slot) error {
		s.describe(&described)
		return nil
	})
	return described, err
}

func (s *slot) describe(described *admin.Subscription) {
	failure := s.lastError
	if s.session != nil {
		status := s.session.status.Load()
		acked, sent, batches := s.session.mailbox.counts()
		described.State, described.LastError = cmp.Or(status.Phase, applier.Checking), status.LastError
		described.UnackedMessages, described.OutstandingBatches = sent-acked, batches
		if _, err := s.session.outcome(); err != nil {
			failure = err.Error()
		}
	}
	if failure != "" {
		described.State, described.LastError = admin.SubscriptionFailed, failure
	}
}
