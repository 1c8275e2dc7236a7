package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/trust"
)

// scriptedLeaders names each URL as the leader once, and the last for good.
type scriptedLeaders struct {
	Node
	urls chan string
	last string
}

func leadersInTurn(urls ...string) func(*Options) {
	return func(o *Options) {
		s := scriptedLeaders{Node: o.Node, urls: make(chan string, len(urls)), last: urls[len(urls)-1]}
		for _, url := range urls {
			s.urls <- url
		}
		o.Node = s
	}
}

func (s scriptedLeaders) Leader() (string, bool) {
	select {
	case url := <-s.urls:
		return url, false
	default:
		return s.last, false
	}
}

// deadURL returns the URL of a member that has stopped.
func deadURL(t *testing.T) string {
	m := newMember(t)
	m.Close()
	return m.URL
}

func TestChangeOutlastsAnElection(t *testing.T) {
	leader, deposed := newLeader(t), newMember(t)
	deposed.follow(leader.URL)
	follower := newMember(t, leadersInTurn(deadURL(t), "", deposed.URL, leader.URL))
	require.NoError(t, follower.client.DeleteUser(t.Context(), "u"))
	assert.Equal(t, []string{"DeleteUser"}, leader.called())
	assert.Empty(t, deposed.called(), "a forwarded call is bounced, not forwarded again")
}

func TestErrNotLeaderIsRetriedAtTheNextLeader(t *testing.T) {
	next, first := newLeader(t), newLeader(t)
	first.onCall(func(_ context.Context, call string) error {
		if call == "Sync" {
			return context.DeadlineExceeded // must not undo the success
		}
		first.follow(next.URL)
		return types.ErrNotLeader
	})
	require.NoError(t, first.client.DeleteUser(t.Context(), "u"))
	assert.Equal(t, []string{"DeleteUser", "Sync"}, first.called())
	assert.Equal(t, []string{"DeleteUser"}, next.called())
}

func TestMembersThatNameEachOtherDoNotLoop(t *testing.T) {
	a, b := newMember(t, shortWait), newMember(t, shortWait)
	a.follow(b.URL)
	b.follow(a.URL)
	err := a.client.DeleteUser(t.Context(), "u")
	assert.Equal(t, http.StatusServiceUnavailable, types.StatusOf(err))
	assert.ErrorContains(t, err, "nothing was changed")
	assert.NotContains(t, a.log(), "forwarded_for")
}

func TestWithoutALeaderChangesFailAndStatusesAnswer(t *testing.T) {
	m := newMember(t, shortWait)
	for leader, cause := range map[string]string{"": "no leader is elected", deadURL(t): "cannot reach the leader"} {
		m.follow(leader)
		err := m.client.DeleteUser(t.Context(), "u")
		assert.Equal(t, http.StatusServiceUnavailable, types.StatusOf(err))
		assert.ErrorContains(t, err, cause)

		status, err := m.client.SyncerStatus(t.Context())
		require.NoError(t, err)
		assert.Equal(t, m.URL, status.Leader)
		assert.NoError(t, errOf(m.client.FailoverStatus(t.Context())))
		assert.NoError(t, errOf(m.client.Retention(t.Context())))
	}
	assert.NotContains(t, m.called(), "DeleteUser")
}

func TestChangeWithUnknownOutcomeIsNotResent(t *testing.T) {
	for name, lose := range map[string]func(*member){
		"the leader dies":  (*member).CloseClientConnections,
		"the leader hangs": func(*member) {},
	} {
		t.Run(name, func(t *testing.T) {
			old, next, follower := newLeader(t), newLeader(t), newMember(t, shortWait)
			follower.follow(old.URL)
			old.onCall(func(ctx context.Context, _ string) error {
				follower.follow(next.URL)
				lose(old)
				<-ctx.Done()
				return ctx.Err()
			})
			_, err := follower.client.Failover(t.Context(), types.FailoverRequest{MySQLAddr: "db2:3306"})
			assert.Equal(t, http.StatusBadGateway, types.StatusOf(err))
			assert.ErrorContains(t, err, "outcome is unknown")
			assert.Len(t, old.called(), 1)
			assert.Empty(t, next.called())
		})
	}
}

func TestStatusDoesNotHangWithTheLeader(t *testing.T) {
	leader, follower := newLeader(t), newMember(t, shortWait)
	follower.follow(leader.URL)
	leader.onCall(func(ctx context.Context, _ string) error {
		<-ctx.Done()
		return ctx.Err()
	})
	status, err := follower.client.SyncerStatus(t.Context())
	require.NoError(t, err)
	assert.Equal(t, follower.URL, status.Leader)
}

func TestFailoverHasNoTimeout(t *testing.T) {
	leader, follower := newLeader(t), newMember(t, func(o *Options) { o.LeaderWait = time.Nanosecond })
	follower.follow(leader.URL)
	leader.onCall(func(ctx context.Context, _ string) error {
		_, limited := ctx.Deadline()
		assert.False(t, limited)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(4 * leaderPoll):
			return nil
		}
	})
	assert.NoError(t, errOf(follower.client.Failover(t.Context(), types.FailoverRequest{MySQLAddr: "db2:3306"})))
}

func TestServerStartStoresTheUserFirst(t *testing.T) {
	leader, follower := newLeader(t), newMember(t)
	follower.follow(leader.URL)
	req := types.ServerRequest{Addr: "127.0.0.1:3391", User: "repl", Password: "pw"}
	require.NoError(t, errOf(follower.client.StartServer(t.Context(), req)))
	assert.Equal(t, []any{"repl", types.UserRequest{Password: new("pw")}}, leader.arguments())
	assert.Equal(t, []string{"Sync", "StartServer"}, follower.called())

	leader.onCall(func(context.Context, string) error { return types.Conflict("refused") })
	assert.EqualError(t, errOf(follower.client.StartServer(t.Context(), req)), "refused")
	assert.Len(t, follower.called(), 2)
}

func TestForwardingOverTLS(t *testing.T) {
	leader := unstartedMember(t)
	leader.StartTLS()
	leader.follow(leader.URL)
	roots := x509.NewCertPool()
	roots.AddCert(leader.Certificate())
	trusting := newMember(t, func(o *Options) { o.Dialer.TLS = &tls.Config{RootCAs: roots} })
	trusting.follow(leader.URL)
	data, err := trusting.client.Join(t.Context(), types.JoinRequest{Name: "n4", PeerURL: "https://n4:9696"})
	require.NoError(t, err)
	assert.Equal(t, `{"id":18446744073709551615}`, string(data))

	wary := newMember(t, shortWait)
	wary.follow(leader.URL)
	err = wary.client.DeleteUser(t.Context(), "u")
	assert.ErrorContains(t, err, "nothing was changed")
	assert.ErrorContains(t, err, "certificate")
}

func TestMembersWithDifferentTokens(t *testing.T) {
	leader, follower := newLeader(t, withToken("a")), newMember(t, withToken("b"))
	follower.follow(leader.URL)
	assert.ErrorContains(t, apiclient.New(follower.URL, "b", &trust.Dialer{}).DeleteUser(t.Context(), "u"), "the same --token")
}
