package autofailover

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

const writePause = 10 * time.Millisecond

// fixture is a replica set whose members run a hook.
type fixture struct {
	*testbed.ReplicaSet
	hookDir string
}

// The hook records its event, and then runs what the test has put into the file "then".
const hookScript = `#!/bin/sh
cd "$(dirname "$0")"
cat >> events
. ./then
`

func start(t *testing.T, options testbed.ReplicaSetOptions) *fixture {
	t.Helper()
	f := &fixture{hookDir: t.TempDir()}
	hook := filepath.Join(f.hookDir, "hook")
	require.NoError(t, os.WriteFile(hook, []byte(hookScript), 0o700))
	f.setHook(t, "")
	options.Cluster.Flags = append(options.Cluster.Flags, "--hook", hook)
	options.MySQL.Supervised = true
	f.ReplicaSet = testbed.StartReplicaSet(t, options)
	f.Source(t).Exec(t, "CREATE TABLE app.notes (body VARCHAR(40) PRIMARY KEY)")
	return f
}

// selfHealing is the policy under which the cluster recovers from one failover after another.
func selfHealing() types.PolicyRequest {
	return types.PolicyRequest{Cooldown: duration(0), Rebuild: new(types.RebuildClone)}
}

func duration(d time.Duration) *units.Duration { return new(units.Duration(d)) }

// step runs a subtest, and ends the test if it fails, as the next one needs a healthy replica set.
func step(t *testing.T, name string, test func(*testing.T)) {
	t.Helper()
	if !t.Run(name, test) {
		t.FailNow()
	}
}

func (f *fixture) setHook(t *testing.T, commands string) {
	t.Helper()
	require.NoError(t, os.WriteFile(filepath.Join(f.hookDir, "then"), []byte(commands+"\n"), 0o600))
}

// waitForHook waits until the hook has been given the event.
func (f *fixture) waitForHook(t *testing.T, want types.Event) {
	t.Helper()
	want.Channel = types.DefaultChannel
	testbed.Eventually(t, "the hook to get "+want.Kind, func() error {
		text, err := os.ReadFile(filepath.Join(f.hookDir, "events"))
		for decoder := json.NewDecoder(strings.NewReader(string(text))); err == nil; {
			var got types.Event
			if err = decoder.Decode(&got); err == nil && got.ID == want.ID {
				require.Equal(t, want, got)
				return nil
			}
		}
		return fmt.Errorf("it got only %s: %w", text, err)
	})
}

// settle waits until all instances are equal, and the next failover could begin. It returns the source and the newest event's ID.
func (f *fixture) settle(t *testing.T) (source *testbed.Instance, mark uint64) {
	t.Helper()
	f.RequireEqual(t)
	f.WaitUntilReady(t)
	return f.Source(t), f.LastEventID(t)
}

// cli runs a binraft command that must succeed on a member that does not lead, and returns all that it prints.
func cli(t *testing.T, set *testbed.ReplicaSet, args ...string) string {
	t.Helper()
	result := testbed.Run(t, set.Follower(t).CLI(t, args...))
	require.Zero(t, result.ExitCode, "binraft %v: %s%s", args, result.Stdout, result.Stderr)
	return result.Stdout + result.Stderr
}

// get asks for a path as a load balancer would.
func get(t *testing.T, m *testbed.Member, path string) (status int, body string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, m.AdminURL()+path, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

// waitForHealth waits until, on every member, a health route passes the given instances and no others.
func (f *fixture) waitForHealth(t *testing.T, route string, passing ...*testbed.Instance) {
	t.Helper()
	testbed.Eventually(t, "the route "+route, func() error {
		for _, m := range f.Members {
			for _, instance := range f.Instances {
				want := http.StatusServiceUnavailable
				if slices.Contains(passing, instance) {
					want = http.StatusOK
				}
				if status, body := get(t, m, "/instances/"+instance.Name+"/"+route); status != want {
					return fmt.Errorf("%s answers %d for %s: %s", m, status, instance.Name, body)
				}
			}
		}
		return nil
	})
}

// waitForPort waits until new connections to a port reach each of the instances, and no other.
func waitForPort(t *testing.T, addr string, instances ...*testbed.Instance) {
	t.Helper()
	want := map[string]bool{}
	for _, instance := range instances {
		want[instance.UUID] = true
	}
	testbed.Eventually(t, addr+" to lead to "+fmt.Sprint(instances), func() error {
		reached := map[string]bool{}
		for range 2 * len(instances) {
			conn, err := testbed.Dial(addr, testbed.AppLogin())
			if err != nil {
				return err
			}
			defer conn.Close() // an open connection counts, if the port balances by those
			reached[testbed.Value(t, conn, "SELECT @@server_uuid")] = true
		}
		if !maps.Equal(want, reached) {
			return fmt.Errorf("it leads to %v", reached)
		}
		return nil
	})
}

// waitForProblem waits until an instance has that state, for a reason that contains the text.
func waitForProblem(t *testing.T, set *testbed.ReplicaSet, instance *testbed.Instance, state, text string) {
	t.Helper()
	set.WaitForInstance(t, instance.Name, "to be "+state+" with "+text, func(i types.Instance) bool {
		return i.State == state && strings.Contains(i.LastError, text)
	})
}

func (f *fixture) requireNoFailover(t *testing.T, after uint64) {
	t.Helper()
	for _, event := range f.Events(t, after) {
		require.NotEqual(t, types.EventFailoverStarted, event.Kind, "%+v", event)
	}
}

// requireOnlyWritable requires that no other running instance would take a write, even from root.
func (f *fixture) requireOnlyWritable(t *testing.T, source *testbed.Instance) {
	t.Helper()
	require.Equal(t, "0", source.Value(t, "SELECT @@read_only"))
	for _, other := range f.Except(source) {
		require.Equal(t, "1", other.Value(t, "SELECT @@super_read_only"), "single writer: %s is open", other.Name)
	}
}

// requireNoPassword looks at the replies. The test bed looks at the logs.
func requireNoPassword(t *testing.T, set *testbed.ReplicaSet) {
	t.Helper()
	for _, path := range []string{"/instances", "/failover", "/failover/policy", "/events", "/router", "/binlog/syncer/status", "/users", "/metrics"} {
		status, body := get(t, set.Leader(t), path)
		require.Equal(t, http.StatusOK, status, "%s: %s", path, body)
		require.NotContains(t, body, testbed.OperatorPassword, path)
		require.NotContains(t, body, testbed.Password, path)
	}
}
