package binlogserver

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
)

// The greeting names the plugin of the source's version, so two of the four logins switch plugins, and get a second salt.
func TestLoginNeedsNeitherTLSNorAKey(t *testing.T) {
	for _, version := range []string{"5.7.44", "8.4.2"} {
		for _, plugin := range []string{types.AuthNative, types.AuthCachingSHA2} {
			t.Run(version+" "+plugin, func(t *testing.T) {
				m := startMember(t, peers{})
				m.command(state.Command{StartRun: &state.StartRun{Generation: 1, Version: version}})
				m.setReader(&state.User{Password: "secret", AuthPlugin: plugin})
				m.login().Close()

				m.setReader(&state.User{Password: "changed", AuthPlugin: plugin})
				_, err := client.Connect(t.Context(), client.Endpoint{Addr: m.addr, User: "reader", Password: "secret", TLS: client.TLS{Mode: sslmode.Disabled}})
				require.EqualValues(t, mysql.ER_ACCESS_DENIED_ERROR, client.ErrorCode(err))
			})
		}
	}
}
