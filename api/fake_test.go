package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/units"
)

// member is a served handler over a backend that records its calls.
type member struct {
	*httptest.Server
	client *apiclient.Client

	mu       sync.Mutex
	leader   string
	notReady error
	calls    []string
	args     []any
	logged   bytes.Buffer
	hook     func(ctx context.Context, call string) error // decides each call's outcome
	trail    []types.AuditRecord
	channels map[string]placedChannel
}

func newMember(t *testing.T, change ...func(*Options)) *member {
	m := unstartedMember(t, change...)
	m.Start()
	m.client = apiclient.New(m.URL, "", nil)
	return m
}

func unstartedMember(t *testing.T, change ...func(*Options)) *member {
	m := &member{}
	log := logrus.New()
	log.SetOutput(m)
	log.SetLevel(logrus.DebugLevel)
	opts := m.options()
	opts.Logger = log
	for _, f := range change {
		f(&opts)
	}
	m.Server = httptest.NewUnstartedServer(New(opts))
	m.place(types.DefaultChannel, placedChannel{backends: opts.Backends})
	t.Cleanup(m.Close)
	return m
}

func (m *member) options() Options {
	return Options{Access: fakeAccess{}, Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}),
		Backends: m.backends(), Channels: m, Tokens: m, Audit: m}
}

// backends has m as those that it implements. The others panic at any call.
func (m *member) backends() *Backends {
	// The aliases keep the embedded fields from hiding the methods of the same names.
	type (
		holds         = Holds
		subscriptions = Subscriptions
		jobs          = Jobs
	)
	var others struct {
		Recovery
		Console
		holds
		subscriptions
		jobs
	}
	return &Backends{
		Node: m, Members: m, Syncer: m, Server: m, Users: m, Sessions: m, Failover: m, Binlog: m,
		Instances: m, Policy: m, Events: m, ErrantFiles: m, Router: m,
		Recovery: others, Console: others, Holds: others, Subscriptions: others, Jobs: others,
	}
}

func newLeader(t *testing.T, change ...func(*Options)) *member {
	m := newMember(t, change...)
	m.follow(m.URL)
	return m
}

func withToken(token string) func(*Options) {
	return func(o *Options) { o.Access = fakeAccess{root: token} }
}

func shortWait(o *Options) { o.LeaderWait = 150 * time.Millisecond }

func (m *member) locked(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *member) follow(url string) { m.locked(func() { m.leader = url }) }

func (m *member) onCall(hook func(context.Context, string) error) { m.locked(func() { m.hook = hook }) }

func (m *member) Write(p []byte) (n int, err error) {
	m.locked(func() { n, err = m.logged.Write(p) })
	return n, err
}

func (m *member) log() (text string) {
	m.locked(func() { text = m.logged.String() })
	return text
}

func (m *member) called() (calls []string) {
	m.locked(func() { calls = slices.Clone(m.calls) })
	return calls
}

func (m *member) arguments() (args []any) {
	m.locked(func() { args = slices.Clone(m.args) })
	return args
}

func (m *member) record(ctx context.Context, call string, args ...any) error {
	var hook func(context.Context, string) error
	m.locked(func() { m.calls, m.args, hook = append(m.calls, call), append(m.args, args...), m.hook })
	if hook == nil {
		return nil
	}
	return hook(ctx, call)
}

// send makes a raw request, as curl would. Headers come in name, value pairs.
func (m *member) send(t *testing.T, method, path, body string, headers ...string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, m.URL+path, strings.NewReader(body))
	require.NoError(t, err)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := m.Client().Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(text)
}

func messageOf(t *testing.T, body string) string {
	t.Helper()
	var reply types.Reply[any]
	require.NoError(t, json.Unmarshal([]byte(body), &reply), body)
	return reply.Message
}

func (m *member) Leader() (url string, local bool) {
	m.locked(func() { url = m.leader })
	return url, url == m.URL
}

func (m *member) Ready() (err error) {
	m.locked(func() { err = m.notReady })
	return err
}

func (m *member) Sync(ctx context.Context) error { return m.record(ctx, "Sync") }

func someMembers() []types.Member {
	return []types.Member{{ID: 1<<53 - 1, Name: "n2", PeerURLs: []string{"http://127.0.0.1:9697"}}}
}

func (m *member) Cluster(ctx context.Context) ([]types.ClusterMember, error) {
	return []types.ClusterMember{{ID: "1f", Name: "n2", IsLeader: true}}, m.record(ctx, "Cluster")
}

func (m *member) Members(ctx context.Context) ([]types.Member, error) {
	return someMembers(), m.record(ctx, "Members")
}

func (m *member) AddMember(ctx context.Context, req types.JoinRequest) ([]types.Member, error) {
	return someMembers(), m.record(ctx, "AddMember", req)
}

func (m *member) UpdateMember(ctx context.Context, name, url string) ([]types.Member, error) {
	return someMembers(), m.record(ctx, "UpdateMember", name, url)
}

func (m *member) RemoveMember(ctx context.Context, name string) ([]types.Member, error) {
	return someMembers(), m.record(ctx, "RemoveMember", name)
}

func (m *member) ReplaceMember(ctx context.Context, name string) ([]types.Member, error) {
	return someMembers(), m.record(ctx, "ReplaceMember", name)
}

func (m *member) Join(ctx context.Context, req types.JoinRequest) (json.RawMessage, error) {
	return json.RawMessage(`{"id":18446744073709551615}`), m.record(ctx, "Join", req)
}

func (m *member) TransferLeader(ctx context.Context, name string) error {
	return m.record(ctx, "TransferLeader", name)
}

func (m *member) StartSyncer(ctx context.Context, req types.SyncerRequest) (types.SyncerStatus, error) {
	return types.SyncerStatus{}, m.record(ctx, "StartSyncer", req)
}

func (m *member) StopSyncer(ctx context.Context) (types.SyncerStatus, error) {
	return types.SyncerStatus{}, m.record(ctx, "StopSyncer")
}

func (m *member) SyncerStatus(ctx context.Context) (types.SyncerStatus, error) {
	return types.SyncerStatus{Leader: m.URL}, m.record(ctx, "SyncerStatus")
}

func (m *member) StartServer(ctx context.Context, addr string) (types.ServerStatus, error) {
	return types.ServerStatus{Addr: addr}, m.record(ctx, "StartServer", addr)
}

func (m *member) StopServer(ctx context.Context) (types.ServerStatus, error) {
	return types.ServerStatus{}, m.record(ctx, "StopServer")
}

func (m *member) ServerStatus(ctx context.Context) (types.ServerStatus, error) {
	return types.ServerStatus{}, m.record(ctx, "ServerStatus")
}

func (m *member) Users(ctx context.Context) ([]types.User, error) { return nil, m.record(ctx, "Users") }

func (m *member) SetUser(ctx context.Context, name string, req types.UserRequest) (types.User, error) {
	return types.User{Name: name}, m.record(ctx, "SetUser", name, req)
}

func (m *member) DeleteUser(ctx context.Context, name string) error {
	return m.record(ctx, "DeleteUser", name)
}

func (m *member) Failover(ctx context.Context, req types.FailoverRequest) (types.FailoverStatus, error) {
	return types.FailoverStatus{}, m.record(ctx, "Failover", req)
}

func (m *member) AbortFailover(ctx context.Context) (types.FailoverStatus, error) {
	return types.FailoverStatus{}, m.record(ctx, "AbortFailover")
}

func (m *member) FailoverStatus(ctx context.Context) (types.FailoverStatus, error) {
	return types.FailoverStatus{}, m.record(ctx, "FailoverStatus")
}

func (m *member) BinlogFiles(ctx context.Context, _ types.FilePage) (iter.Seq[types.BinlogFile], error) {
	return func(func(types.BinlogFile) bool) {}, m.record(ctx, "BinlogFiles")
}

func (m *member) Purge(ctx context.Context, req types.PurgeRequest) (types.PurgeResult, error) {
	return types.PurgeResult{}, m.record(ctx, "Purge", req)
}

func (m *member) SetRetention(ctx context.Context, req types.RetentionRequest) (types.Retention, error) {
	return types.Retention{}, m.record(ctx, "SetRetention", req)
}

func (m *member) Retention(ctx context.Context) (types.Retention, error) {
	return types.Retention{}, m.record(ctx, "Retention")
}

func (m *member) Instances(ctx context.Context) ([]types.Instance, error) {
	return []types.Instance{{Name: "db1"}}, m.record(ctx, "Instances")
}

func (m *member) SetInstance(ctx context.Context, name string, req types.InstanceRequest) (types.Instance, error) {
	return types.Instance{Name: name}, m.record(ctx, "SetInstance", name, req)
}

func (m *member) RemoveInstance(ctx context.Context, name string) error {
	return m.record(ctx, "RemoveInstance", name)
}

func (m *member) RejoinInstance(ctx context.Context, name string, req types.RejoinRequest) (types.Instance, error) {
	return types.Instance{Name: name}, m.record(ctx, "RejoinInstance", name, req)
}

func (m *member) DeleteErrantFile(ctx context.Context, name, file string) error {
	return m.record(ctx, "DeleteErrantFile", name, file)
}

func (m *member) ErrantFiles(ctx context.Context) ([]types.ErrantFile, error) {
	return []types.ErrantFile{}, m.record(ctx, "ErrantFiles")
}

// OpenErrantFile has a file named "short", whose content ends before its size.
func (m *member) OpenErrantFile(ctx context.Context, instance, file string) (string, int64, io.ReadCloser, error) {
	const content = "\xfebin"
	size := int64(len(content))
	if file == "short" {
		size++
	}
	return "db1.000001", size, io.NopCloser(strings.NewReader(content)), m.record(ctx, "OpenErrantFile", instance, file)
}

func (m *member) Policy(ctx context.Context) (types.Policy, error) {
	second := units.Duration(time.Second)
	return types.Policy{Auto: true, AdminUser: "operator", DetectAfter: second, Rebuild: types.RebuildNever, MaxLag: second, ReadyReason: "no replica"},
		m.record(ctx, "Policy")
}

func (m *member) SetPolicy(ctx context.Context, req types.PolicyRequest) (types.Policy, error) {
	return types.Policy{}, m.record(ctx, "SetPolicy", req)
}

func (m *member) Events(ctx context.Context) ([]types.Event, error) {
	return []types.Event{{ID: 9}, {ID: 7}, {ID: 4}}, m.record(ctx, "Events")
}

func (m *member) Router(ctx context.Context) (types.Router, error) {
	return types.Router{}, m.record(ctx, "Router")
}

func (m *member) SetRouter(ctx context.Context, req types.RouterRequest) (types.Router, error) {
	return types.Router{}, m.record(ctx, "SetRouter", req)
}

func (m *member) Writable(instance string) error {
	return m.record(context.Background(), "Writable", instance)
}

func (m *member) Readable(instance string, preferReplicas bool) error {
	return m.record(context.Background(), "Readable", instance, preferReplicas)
}
