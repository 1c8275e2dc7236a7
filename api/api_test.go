package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/sslmode"
	"binraft/internal/trust"
	"binraft/internal/units"
)

func errOf[T any](_ T, err error) error { return err }

func TestEveryRouteRunsOnTheRightMember(t *testing.T) {
	ctx := t.Context()
	join := types.JoinRequest{Name: "n4", PeerURL: "http://n4:9696", AdminURL: "http://n4:9595", Learner: true}
	start := types.SyncerRequest{MySQLAddr: new("db1:3306"), MySQLPassword: new(""), SemiSync: new(false),
		BytesPerSecond: new(units.Size(0)), TLS: &types.TLS{Mode: sslmode.Required}, DryRun: true}
	user := types.UserRequest{Password: new(`<p&ss "wörd">`), Passthrough: new(false)}
	failover := types.FailoverRequest{MySQLAddr: "db2:3306", AdminUser: "root", AdminPassword: "x", Force: true}
	purge := types.PurgeRequest{Before: time.Date(2026, 1, 31, 8, 0, 0, 0, time.UTC), DryRun: true}
	retention := types.RetentionRequest{RetainAge: new(units.Duration(time.Hour)), HardCap: new(units.Size(0))}
	instance := types.InstanceRequest{MySQLAddr: "db2:3306", Priority: new(0), Maintenance: new(false)}
	policy := types.PolicyRequest{Auto: new(false), AdminPassword: new("x"), Cooldown: new(units.Duration(0))}
	router := types.RouterRequest{WriteAddr: new(":6446"), ReadAddr: new("")}
	rejoin := types.RejoinRequest{Clone: true}
	placed, confirmed := types.ChannelRequest{Members: &[]string{}, OnlyIf: types.IfNew}, types.RemoveChannelRequest{Confirm: "a"}
	const oddName = "a+b %ü?#"
	type client = *apiclient.Client
	const local, leaderRead, leaderChange = 0, 1, 2
	for _, tc := range []struct {
		backend string
		where   int
		call    func(client) error
		args    []any
	}{
		{"Cluster", local, func(c client) error { return errOf(c.Cluster(ctx)) }, nil},
		{"Members", local, func(c client) error { return errOf(c.Members(ctx)) }, nil},
		{"AllUsers", local, func(c client) error { return errOf(c.Users(ctx)) }, nil},
		{"Users", local, func(c client) error { return errOf(c.In(types.DefaultChannel).Users(ctx)) }, nil},
		{"Sessions", local, func(c client) error { return errOf(c.Sessions(ctx)) }, nil},
		{"EndSession", local, func(c client) error { return errOf(c.EndSession(ctx, "7")) }, []any{uint32(7)}},
		{"Channels", local, func(c client) error { return errOf(c.Fleet().Channels(ctx)) }, nil},
		{"Channel", local, func(c client) error { return errOf(c.Fleet().Channel(ctx, "a")) }, []any{"a"}},
		{"Tokens", local, func(c client) error { return errOf(c.Fleet().Tokens(ctx)) }, nil},
		{"RootTokens", local, func(c client) error { return errOf(c.Fleet().RootTokens(ctx)) }, nil},
		{"Authority", local, func(c client) error { return errOf(c.Fleet().Authority(ctx)) }, nil},
		{"Audit", local, func(c client) error { return errOf(c.Fleet().Audit(ctx, nil)) }, []any{types.AuditQuery{Limit: 100}}},
		{"SetChannel", leaderChange, func(c client) error { return errOf(c.Fleet().SetChannel(ctx, "a", placed)) }, []any{"a", placed}},
		{"RemoveChannel", leaderChange, func(c client) error { return errOf(c.Fleet().RemoveChannel(ctx, "a", confirmed)) }, []any{"a", confirmed}},
		{"CreateToken", leaderChange, func(c client) error {
			return errOf(c.Fleet().CreateToken(ctx, types.TokenRequest{Name: "ci", Role: " Viewer", Channel: "a"}))
		}, []any{types.Caller{Name: "ci", Role: types.RoleViewer, Channel: "a"}, time.Time{}}},
		{"RevokeToken", leaderChange, func(c client) error { return c.Fleet().RevokeToken(ctx, "ci") }, []any{"ci"}},
		{"BinlogFiles", local, func(c client) error { return errOf(c.BinlogFiles(ctx)) }, nil},
		{"ServerStatus", local, func(c client) error { return errOf(c.ServerStatus(ctx)) }, nil},
		{"StopServer", local, func(c client) error { return errOf(c.StopServer(ctx)) }, nil},
		{"StartServer", local, func(c client) error { return errOf(c.StartServer(ctx, types.ServerRequest{})) }, []any{""}},
		{"SyncerStatus", leaderRead, func(c client) error { return errOf(c.SyncerStatus(ctx)) }, nil},
		{"FailoverStatus", leaderRead, func(c client) error { return errOf(c.FailoverStatus(ctx)) }, nil},
		{"Retention", leaderRead, func(c client) error { return errOf(c.Retention(ctx)) }, nil},
		{"Events", local, func(c client) error { return errOf(c.Events(ctx, 0, 0)) }, nil},
		{"Router", local, func(c client) error { return errOf(c.Router(ctx)) }, nil},
		{"SetRouter", local, func(c client) error { return errOf(c.SetRouter(ctx, router)) }, []any{router}},
		{"ErrantFiles", local, func(c client) error { _, err := c.ErrantFiles(ctx); return err }, nil},
		{"OpenErrantFile", local, func(c client) error { return c.ErrantFile(ctx, "db1", "f", io.Discard) }, []any{"db1", "f"}},
		{"Instances", leaderRead, func(c client) error { return errOf(c.Instances(ctx)) }, nil},
		{"Policy", leaderRead, func(c client) error { return errOf(c.Policy(ctx)) }, nil},
		{"SetInstance", leaderChange, func(c client) error { return errOf(c.SetInstance(ctx, "db2", instance)) }, []any{"db2", instance}},
		{"RemoveInstance", leaderChange, func(c client) error { return c.RemoveInstance(ctx, "db2") }, []any{"db2"}},
		{"RejoinInstance", leaderChange, func(c client) error { return errOf(c.RejoinInstance(ctx, "db2", rejoin)) }, []any{"db2", rejoin}},
		{"DeleteErrantFile", leaderChange, func(c client) error { return c.DeleteErrantFile(ctx, "db2", "f") }, []any{"db2", "f"}},
		{"SetPolicy", leaderChange, func(c client) error { return errOf(c.SetPolicy(ctx, policy)) }, []any{policy}},
		{"AddMember", leaderChange, func(c client) error { return errOf(c.AddMember(ctx, join)) }, []any{join}},
		{"Join", leaderChange, func(c client) error { return errOf(c.Join(ctx, join)) }, []any{join}},
		{"UpdateMember", leaderChange, func(c client) error {
			return errOf(c.UpdateMember(ctx, types.UpdateMemberRequest{Name: "n2", NewPeerURL: "HTTP://N2:1/"}))
		}, []any{"n2", "http://n2:1"}},
		{"RemoveMember", leaderChange, func(c client) error { return errOf(c.RemoveMember(ctx, "n2")) }, []any{"n2"}},
		{"ReplaceMember", leaderChange, func(c client) error { return errOf(c.ReplaceMember(ctx, "n2")) }, []any{"n2"}},
		{"TransferLeader", leaderChange, func(c client) error { return errOf(c.TransferLeader(ctx, "n2")) }, []any{"n2"}},
		{"StartSyncer", leaderChange, func(c client) error { return errOf(c.StartSyncer(ctx, start)) }, []any{start}},
		{"StopSyncer", leaderChange, func(c client) error { return errOf(c.StopSyncer(ctx)) }, nil},
		{"SetUser", leaderChange, func(c client) error { return errOf(c.SetUser(ctx, oddName, user)) }, []any{oddName, user}},
		{"DeleteUser", leaderChange, func(c client) error { return c.DeleteUser(ctx, oddName) }, []any{oddName}},
		{"Failover", leaderChange, func(c client) error { return errOf(c.Failover(ctx, failover)) }, []any{failover}},
		{"AbortFailover", leaderChange, func(c client) error { return errOf(c.AbortFailover(ctx)) }, nil},
		{"Purge", leaderChange, func(c client) error { return errOf(c.Purge(ctx, purge)) }, []any{purge}},
		{"SetRetention", leaderChange, func(c client) error { return errOf(c.SetRetention(ctx, retention)) }, []any{retention}},
	} {
		t.Run(tc.backend, func(t *testing.T) {
			leader, follower := newLeader(t, withToken("t")), newMember(t, withToken("t"))
			follower.follow(leader.URL)
			require.NoError(t, tc.call(apiclient.New(follower.URL, "t", &trust.Dialer{})))
			ran, other := leader, follower
			if tc.where == local {
				ran, other = follower, leader
			}
			assert.Contains(t, ran.called(), tc.backend)
			assert.Equal(t, tc.args, ran.arguments())
			if tc.where == leaderChange {
				assert.Equal(t, []string{"Sync"}, other.called())
			} else {
				assert.Empty(t, other.called())
			}
		})
	}
}

func TestKingbusRequestsAndReplies(t *testing.T) {
	m := newLeader(t)
	status, _ := m.send(t, "PUT", "/binlog/syncer/start", "\ufeff"+`{"syncer_id":7, "syncer_uuid":"3E11FA47-71CA-11E1-9E33-C80AA9429562",
		"mysql_addr":"10.0.0.9:3306", "mysql_user":"repl", "mysql_password":"pw", "semi_sync":false}`+"\r\n",
		"Content-Type", "application/x-www-form-urlencoded")
	require.Equal(t, http.StatusOK, status)
	assert.Equal(t, []any{types.SyncerRequest{SyncerID: new(uint32(7)), SyncerUUID: new("3e11fa47-71ca-11e1-9e33-c80aa9429562"),
		MySQLAddr: new("10.0.0.9:3306"), MySQLUser: new("repl"), MySQLPassword: new("pw"), SemiSync: new(false)}}, m.arguments())

	status, body := m.send(t, "DELETE", "/members", `{"name":"n2","peer_url":"http://127.0.0.1:1"}`)
	assert.Equal(t, http.StatusConflict, status, body)
	assert.NotContains(t, m.called(), "RemoveMember")
	_, body = m.send(t, "DELETE", "/members", `{"name":"n2","peer_url":"http://127.0.0.1:9697"}`)
	assert.Equal(t, `{"message":"success","data":[{"Id":9007199254740991,"name":"n2",`+
		`"peerURLs":["http://127.0.0.1:9697"],"adminURLs":[],"learner":false}]}`, body)

	_, body = m.send(t, "GET", "/binlog/server/status", "")
	assert.JSONEq(t, `{"message":"success","data":{"addr":"","status":"","current_gtid":"","executed_gtid_set":"",
		"purged_gtid_set":"","last_binlog_file":"","last_file_position":0,"slaves":[]}}`, body)
	_, body = m.send(t, "GET", "/users", "")
	assert.JSONEq(t, `{"message":"success","data":[]}`, body)
	_, body = m.send(t, "DELETE", "/users/u", "")
	assert.JSONEq(t, `{"message":"success","data":""}`, body)
}

func TestBadRequestsNameTheCauseAndNoValue(t *testing.T) {
	m := newLeader(t)
	const start = "PUT /binlog/syncer/start"
	for _, tc := range []struct {
		route, body string
		status      int
		want        string
	}{
		{start, `{"mysql_password":hunter2}`, 400, "offset 19"},
		{start, `{"mysql_password":"hunter2"`, 400, "offset 27"},
		{start, `{"mysql_password":"hunter2"} {}`, 400, "offset 30"},
		{start, `mysql_password=hunter2`, 400, "offset 1"},
		{start, `["hunter2"]`, 400, "JSON object"},
		{start, `null`, 400, "JSON object"},
		{start, "{\"mysql_password\":\"hunter2\xff\"}", 400, "UTF-8"},
		{start, `{"password":"hunter2"}`, 400, `"password": did you mean "mysql_password"`},
		{start, `{"semi_sync":"hunter2"}`, 400, `"semi_sync" must be true or false`},
		{start, `{"mysql_password":["hunter2"]}`, 400, `"mysql_password" must be a string`},
		{start, `{"syncer_id":4294967296}`, 400, `"syncer_id" must be a whole number`},
		{start, `{"dry_run":true,"dry_run":false}`, 400, `"dry_run" is given twice`},
		{start, `{"dry_run":true,"DRY_RUN":false}`, 400, `"dry_run" is given twice`},
		{start, `{"tls":{"key":"hunter2","key":""}}`, 400, `"tls.key" is given twice`},
		{start, `{"dryrun":true}`, 400, `"dryrun": did you mean "dry_run"`},
		{start, `{"Semi_Sync":1}`, 400, `"semi_sync" must be true or false`},
		{start, `{"mysql_password":"hunter2\ud83d"}`, 400, "half of a UTF-16 surrogate pair"},
		{start, `{"mysql_addr":"root:hunter2@db:3306"}`, 400, `"mysql_addr": want HOST:PORT`},
		{start, `{"mysql_addr":""}`, 400, `"mysql_addr" is required`},
		{start, `{"mysql_user":"a\u0000"}`, 400, `"mysql_user"`},
		{start, `{"syncer_uuid":"hunter2"}`, 400, `"syncer_uuid"`},
		{start, `{"start_from":"hunter2"}`, 400, `"start_from"`},
		{start, `{"accept_missing":"hunter2"}`, 400, `"accept_missing"`},
		{start, `{"bytes_per_second":-1}`, 400, `"bytes_per_second"`},
		{start, `{"tls":"hunter2"}`, 400, `"tls.mode"`},
		{start, `{"tls":{"pem":"hunter2"}}`, 400, `"tls"`},
		{start, `{"tls":"verify_ca"}`, 400, `"tls.ca" is required`},
		{start, `{"tls":{"ca":"/etc/hunter2.pem"}}`, 400, "not a path"},
		{start, `{"tls":{"mode":"required","ca":"x"}}`, 400, "would not be used"},
		{start, `{"tls":{"key":"hunter2"}}`, 400, `"tls.key"`},
		{start, `{"mysql_password":"` + strings.Repeat("x", maxBodyBytes) + `"}`, 413, "1 MiB"},
		{"PUT /binlog/syncer/stop", `{"dry_run":true}`, 400, "takes none"},
		{"POST /members", `{"peer_url":"http://a:1"}`, 400, `"name" is required`},
		{"POST /members", `{"name":"a b","peer_url":"http://a:1"}`, 400, `"name"`},
		{"POST /members", `{"name":"a","peer_url":"http://u:hunter2@a:1"}`, 400, `"peer_url"`},
		{"PUT /members", `{"name":"a"}`, 400, `"new_peer_url" is required`},
		{"POST /leader", ``, 400, `"name" is required`},
		{"PUT /users/u", `{"password":""}`, 400, `"password"`},
		{"PUT /users/u", `{"auth_plugin":"hunter2"}`, 400, `"auth_plugin"`},
		{"PUT /users/" + strings.Repeat("u", 33), `{"password":"hunter2"}`, 400, "32 characters"},
		{"PUT /binlog/server/start", `{"password":"hunter2"}`, 400, `"user" is required`},
		{"PUT /binlog/server/start", `{"addr":":3390","user":"u","password":"hunter2"}`, 400, "--token"},
		{"POST /failover", `{"mysql_addr":"db:1","admin_password":"hunter2"}`, 400, `"admin_user"`},
		{"POST /failover", `{"mysql_addr":"db:1","instance":"db1"}`, 400, "not both"},
		{"POST /failover", `{"instance":"db 1"}`, 400, `"instance"`},
		{"POST /failover", `{"mysql_addr":" "}`, 400, "HOST:PORT"},
		{"PUT /instances/-db", `{"mysql_addr":"db:1"}`, 400, "the instance's name"},
		{"PUT /instances/db1", `{"mysql_addr":"hunter2"}`, 400, "HOST:PORT"},
		{"PUT /instances/db1", `{"priority":101}`, 400, "to 100"},
		{"PUT /instances/db1", `{"priority":-1}`, 400, "to 100"},
		{"PUT /instances/db1", `{"priority":1.5}`, 400, "a whole number"},
		{"POST /instances/db1/rejoin?clone=true", ``, 400, "no query"},
		{"GET /instances/db1/errant?file=a%2Fb", ``, 400, "errant_files"},
		{"POST /failover", `{"mysql_addr":""}`, 400, "leave both out"},
		{"POST /failover", `{"instance":"","force":true}`, 400, "leave both out"},
		{"GET /instances/db1/errant?name=f", ``, 400, "takes file"},
		{"DELETE /instances/db1/errant/.f", ``, 400, "errant_files"},
		{"GET /instances/db1/readable?prefer=replica", ``, 400, "want replicas"},
		{"PUT /failover/policy", `{"ready":true}`, 400, "at least one"},
		{"PUT /failover/policy", `{"detect_after":"499ms"}`, 400, "500ms to 10m"},
		{"PUT /failover/policy", `{"detect_after":"10m1s"}`, 400, "500ms to 10m"},
		{"PUT /failover/policy", `{"detect_after":3}`, 400, `"detect_after" must be a duration`},
		{"PUT /failover/policy", `{"cooldown":"31d"}`, 400, "0 to 30d"},
		{"PUT /failover/policy", `{"max_lag":0}`, 400, "1s to 24h"},
		{"PUT /failover/policy", `{"rebuild":"hunter2"}`, 400, "never or clone"},
		{"PUT /failover/policy", `{"password":"hunter2"}`, 400, `did you mean "admin_password"`},
		{"GET /events?limit=0", ``, 400, "a number of events"},
		{"GET /events?after=-1", ``, 400, "the id of an event"},
		{"PUT /router", `{}`, 400, `"write_addr" or "read_addr"`},
		{"PUT /router", `{"read_addr":"6447"}`, 400, "HOST:PORT"},
		{"PUT /router", `{"write_addr":":6446"}`, 400, "--token"},
		{"PUT /router", `{"write_addr":"localhost:1","read_addr":"LOCALHOST:1"}`, 400, "its own address"},
		{"POST /binlog/purge", `{}`, 400, "exactly one"},
		{"POST /binlog/purge", `{"before":"2026-01-31"}`, 400, "with its zone"},
		{"POST /binlog/purge?dry_run=hunter2", `{"to":"f"}`, 400, "no query"},
		{"PUT /binlog/retention", `{"retain_age":7}`, 400, `"retain_age" must be a duration`},
		{"PUT /binlog/retention", `{}`, 400, "at least one"},
		{"PUT /channels/-a", ``, 400, "the channel's name"},
		{"PUT /channels/a", `{"only_if":"hunter2"}`, 400, "new or exists"},
		{"PUT /channels/a", `{"members":["hunter2!"]}`, 400, `"members"`},
		{"PUT /users/u", `{"channel":"hunter2!"}`, 400, "the channel's name"},
		{"PUT /channels/default/users/u", `{"channel":"a"}`, 400, "another channel"},
		{"POST /tokens", `{"name":"ci","role":"hunter2"}`, 400, `"role"`},
		{"POST /tokens", `{"name":"(root)","role":"admin"}`, 400, `"name"`},
		{"POST /tokens", `{"name":"ci","role":"admin","channel":"hunter2!"}`, 400, `"channel"`},
		{"POST /tokens", `{"name":"ci","role":"admin","expires":"hunter2"}`, 400, `"expires"`},
		{"POST /tokens", `{"name":"ci","role":"admin","expires":"2001-01-01T00:00:00Z"}`, 400, "not in the future"},
		{"DELETE /sessions/0", ``, 400, "the id of a session"},
		{"GET /audit?kind=hunter2", ``, 400, "want one of"},
		{"GET /audit?channel=hunter2!", ``, 400, "channel: want"},
		{"GET /audit?since=hunter2", ``, 400, "with its zone"},
		{"GET /audit?limit=10001", ``, 400, "at most 10000"},
		{"GET /nothing", ``, 404, "no such route"},
		{"POST /binlog/syncer/start", ``, 405, "takes PUT"},
	} {
		method, path, _ := strings.Cut(tc.route, " ")
		status, body := m.send(t, method, path, tc.body)
		assert.Equal(t, tc.status, status, "%s %.80s", tc.route, tc.body)
		assert.Contains(t, messageOf(t, body), tc.want)
		assert.NotContains(t, body, "hunter2")
	}
	assert.Empty(t, m.called())
	assert.NotContains(t, m.log(), "hunter2")
}

func TestBackendErrorsKeepTheirStatusThroughAFollower(t *testing.T) {
	leader, follower := newLeader(t), newMember(t)
	follower.follow(leader.URL)
	for status, cause := range map[int]error{
		409: fmt.Errorf("removing n2: %w", types.Conflict("no quorum would be left")),
		500: errors.New("disk failure"),
		504: context.DeadlineExceeded,
	} {
		leader.onCall(func(context.Context, string) error { return cause })
		_, err := follower.client.RemoveMember(t.Context(), "n2")
		assert.Equal(t, &types.Error{Status: status, Message: cause.Error()}, err)
	}
	assert.Len(t, leader.called(), 3)
	assert.Empty(t, follower.called())
}

func TestPanicIsAnErrorReply(t *testing.T) {
	m := newLeader(t)
	m.onCall(func(context.Context, string) error { panic("broken invariant") })
	_, err := m.client.Members(t.Context())
	assert.Equal(t, http.StatusInternalServerError, types.StatusOf(err))
	assert.Contains(t, m.log(), "broken invariant")
}

func TestToken(t *testing.T) {
	m := newLeader(t, withToken("s3cret"))
	for header, want := range map[string]int{"": 401, "s3cret": 401, "Basic s3cret": 401, "Bearer s3cre": 401, "Bearer s3cret": 200, "bearer s3cret": 200} {
		status, _ := m.send(t, "GET", "/members", "", "Authorization", header, "Host", "n1.example:9595")
		assert.Equal(t, want, status, header)
	}
	assert.Len(t, m.called(), 2)
	assert.NotContains(t, m.log(), "s3cre")

	assert.NoError(t, m.client.Healthy(t.Context()))
	assert.NoError(t, m.client.Ready(t.Context()))
	m.locked(func() { m.notReady = errors.New("leader: none elected") })
	assert.Equal(t, &types.Error{Status: 503, Message: "leader: none elected"}, m.client.Ready(t.Context()))
}

func TestWithoutATokenForeignSitesAreRefused(t *testing.T) {
	m := newLeader(t)
	for _, tc := range []struct {
		header, value string
		want          int
	}{
		{"Host", "localhost:9595", 200}, {"Host", "[::1]:9595", 200}, {"Origin", m.URL, 200},
		{"Host", "site.example:9595", 403}, {"Host", "127.0.0.1.site.example", 403},
		{"Origin", "http://site.example", 403}, {"Origin", "http://127.0.0.1:1", 403}, {"Origin", "null", 403},
	} {
		status, _ := m.send(t, "PUT", "/binlog/syncer/stop", "", tc.header, tc.value)
		assert.Equal(t, tc.want, status, tc.value)
	}
	assert.Len(t, m.called(), 3)
}

func TestChangesAreLoggedWithoutBodies(t *testing.T) {
	m := newLeader(t)
	_, err := m.client.SetUser(t.Context(), "replica", types.UserRequest{Password: new("hunter2")})
	require.NoError(t, err)
	m.Close() // waits for the handler, which logs last
	assert.Regexp(t, `level=info .*caller="127.0.0.1:\d+" method=PUT route=/users/replica status=200`, m.log())
	assert.NotContains(t, m.log(), "hunter2")
}

func FuzzDecodeObject(f *testing.F) {
	for _, seed := range []string{``, `{}`, `{"mysql_addr":"a:1","tls":{"mode":"required"},"bytes_per_second":"1MiB"}`, `{"tls":true,"x":[`, `{"SEMI_SYNC":null}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var req types.SyncerRequest
		err := decodeObject(data, &req)
		if err == nil {
			err = checkSyncer(&req)
		}
		if err != nil {
			require.Equal(t, http.StatusBadRequest, types.StatusOf(err))
			require.Less(t, len(err.Error()), 2000)
		}
	})
}
