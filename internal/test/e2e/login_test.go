package e2e

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestLogins(t *testing.T) {
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{})
	// Accounts are set on the leader, and tried on another member.
	member := cluster.Follower(t)

	for _, plugin := range []string{types.AuthCachingSHA2, types.AuthNative} {
		for sslMode, tls := range map[string]bool{"DISABLED": false, "REQUIRED": true} {
			t.Run(plugin+" with TLS "+sslMode, func(t *testing.T) {
				login := testbed.Login{User: plugin[:5] + sslMode, Password: `first "it's" \ pässword`, TLS: tls}
				cluster.SetUser(t, login.User, types.UserRequest{Password: &login.Password, AuthPlugin: &plugin})
				member.WaitForLogin(t, login)
				testbed.MustRun(t, testbed.ClientTool(t, testbed.MySQL84, "mysql", member.MySQLAddr, login, "--ssl-mode="+sslMode, "--execute=SELECT @@GLOBAL.SERVER_UUID"))

				for _, wrong := range []string{"", "first", login.Password + "x"} {
					requireDenied(t, member, testbed.Login{User: login.User, Password: wrong, TLS: tls})
				}

				changed := testbed.Login{User: login.User, Password: "second", TLS: tls}
				cluster.SetUser(t, login.User, types.UserRequest{Password: &changed.Password})
				member.WaitForLogin(t, changed)
				requireDenied(t, member, login)
			})
		}
	}

	t.Run("there is no default account", func(t *testing.T) {
		requireDenied(t, member, testbed.Login{User: "root"})
		requireDenied(t, member, testbed.Login{User: "root", Password: testbed.Password})
	})
	t.Run("a deleted account", func(t *testing.T) {
		var readers []*testbed.Reader
		for _, m := range cluster.Members {
			reader := testbed.Dump(t, m.MySQLAddr, testbed.DumpOptions{})
			_, err := reader.Next()
			require.NoError(t, err)
			readers = append(readers, reader)
		}
		_, err := testbed.Call(t, cluster, func(ctx context.Context, api *apiclient.Client) (any, error) {
			return nil, api.DeleteUser(ctx, testbed.User)
		})
		require.NoError(t, err)
		testbed.Eventually(t, "the account to go", func() error {
			conn, err := testbed.Dial(member.MySQLAddr, testbed.Login{})
			if err == nil {
				return errors.Join(fmt.Errorf("%s still accepts it", member), conn.Close())
			}
			return nil
		})
		requireDenied(t, member, testbed.Login{})
		for _, reader := range readers {
			requireDroppedWithNothingMore(t, reader)
		}
	})
}

func TestReplicaOverTLS(t *testing.T) {
	t.Parallel()
	source, replica := startPair(t)
	cluster, member := startSingle(t)
	cluster.Follow(t, source.Addr)
	replica.ReplicateFrom(t, member.MySQLAddr, "SOURCE_SSL = 1")
	insert(t, source, 3, 300_000)
	testbed.RequireEqual(t, source, replica)
	require.True(t, readerOf(t, member, replica.ServerID).TLS)
}

func requireDenied(t *testing.T, m *testbed.Member, login testbed.Login) {
	t.Helper()
	_, err := testbed.Dial(m.MySQLAddr, login)
	require.Equal(t, mysql.ER_ACCESS_DENIED_ERROR, testbed.ErrorCode(err), "%+v: %v", login, err)
}
