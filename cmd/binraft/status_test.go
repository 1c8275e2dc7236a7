package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

// fadingMember answers the first look, fails the second, answers the third, and then refuses the token.
func fadingMember(t *testing.T) map[string]string {
	var looks atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/cluster" {
			fmt.Fprint(w, `{"message":"success","data":null}`)
			return
		}
		switch look := looks.Add(1); look {
		case 1, 3:
			fmt.Fprintf(w, `{"message":"success","data":[{"name":"n%d"}]}`, look)
		case 2:
			http.Error(w, `{"message":"restarting"}`, http.StatusServiceUnavailable)
		default:
			http.Error(w, `{"message":"wrong token"}`, http.StatusUnauthorized)
		}
	}))
	t.Cleanup(server.Close)
	return map[string]string{"BINRAFT_ADMIN_URL": server.URL}
}

func TestWatchOutlastsAFailureAndEndsAtARefusal(t *testing.T) {
	out, err := run(fadingMember(t), "", "status", "--watch", "--interval", "100ms")
	require.ErrorContains(t, err, "wrong token")
	assert.Regexp(t, `(?s)n1.*Error: +restarting.*n3`, out)
	assert.NotContains(t, out, clearScreen, "the output is no terminal")

	out, _ = run(fadingMember(t), "", "status", "--watch", "--interval", "100ms", "--json")
	lines := strings.Split(strings.TrimSpace(out), "\n")
	require.Len(t, lines, 3)
	assert.Contains(t, lines[0], `"members":[`)
	assert.Regexp(t, `^\{"time":"[^"]+","error":"restarting"\}$`, lines[1])
}

func TestWatchEndsWithItsContext(t *testing.T) {
	env := fadingMember(t)
	root := newRoot(func(name string) string { return env[name] })
	screen, out := io.Pipe()
	root.SetOut(out)
	root.SetArgs([]string{"status", "--watch", "--interval", "1h", "--json"})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		_, _ = bufio.NewReader(screen).ReadString('\n')
	}()
	require.NoError(t, root.ExecuteContext(ctx))
}

func TestWatchRefusesABadInterval(t *testing.T) {
	env := fadingMember(t)
	_, err := run(env, "", "status", "--watch", "--interval", "0s")
	require.ErrorContains(t, err, "100ms or more")
	_, err = run(env, "", "status", "--interval", "1s")
	require.ErrorContains(t, err, "needs --watch")
}

func TestStatusNamesTheMembersToUpgrade(t *testing.T) {
	members := []types.ClusterMember{{Name: "n1", KnownVersion: 2, ClusterVersion: 1}, {Name: "n2", KnownVersion: 1, ClusterVersion: 1}, {Name: "n3", ClusterVersion: 1}}
	require.Equal(t, "the cluster stays at version 1 until these are upgraded: n2, n3", upgradeUnderWay(members))
	joining := []types.ClusterMember{{Name: "n1", KnownVersion: 2, ClusterVersion: 2}, {Name: "n2", ClusterVersion: 2}}
	require.Empty(t, upgradeUnderWay(joining))
}
