package api

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

// right is what a route needs: a role, or none, and what openapi.yaml calls x-channel-tokens.
type right struct{ role, channelTokens string }

// rights names every route, so that the author of a new one has to decide who may call it.
func rights() map[string]right {
	all := map[string]right{}
	for needed, routes := range map[right]string{
		{}: `GET / /console/{file} /healthz /readyz /instances/{name}/writable /instances/{name}/readable
			HEAD /healthz /readyz /instances/{name}/writable /instances/{name}/readable
			OPTIONS /instances/{name}/writable /instances/{name}/readable`,
		{"viewer", ""}: `GET /cluster /overview /binlog/syncer/status /binlog/server/status /sessions /failover /failover/policy
			/instances /errant /events /router /binlog/files /binlog/archive /binlog/locate /binlog/export /binlog/retention
			/binlog/holds /jobs /jobs/{name} /subscriptions /subscriptions/{name}`,
		{"viewer", "filtered"}: `GET /members /channels /channels/{name} /users /metrics /openapi.yaml /authority /whoami`,
		{"consumer", ""}:       `POST /subscriptions/{name}/get /subscriptions/{name}/ack /subscriptions/{name}/rollback`,
		{"operator", ""}: `GET /binlog/files/{name} /instances/{name}/errant
			POST /leader /failover /instances/{name}/rejoin /binlog/purge /jobs/{name}/pause /jobs/{name}/resume /jobs/{name}/resync
			PUT /binlog/syncer/start /binlog/syncer/stop /failover/policy /instances/{name} /router /binlog/retention
			/binlog/holds/{name} /jobs/{name} /subscriptions/{name}
			DELETE /sessions/{name} /failover /instances/{name} /instances/{name}/errant/{file} /binlog/holds/{name}
			/jobs/{name} /subscriptions/{name}`,
		{"operator", "filtered"}: `PUT /users/{name} DELETE /users/{name}`,
		{"operator", "refused"}:  `PUT /binlog/server/start /binlog/server/stop`,
		{"admin", "filtered"}:    `GET /tokens /audit POST /tokens DELETE /tokens/{name}`,
		{"admin", "refused"}: `GET /root-token /debug/pprof/{name} POST /members /members/join /members/replace
			PUT /members /channels/{name} DELETE /members /channels/{name}`,
	} {
		var method string
		for word := range strings.FieldsSeq(routes) {
			if word[0] == '/' {
				all[method+" "+word] = needed
			} else {
				method = word
			}
		}
	}
	return all
}

// allRoutes returns those that name no channel, and those under /channels/NAME.
func allRoutes() (unprefixed, prefixed []string) {
	parameter := regexp.MustCompile(`[:*](\w+)`)
	list := func(engine http.Handler) (routes []string) {
		for _, r := range engine.(*gin.Engine).Routes() {
			if r.Path != "/channels/:name/*rest" {
				routes = append(routes, r.Method+" "+parameter.ReplaceAllString(r.Path, "{$1}"))
			}
		}
		return routes
	}
	opts := new(member).options()
	opts.Logger = logrus.New()
	return list(New(opts)), list(newChannelEngine(opts, opts.Backends, "orders"))
}

func TestEveryRouteTakesExactlyItsRolesAndChannels(t *testing.T) {
	unprefixed, prefixed := allRoutes()
	rights, roles := rights(), []string{"", "viewer", "consumer", "operator", "admin"}
	require.ElementsMatch(t, unprefixed, slices.Collect(maps.Keys(rights)))
	f := newFleet(t)
	for _, m := range f.members() {
		m.host("billing", m)
	}
	walk := func(m *member, prefix, routesChannel string, routes []string, token, role, channel string) {
		for _, route := range routes {
			needed := rights[route]
			allowed := slices.Index(roles, role) >= slices.Index(roles, needed.role)
			switch {
			case needed.role == "" || channel == "":
			case needed.channelTokens == "refused":
				allowed = false
			case route == "GET /channels/{name}":
				allowed = allowed && channel == "orders"
			case needed.channelTokens == "" || prefix != "":
				allowed = allowed && channel == routesChannel
			}
			call, before := strings.NewReplacer(" ", " "+prefix, "{name}", "orders", "{file}", "f").Replace(route), len(f.called())
			status, body := m.ask(token, call)
			refused := status == http.StatusForbidden || status == http.StatusUnauthorized
			// A member without the channel refuses the routes of its own ports, whatever the role.
			ownPorts := m == f.outsider && status == http.StatusConflict && routesChannel == "orders" && channel != "default" && channel != "billing"
			assert.True(t, allowed != refused || ownPorts, "%s with %q: %d %s", call, token, status, body)
			if !allowed {
				assert.Len(t, f.called(), before, "%s with %q has reached a backend", call, token)
			}
		}
	}
	everywhere := func(token, role, channel string) {
		walk(f.follower, "", "default", unprefixed, token, role, channel)
		walk(f.leader, "/channels/default", "default", prefixed, token, role, channel)
		for _, m := range f.members() {
			walk(m, "/channels/orders", "orders", prefixed, token, role, channel)
		}
	}
	everywhere("", "", "")
	everywhere("wrong", "", "")
	everywhere("read", "viewer", "")
	everywhere("full", "admin", "")
	for _, role := range roles[1:] {
		everywhere(secretOf(role), role, "")
		for _, channel := range []string{"default", "orders", "billing"} {
			everywhere(secretOf(role+"."+channel), role, channel)
		}
	}
}

func TestTheLeaderKnowsTheFirstCaller(t *testing.T) {
	f := newFleet(t)
	callers := make(chan types.Caller, 1)
	f.orders.onCall(func(ctx context.Context, _ string) error {
		callers <- types.CallerOf(ctx)
		return nil
	})
	for _, token := range []string{"full", "read", secretOf("consumer"), secretOf("viewer.orders")} {
		want, _ := fakeAccess{root: "full", read: "read"}.Identify(token)
		for _, m := range f.members() {
			status, body := m.ask(token, "GET /channels/orders/failover")
			require.Equal(t, http.StatusOK, status, body)
			assert.Equal(t, want, <-callers)
		}
	}
}

func TestAnAccountsRouteStaysInTheTokensChannel(t *testing.T) {
	f := newFleet(t)
	billing := f.leader.host("billing", f.leader)
	for _, m := range f.members() {
		for _, channel := range []string{"billing", "default"} {
			status, _ := m.ask(secretOf("admin.orders"), `PUT /users/u {"channel":"`+channel+`"}`)
			assert.Equal(t, http.StatusForbidden, status)
		}
		status, _ := m.ask(secretOf("admin.orders"), "DELETE /users/u@billing", forwardedHeader, "claimed")
		assert.Equal(t, http.StatusOK, status)
		status, _ = m.ask("full", `PUT /users/u@orders {"password":"p"}`)
		assert.Equal(t, http.StatusOK, status)
	}
	assert.Equal(t, slices.Repeat([]string{"DeleteUser", "SetUser"}, 3), f.orders.called())
	assert.Empty(t, billing.called())
	assert.Empty(t, f.leader.called())
}

func TestAChannelsTokenReadsOnlyItsOwnRecords(t *testing.T) {
	m := newLeader(t, withReadToken)
	for query, want := range map[string]int{"": 200, "?channel=": 200, "?channel=orders": 200, "?channel=default": 403} {
		status, _ := m.ask(secretOf("admin.orders"), "GET /audit"+query)
		assert.Equal(t, want, status, query)
	}
	assert.Equal(t, slices.Repeat([]any{types.AuditQuery{Channel: "orders", Limit: 100}}, 3), m.arguments())
}

func TestTheHeadersOfMembersNeedTheRootToken(t *testing.T) {
	for header, value := range map[string]string{
		callerHeader: "admin/ID", readOnlyHeader: "true", forwardedHeader: "claimed", relayedHeader: "claimed", types.RoutineHeader: "true",
	} {
		f := newFleet(t)
		holds := f.orders.backends()
		holds.Holds = acceptedHolds{}
		f.leader.place("orders", placedChannel{backends: holds})
		for _, m := range f.members() {
			status, body := m.ask(secretOf("operator.orders"), `PUT /channels/orders/binlog/holds/h {"gtid_set":""}`, header, value)
			assert.Equal(t, http.StatusOK, status, "%s: %s", header, body)
		}
		records := f.records()
		assert.Len(t, records, 3, header)
		for _, record := range records {
			assert.Equal(t, "operator.orders "+callersAddress, record.Who+" "+record.From, header)
		}
	}
}

func TestAMemberOutOfTouchLetsNamedTokensOnlyView(t *testing.T) {
	m := newLeader(t, func(o *Options) { o.Access = fakeAccess{root: "full", outOfTouch: errors.New("no quorum")} })
	for call, want := range map[string]int{"GET /cluster": 200, "PUT /binlog/syncer/stop": 503, "GET /instances/db1/errant": 503, "GET /tokens": 503} {
		status, _ := m.ask(secretOf("admin"), call)
		assert.Equal(t, want, status, call)
		status, _ = m.ask("full", call)
		assert.Equal(t, http.StatusOK, status, call)
	}
}
