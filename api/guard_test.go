package api

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/trust"
)

func withReadToken(o *Options) { o.Access = fakeAccess{root: "full", read: "read"} }

// leakySubscriptions has one subscription whose rules and error quote a row.
type leakySubscriptions struct{ withoutMethods }

// withoutMethods panics at any call that a test does not expect.
type withoutMethods = Subscriptions

func (leakySubscriptions) Subscription(context.Context, string) (types.Subscription, error) {
	s := types.Subscription{Name: "orders", State: types.SubscriptionFailed, LastError: "cannot convert 'alice'"}
	s.Rules = json.RawMessage(`[{"where":"name != 'bob'"}]`)
	return s, nil
}

func (l leakySubscriptions) Subscriptions(ctx context.Context) ([]types.Subscription, error) {
	s, err := l.Subscription(ctx, "orders")
	return []types.Subscription{s}, err
}

func TestForwardingDoesNotRaiseTheReadToken(t *testing.T) {
	leaky := func(o *Options) { o.Subscriptions = leakySubscriptions{} }
	leader, follower := newLeader(t, withToken("full"), leaky), newMember(t, withReadToken, func(o *Options) { o.Subscriptions = struct{ withoutMethods }{} })
	follower.follow(leader.URL)
	alone := newMember(t, withReadToken, leaky)
	for _, m := range []*member{follower, alone} {
		for _, path := range []string{"/subscriptions", "/subscriptions/orders"} {
			status, body := m.send(t, "GET", path, "", "Authorization", "Bearer read")
			require.Equal(t, http.StatusOK, status, body)
			assert.Contains(t, body, withheldError)
			assert.NotRegexp(t, "alice|bob", body)
			_, body = m.send(t, "GET", path, "", "Authorization", "Bearer full")
			assert.Regexp(t, "bob.*alice", body)
		}
	}
	status, _ := follower.send(t, "DELETE", "/users/u", "", "Authorization", "Bearer read")
	assert.Equal(t, http.StatusForbidden, status)
	assert.Empty(t, leader.called())
}

func TestAJobsErrorIsWithheldFromACopy(t *testing.T) {
	jobs := []types.Job{{JobProgress: types.JobProgress{LastError: "Duplicate entry 'alice'"}}, {}}
	shown := withhold(jobs).([]types.Job)
	assert.Equal(t, withheldError, shown[0].LastError)
	assert.Empty(t, shown[1].LastError)
	assert.Contains(t, jobs[0].LastError, "alice")
}

func TestTheCausesOfResyncsAreWithheldFromACopy(t *testing.T) {
	const text = "Duplicate entry 'alice'"
	job := types.Job{JobProgress: types.JobProgress{Resyncs: []types.JobResync{{Name: "shop.t", Cause: text}}, ResyncAnswers: []types.ResyncAnswer{{Refusal: text}}}}
	shown := withhold(job).(types.Job)
	assert.Equal(t, []types.JobResync{{Name: "shop.t", Cause: withheldCause}}, shown.Resyncs)
	assert.Equal(t, withheldError, shown.ResyncAnswers[0].Refusal)
	assert.Equal(t, text, job.Resyncs[0].Cause)
}

func TestAForwardedChangeIsLoggedWithItsCallerOnBothMembers(t *testing.T) {
	leader, follower := newLeader(t, withReadToken), newMember(t, withReadToken)
	follower.follow(leader.URL)
	var caller string
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
		GotConn: func(info httptrace.GotConnInfo) { caller = info.Conn.LocalAddr().String() },
	})
	require.NoError(t, apiclient.New(follower.URL, "full", &trust.Dialer{}).DeleteUser(ctx, "u"))
	// Close waits for the handlers, which log after they have answered.
	follower.Close()
	leader.send(t, "DELETE", "/users/v", "", "Authorization", "Bearer read", forwardedHeader, "claimed", "X-Forwarded-For", "claimed")
	leader.Close()
	assert.Contains(t, follower.log(), fmt.Sprintf(`level=info msg="REST change" caller=%q`, caller))
	assert.Regexp(t, fmt.Sprintf(`level=info msg="REST change" .*forwarded_for=%q`, caller), leader.log())
	assert.Contains(t, leader.log(), "route=/users/v status=403")
	assert.NotContains(t, leader.log(), "claimed")
}

type acceptedHolds struct{ unusedHolds }

type unusedHolds = Holds

func (acceptedHolds) SetHold(context.Context, string, types.HoldRequest) error { return nil }

func TestAHoldIsLoggedUnlessAJobMovesIt(t *testing.T) {
	m := newLeader(t, func(o *Options) { o.Holds = acceptedHolds{} })
	require.NoError(t, m.client.SetHold(t.Context(), "restore", ""))
	require.NoError(t, m.client.Routine().SetHold(t.Context(), "job", ""))
	m.Close()
	assert.Regexp(t, "level=info .*/holds/restore", m.log())
	assert.Regexp(t, "level=debug .*/holds/job", m.log())
}

func TestTheMetricsPortHasOnlyMetrics(t *testing.T) {
	opts := Options{Audit: new(member), Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "samples") })}
	withReadToken(&opts)
	for call, want := range map[string]int{
		"/metrics read": 200, "/metrics full": 200, "/metrics wrong": 401, "/metrics ": 401, "/cluster full": 404, "/debug/pprof/heap full": 404,
	} {
		path, token, _ := strings.Cut(call, " ")
		request, reply := httptest.NewRequest("GET", path, nil), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+token)
		NewMetricsPort(opts).ServeHTTP(reply, request)
		assert.Equal(t, want, reply.Code, call)
		assert.Equal(t, want == 200, reply.Body.String() == "samples", call)
	}
}

func TestProfilesLeaveOutTheCommandLine(t *testing.T) {
	m := newMember(t, withReadToken)
	status, body := m.send(t, "GET", "/debug/pprof/goroutine?debug=1", "", "Authorization", "Bearer full")
	assert.Equal(t, http.StatusOK, status)
	assert.Contains(t, body, "goroutine profile")
	status, _ = m.send(t, "GET", "/debug/pprof/cmdline", "", "Authorization", "Bearer full")
	assert.Equal(t, http.StatusNotFound, status)
}

func TestPlainHTTPBeyondLoopbackNeedsTheSetting(t *testing.T) {
	const afar = "192.0.2.9:4000"
	for name, c := range map[string]struct {
		from, header                        string
		secure, allowed, upgrading, refused bool
	}{
		"from afar":                            {from: afar, refused: true},
		"from afar during the upgrade":         {from: afar, upgrading: true, refused: true},
		"from afar with the setting":           {from: afar, allowed: true},
		"from afar over TLS":                   {from: afar, secure: true},
		"from loopback":                        {from: "127.0.0.1:4000"},
		"from IPv6 loopback":                   {from: "[::1]:4000"},
		"forwarded during the upgrade":         {from: afar, header: forwardedHeader, upgrading: true},
		"a hold that moves during the upgrade": {from: afar, header: types.RoutineHeader, upgrading: true},
		"forwarded after the upgrade":          {from: afar, header: forwardedHeader, refused: true},
		"said to be from loopback":             {from: afar, header: "X-Forwarded-For", refused: true},
	} {
		t.Run(name, func(t *testing.T) {
			logger := logrus.New()
			logger.SetOutput(io.Discard)
			options := new(member).options()
			options.Access, options.RequireTLS, options.Logger = fakeAccess{root: "t"}, !c.allowed, logger
			options.Upgrading = func() bool { return c.upgrading }
			options.Metrics = http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
			get := func(port http.Handler, path string) *httptest.ResponseRecorder {
				request, reply := httptest.NewRequest("GET", path, nil), httptest.NewRecorder()
				request.RemoteAddr, request.Header = c.from, http.Header{"Authorization": {"Bearer t"}, c.header: {"127.0.0.1"}}
				if c.secure {
					request.TLS = &tls.ConnectionState{}
				}
				port.ServeHTTP(reply, request)
				return reply
			}
			rest := New(options)
			assert.Equal(t, http.StatusOK, get(rest, "/healthz").Code)
			for _, reply := range []*httptest.ResponseRecorder{get(rest, "/"), get(rest, "/metrics"), get(NewMetricsPort(options), "/metrics")} {
				if c.refused {
					assert.Equal(t, http.StatusForbidden, reply.Code)
					assert.Contains(t, reply.Body.String(), "--allow-plain-http")
				} else {
					assert.Equal(t, http.StatusOK, reply.Code)
				}
			}
		})
	}
}
