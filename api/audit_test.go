package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

func TestACallIsRecordedOnceWhicheverMemberTakesIt(t *testing.T) {
	const orders = "/channels/orders"
	for _, tc := range []struct {
		who, call string
		fails     error
		want      string // kind, channel and status, or "" for no record
	}{
		{"operator.orders", "PUT " + orders + `/binlog/syncer/start {"mysql_password":"hunter2"}`, nil, "change orders 200"},
		{"operator.orders", "PUT " + orders + `/binlog/syncer/start {"password":"hunter2"}`, nil, "change orders 400"},
		{"operator.orders", "POST " + orders + "/failover", types.BadGateway("the source is down"), "change orders 502"},
		{"operator.orders", "POST " + orders + "/failover", forbidden("not with this token"), "refusal orders 403"},
		{"operator.orders", `PUT /users/u {"password":"hunter2"}`, nil, "change orders 200"},
		{"operator", `PUT /users/%75 {"password":"hunter2"}`, nil, "change default 200"},
		{"admin", `POST /tokens {"name":"ci","role":"viewer","channel":"orders"}`, nil, "change orders 200"},
		{"admin.orders", "DELETE /tokens/ci", nil, "change orders 200"},
		{"admin", "PUT /channels/billing", nil, "change billing 200"},
		{"admin", `DELETE /members {"name":"n2"}`, nil, "change  200"},
		{"operator.orders", "GET " + orders + "/instances/db1/errant?file=f", nil, "download orders 200"},
		{"operator.orders", "GET " + orders + "/instances/db1/errant?token=hunter2", nil, ""},
		{"viewer.orders", "GET " + orders + "/failover", nil, ""},
		{"viewer.orders", "GET " + orders + "/instances/db1/errant", nil, "refusal orders 403"},
		{"viewer.orders", "DELETE /users/u", nil, "refusal orders 403"},
		{"admin.billing", "POST " + orders + "/failover", nil, "refusal orders 403"},
		{"admin.orders", "GET /channels/default/users", nil, "refusal default 403"},
		{"admin.orders", "GET /channels/billing", nil, "refusal billing 403"},
		{"admin.orders", "GET /audit?channel=billing", nil, "refusal orders 403"},
		{"admin.orders", `PUT /users/u {"channel":"billing","password":"hunter2"}`, nil, "refusal billing 403"},
		{"", "POST " + orders + "/failover", nil, "refusal orders 401"},
	} {
		f := newFleet(t)
		f.orders.onCall(func(context.Context, string) error { return tc.fails })
		for _, m := range f.members() {
			m.ask(secretOf(tc.who), tc.call)
		}
		var got, want []string
		records := f.records()
		for _, r := range records {
			got = append(got, fmt.Sprintf("%s %s %d by %s from %s", r.Kind, r.Channel, r.Status, r.Who, r.From))
		}
		for _, m := range f.members() {
			assert.NotRegexp(t, "hunter2|s3cret", fmt.Sprint(records)+m.log(), tc.call)
			if tc.want != "" {
				want = append(want, fmt.Sprintf("%s by %s from %s", tc.want, tc.who, callersAddress))
			}
		}
		assert.Equal(t, want, got, tc.call)
	}
}

func TestAHoldThatAJobMovesIsNotRecordedByAnyPath(t *testing.T) {
	f := newFleet(t)
	backends := f.orders.backends()
	backends.Holds = acceptedHolds{}
	f.leader.place("orders", placedChannel{backends: backends})
	for _, m := range f.members() {
		status, body := m.ask("full", `PUT /channels/orders/binlog/holds/h {"gtid_set":""}`, types.RoutineHeader, "true")
		require.Equal(t, http.StatusOK, status, body)
	}
	assert.Empty(t, f.records())
}

type acceptedJobs struct{ unusedJobs }

type unusedJobs = Jobs

func (acceptedJobs) SubmitJob(context.Context, string, json.RawMessage) (types.Job, error) {
	return types.Job{}, nil
}

func TestARecordHasNoSecretOrRow(t *testing.T) {
	for call, want := range map[string]string{
		`PUT /users/u {"PAſſWORD":"hunter2","hosts":[ "10.%" ]}`:         `PUT /users/u password=(not shown) hosts=["10.%"]`,
		`PUT /failover/policy {"auto":true,"ready_reason":"'alice'"}`:    `PUT /failover/policy auto=true ready_reason=(not shown)`,
		`PUT /jobs/j {"target":"https://hook.example/?key=hunter2"}`:     `PUT /jobs/j target=(not shown)`,
		`PUT /binlog/syncer/start {"mysql_user":"u:hunter2\u0040db"}`:    `PUT /binlog/syncer/start mysql_user=(not shown)`,
		`PUT /binlog/syncer/start {"tls":{"server_name":"hunter2.org"}}`: `PUT /binlog/syncer/start tls=(not shown)`,
	} {
		m := newLeader(t, withReadToken, func(o *Options) { o.Jobs = acceptedJobs{} })
		m.ask("full", call)
		require.Len(t, m.trail, 1, call)
		assert.Equal(t, want, m.trail[0].What)
	}
}
