package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/units"
)

func TestRequestsReachTheBackendInCanonicalForm(t *testing.T) {
	m := newLeader(t)
	for _, call := range [][3]string{
		{"POST", "/failover", ""},
		{"PUT", "/instances/db1", `{"mysql_addr":" DB1:03306","priority":100}`},
		{"PUT", "/failover/policy", `{"rebuild":"Clone","detect_after":"500ms","cooldown":"30d"}`},
	} {
		status, body := m.send(t, call[0], call[1], call[2])
		require.Equal(t, http.StatusOK, status, body)
	}
	assert.Equal(t, []any{
		types.FailoverRequest{},
		"db1", types.InstanceRequest{MySQLAddr: "db1:3306", Priority: new(100)},
		types.PolicyRequest{Rebuild: new("clone"), DetectAfter: new(units.Duration(500 * time.Millisecond)), Cooldown: new(units.Duration(720 * time.Hour))},
	}, m.arguments())
}

func TestAScriptCanSendBackThePolicyThatItRead(t *testing.T) {
	leader, follower := newLeader(t), newMember(t)
	follower.follow(leader.URL)
	_, body := follower.send(t, "GET", "/failover/policy", "")
	var reply types.Reply[json.RawMessage]
	require.NoError(t, json.Unmarshal([]byte(body), &reply))
	status, body := follower.send(t, "PUT", "/failover/policy", string(reply.Data))
	require.Equal(t, http.StatusOK, status, body)
	second := units.Duration(time.Second)
	assert.Equal(t, []any{types.PolicyRequest{
		Auto: new(true), AdminUser: new("operator"), DetectAfter: &second, Cooldown: new(units.Duration(0)), Rebuild: new("never"), MaxLag: &second,
	}}, leader.arguments())
}

func TestEventsArePaged(t *testing.T) {
	m := newMember(t)
	for _, tc := range []struct {
		after uint64
		limit int
		want  []uint64
	}{{0, 0, []uint64{9, 7, 4}}, {4, 0, []uint64{9, 7}}, {5, 1, []uint64{9}}, {0, 5, []uint64{9, 7, 4}}, {9, 0, nil}} {
		events, err := m.client.Events(t.Context(), tc.after, tc.limit)
		require.NoError(t, err)
		var ids []uint64
		for _, event := range events {
			ids = append(ids, event.ID)
		}
		assert.Equal(t, tc.want, ids, "%+v", tc)
	}
}

func TestAnErrantFileArrivesWholeOrFails(t *testing.T) {
	m := newMember(t)
	var file bytes.Buffer
	require.NoError(t, m.client.ErrantFile(t.Context(), "db1", "", &file))
	assert.Equal(t, "\xfebin", file.String())
	assert.ErrorIs(t, m.client.ErrantFile(t.Context(), "db1", "short", io.Discard), io.ErrUnexpectedEOF)
}

func TestALoadBalancerNeedsNoTokenTLSOrHost(t *testing.T) {
	for _, token := range []string{"", "t"} {
		m := newMember(t, withToken(token), func(o *Options) {
			o.RequireTLS, o.Upgrading = token != "", func() bool { return false }
		})
		ask := func(method, path string) *httptest.ResponseRecorder {
			// The handler is called directly. NewRequest gives the caller an address beyond loopback.
			request, reply := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
			request.Host = ""
			m.Config.Handler.ServeHTTP(reply, request)
			return reply
		}
		assert.Equal(t, http.StatusOK, ask("OPTIONS", "/instances/db1/writable").Code)
		assert.Equal(t, http.StatusOK, ask("HEAD", "/instances/db2/readable").Code)
		assert.Equal(t, http.StatusOK, ask("GET", "/instances/db3/readable?prefer=replicas").Code)
		assert.Equal(t, http.StatusServiceUnavailable, ask("GET", "/instances/-/writable").Code)
		assert.Equal(t, []any{"db1", "db2", false, "db3", true}, m.arguments())

		m.onCall(func(context.Context, string) error { return errors.New("it is a replica") })
		reply := ask("GET", "/instances/db2/writable")
		assert.Equal(t, http.StatusServiceUnavailable, reply.Code)
		assert.JSONEq(t, `{"status":"not writable","message":"it is a replica"}`, reply.Body.String())
		assert.Empty(t, m.log())
		assert.Equal(t, http.StatusForbidden, ask("GET", "/instances").Code)
	}
}

func TestAnAppliersErrorIsWithheldFromACopy(t *testing.T) {
	const text = "db2: its " + types.ApplierStopped + "Duplicate entry 'alice'"
	events := []types.Event{{Message: text, Evidence: []string{"db3 is ok", text}}}
	for _, data := range []any{
		events, []types.Instance{{LastError: text, NotCandidate: text}},
		types.Policy{ReadyReason: text}, types.FailoverStatus{LastError: text, Warnings: []string{text}},
	} {
		shown, err := json.Marshal(withhold(data))
		require.NoError(t, err)
		assert.Contains(t, string(shown), "db2: its applier has stopped: "+withheldError)
		assert.NotContains(t, string(shown), "alice")
	}
	assert.Equal(t, text, events[0].Evidence[1])
}
