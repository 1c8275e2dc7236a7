package api

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"binraft/api/types"
)

// fakeAccess has a named token for each role and channel. Its name is ROLE or ROLE.CHANNEL, and its secret secretOf that.
type fakeAccess struct {
	root, read string
	outOfTouch error
}

func secretOf(name string) string { return "s3cret-" + name }

func (a fakeAccess) RootToken() string { return a.root }

func (a fakeAccess) Current() error { return a.outOfTouch }

func (a fakeAccess) Identify(secret string) (types.Caller, error) {
	name, named := strings.CutPrefix(secret, secretOf(""))
	role, channel, _ := strings.Cut(name, ".")
	switch {
	case a.root == "" || secret == a.root:
		return types.Caller{Name: types.RootCaller, Role: types.RoleAdmin}, nil
	case a.read != "" && secret == a.read:
		return types.Caller{Name: types.ReadCaller, Role: types.RoleViewer}, nil
	case named && slices.Contains(types.Roles(), role):
		return types.Caller{Name: name, Role: role, Channel: channel, ID: "ID"}, nil
	}
	return types.Caller{}, types.Errorf(http.StatusUnauthorized, "the token is missing or wrong")
}

func (a fakeAccess) Vouched(_ context.Context, voucher string) (types.Caller, error) {
	name, id, _ := strings.Cut(voucher, "/")
	if caller, err := a.Identify(secretOf(name)); err == nil && caller.ID == id {
		return caller, nil
	}
	return types.Caller{Name: name}, types.Errorf(http.StatusForbidden, "the token has been revoked")
}

// placedChannel is what a member knows of a channel.
type placedChannel struct {
	backends  *Backends
	elsewhere []string
}

func (m *member) place(name string, channel placedChannel) {
	m.locked(func() {
		if m.channels == nil {
			m.channels = map[string]placedChannel{}
		}
		m.channels[name] = channel
	})
}

// host gives m a channel, and returns its backend.
func (m *member) host(name string, leader *member) *member {
	backend := &member{Server: m.Server, leader: leader.URL}
	m.place(name, placedChannel{backends: backend.backends()})
	return backend
}

// fleet has the channel orders on two of its three members. The third relays to the follower, which forwards to the leader.
type fleet struct {
	leader, follower, outsider *member
	// orders and ordersFollower are the channel's backends on the first two.
	orders, ordersFollower *member
}

func newFleet(t *testing.T) fleet {
	f := fleet{leader: newLeader(t, withReadToken), follower: newMember(t, withReadToken), outsider: newMember(t, withReadToken)}
	f.follower.follow(f.leader.URL)
	f.outsider.follow(f.leader.URL)
	f.orders, f.ordersFollower = f.leader.host("orders", f.leader), f.follower.host("orders", f.leader)
	f.outsider.place("orders", placedChannel{elsewhere: []string{f.follower.URL}})
	return f
}

func (f fleet) members() []*member { return []*member{f.leader, f.follower, f.outsider} }

// called has the calls that any backend has had.
func (f fleet) called() (calls []string) {
	for _, m := range append(f.members(), f.orders, f.ordersFollower) {
		calls = append(calls, m.called()...)
	}
	return calls
}

// records stops the members, as a handler records after it has answered.
func (f fleet) records() (all []types.AuditRecord) {
	for _, m := range slices.Backward(f.members()) {
		m.Close()
		m.locked(func() { all = append(all, m.trail...) })
	}
	return all
}

func (m *member) Find(name string) (*Backends, []string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if channel, known := m.channels[name]; known {
		return channel.backends, channel.elsewhere, nil
	}
	return nil, nil, types.NoChannel(name)
}

// AccountsChannel takes an account named USER@CHANNEL for that channel's.
func (m *member) AccountsChannel(account string) string {
	_, channel, _ := strings.Cut(account, "@")
	return cmp.Or(channel, types.DefaultChannel)
}

func (m *member) Channels(ctx context.Context) ([]types.Channel, error) {
	return nil, m.record(ctx, "Channels")
}

func (m *member) Channel(ctx context.Context, name string) (types.Channel, error) {
	return types.Channel{Name: name}, m.record(ctx, "Channel", name)
}

func (m *member) AllUsers(ctx context.Context) ([]types.User, error) {
	return nil, m.record(ctx, "AllUsers")
}

func (m *member) SetChannel(ctx context.Context, name string, req types.ChannelRequest) (types.Channel, error) {
	return types.Channel{Name: name}, m.record(ctx, "SetChannel", name, req)
}

func (m *member) RemoveChannel(ctx context.Context, name string, req types.RemoveChannelRequest) (types.Channel, error) {
	return types.Channel{Name: name}, m.record(ctx, "RemoveChannel", name, req)
}

func (m *member) Tokens(ctx context.Context) ([]types.Token, error) {
	return nil, m.record(ctx, "Tokens")
}

func (m *member) RootTokens(ctx context.Context) ([]types.RootToken, error) {
	return nil, m.record(ctx, "RootTokens")
}

func (m *member) Authority(ctx context.Context) (types.Authority, error) {
	return types.Authority{}, m.record(ctx, "Authority")
}

func (m *member) CreateToken(ctx context.Context, wanted types.Caller, expires time.Time) (types.Token, error) {
	return types.Token{Caller: wanted, Secret: secretOf(wanted.Name)}, m.record(ctx, "CreateToken", wanted, expires)
}

func (m *member) RevokeToken(ctx context.Context, name string) error {
	return m.record(ctx, "RevokeToken", name)
}

func (m *member) Record(record types.AuditRecord) {
	m.locked(func() { m.trail = append(m.trail, record) })
}

func (m *member) Refuse(record types.AuditRecord) (time.Duration, bool) {
	m.Record(record)
	return 0, true
}

func (m *member) Audit(ctx context.Context, query types.AuditQuery) (types.Audit, error) {
	return types.Audit{}, m.record(ctx, "Audit", query)
}

func (m *member) Sessions(ctx context.Context) ([]types.Session, error) {
	return nil, m.record(ctx, "Sessions")
}

func (m *member) EndSession(ctx context.Context, id uint32) (types.Session, error) {
	return types.Session{ID: id}, m.record(ctx, "EndSession", id)
}

// callersAddress is where the calls of ask come from.
const callersAddress = "192.0.2.1:1234"

// ask calls m's handler directly, as "METHOD /path BODY", with a token. Headers come in name, value pairs.
func (m *member) ask(token, call string, headers ...string) (int, string) {
	method, rest, _ := strings.Cut(call, " ")
	path, body, _ := strings.Cut(rest, " ")
	request, reply := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
	request.RemoteAddr = callersAddress
	request.Header.Set("Authorization", "Bearer "+token)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	m.Config.Handler.ServeHTTP(reply, request)
	return reply.Code, reply.Body.String()
}
