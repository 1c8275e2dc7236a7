//go:build compat

package compat

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// awaitLeadsTo waits until ten connections in a row reach the instances, and no other.
func awaitLeadsTo(t *testing.T, addr string, instances ...*testbed.Instance) {
	t.Helper()
	var want []string
	for _, instance := range instances {
		want = append(want, instance.Value(t, "SELECT @@server_uuid"))
	}
	testbed.Eventually(t, fmt.Sprint(addr, " to lead to ", want), func() error {
		for range 10 {
			conn, err := testbed.Dial(addr, testbed.AppLogin())
			if err != nil {
				return err
			}
			var got string
			result, err := conn.Execute("SELECT @@server_uuid")
			if err == nil {
				got, err = result.GetString(0, 0)
			}
			if _ = conn.Close(); err != nil {
				return err
			} else if !slices.Contains(want, got) {
				return fmt.Errorf("it leads to %s", got)
			}
		}
		return nil
	})
}

func TestHAProxyFollowsAFailover(t *testing.T) {
	t.Parallel()
	set := testbed.StartReplicaSet(t, testbed.ReplicaSetOptions{})
	proxy, old := set.StartHAProxy(t), set.Instances[0]
	awaitLeadsTo(t, proxy.WriteAddr, old)
	awaitLeadsTo(t, proxy.ReadAddr, set.Except(old)...)
	session := testbed.Connect(t, proxy.WriteAddr, testbed.AppLogin())
	testbed.Query(t, session, "CREATE TABLE app.orders (id INT PRIMARY KEY)")

	// Neither the loss of the member that HAProxy asks nor an election cuts a session.
	first := set.Members[0]
	first.Pause(t)
	set.Leader(t)
	testbed.Query(t, session, "DO SLEEP(2)")
	first.Resume(t)
	set.CrashLeader(t)
	set.WaitUntilReady(t)
	testbed.Query(t, session, "INSERT INTO app.orders VALUES (1)")

	// A frozen source closes nothing itself, so it is HAProxy that ends the session.
	old.Freeze(t)
	_, err := session.Execute("INSERT INTO app.orders VALUES (2)")
	require.Error(t, err)
	require.NotContains(t, err.Error(), "timeout")
	next := set.WaitForNewSource(t, old)
	awaitLeadsTo(t, proxy.WriteAddr, next)
	awaitLeadsTo(t, proxy.ReadAddr, set.Except(old, next)...)
	session = testbed.Connect(t, proxy.WriteAddr, testbed.AppLogin())
	testbed.Query(t, session, "INSERT INTO app.orders VALUES (3)")
	require.Equal(t, "1,3", testbed.Value(t, session, "SELECT GROUP_CONCAT(id ORDER BY id) FROM app.orders"))
	old.Kill()
}
