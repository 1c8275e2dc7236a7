package binlogserver

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
)

func (m *member) setReader(user *state.User) {
	m.command(state.Command{SetUser: &state.SetUser{Name: "reader", User: user}})
}

func (m *member) login() *client.Conn {
	conn, err := client.Connect(m.t.Context(), client.Endpoint{Addr: m.addr, User: "reader", Password: "secret", TLS: client.TLS{Mode: sslmode.Disabled}})
	require.NoError(m.t, err)
	return conn
}

func TestChangeOfAnAccountEndsWhatItNoLongerAllows(t *testing.T) {
	for name, test := range map[string]struct {
		now                     *state.User
		dumpStays, sessionStays bool
	}{
		"deleted":          {},
		"another password": {now: &state.User{Password: "other", Passthrough: true}},
		"no pass-through":  {now: &state.User{Password: "secret"}, dumpStays: true},
		"another plugin":   {now: &state.User{Password: "secret", Passthrough: true, AuthPlugin: types.AuthNative}, dumpStays: true, sessionStays: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := startMember(t, peers{})
			m.setReader(&state.User{Password: "secret", Passthrough: true})
			m.write(1)
			session, r := m.login(), m.connect(client.DumpRequest{ServerID: 7, Heartbeat: time.Minute})
			_, err := r.next()
			require.NoError(t, err)

			m.setReader(test.now)
			m.write(2)
			number, err := r.next()
			require.Equal(t, test.dumpStays, number == 2, "%v", err)
			_, err = session.Value("1")
			require.Equal(t, test.sessionStays, err == nil, "%v", err)
		})
	}
}

func TestCutOffMemberPassesNothingThrough(t *testing.T) {
	m := startMember(t, peers{cutOff: time.Hour})
	m.setReader(&state.User{Password: "secret", Passthrough: true})
	m.command(state.Command{SetSyncer: &state.SetSyncer{Generation: 1, Syncer: state.Syncer{Source: client.Endpoint{Addr: m.addr}}}})
	_, err := m.login().Query("SELECT * FROM shop.orders")
	require.ErrorContains(t, err, "cut off from the quorum")
}
