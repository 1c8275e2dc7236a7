package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatusShowsInstancesOnlyWhereThereAreAny(t *testing.T) {
	env, _ := cannedMember(t, map[string]string{
		"/instances": `[{"name":"db1","role":"source","state":"ok"},
			{"name":"db2","role":"replica","state":"lagging","lag_seconds":7.04,"behind_transactions":1200,"catch_up_seconds":3,"priority":50,"candidate_rank":1},
			{"name":"db3","role":"replica","state":"diverged","last_error":"a\u001b\u009bb","errant_files":[{"name":"f.binlog"}]}]`,
		"/failover/policy": `{"auto":true,"ready_reason":"semi-sync is off"}`,
	})
	out, err := run(env, "", "status")
	require.NoError(t, err)
	for _, pattern := range []string{`db2 .* lagging +7s +1,200 transactions \(3s\) +50 +1st`, `db3: +a  b`, `saved as f.binlog`,
		`Automatic failover: +on, but not ready: semi-sync is off`} {
		assert.Regexp(t, pattern, out)
	}
	out, err = run(env, "", "status", "--json")
	require.NoError(t, err)
	assert.Contains(t, out, `"a\u001b\u009bb"`)

	null := func(*http.Request) string { return "null" }
	older := scriptedMember(t, map[string]func(*http.Request) string{"/cluster": null, "/binlog/": null, "/jobs": null, "/failover": null})
	unused, _ := cannedMember(t, nil)
	for _, env := range []map[string]string{older, unused} {
		out, err = run(env, "", "status", "--json")
		require.NoError(t, err)
		assert.NotRegexp(t, "instances|policy", out)
	}
}

func TestAnErrorKeepsOnlyItsLineBreaks(t *testing.T) {
	assert.Equal(t, "a [2J\n  b", errorText(errors.New("a\x1b[2J\n  b")))
}

func TestAnErrantFileIsDeletedOnlyOnceItIsSaved(t *testing.T) {
	var deletes atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodDelete {
			deletes.Add(1)
			fmt.Fprint(w, `{"message":"success","data":""}`)
			return
		}
		if r.FormValue("file") == "short" {
			w.Header().Set("Content-Length", "99")
		}
		fmt.Fprint(w, "\xfebin")
	}))
	defer server.Close()
	env, path := map[string]string{"BINRAFT_ADMIN_URL": server.URL}, filepath.Join(t.TempDir(), "saved")
	move := func(file string) error {
		_, err := run(env, "", "instance", "errant", "db1", "--file", file, "-o", path, "--delete")
		return err
	}
	require.ErrorContains(t, move("short"), "broke off")
	require.NoFileExists(t, path)
	require.NoError(t, move("whole"))
	require.ErrorContains(t, move("other"), "exists")
	assert.EqualValues(t, 1, deletes.Load())
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "\xfebin", string(saved))

	piped, err := run(env, "", "instance", "errant", "db1")
	require.NoError(t, err)
	assert.Equal(t, "\xfebin", piped)
}

func TestFollowingEventsOutlastsAFailureAndRepeatsNothing(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch fmt.Sprint(calls.Add(1), " ", r.URL.RawQuery) {
		case "1 after=0&limit=2":
			fmt.Fprint(w, `{"message":"success","data":[{"id":5,"kind":"source_dead","message":"second","evidence":["n1:\u0007refused"]},{"id":4,"message":"first"}]}`)
		case "2 after=5":
			http.Error(w, `{"message":"restarting"}`, http.StatusServiceUnavailable)
		default:
			http.Error(w, fmt.Sprintf(`{"message":%q}`, r.URL.RawQuery), http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	out, err := run(map[string]string{"BINRAFT_ADMIN_URL": server.URL}, "", "events", "--follow", "--limit", "2")
	require.EqualError(t, err, "after=5")
	assert.Regexp(t, `^.* first\n\S+  source_dead +second\n +- n1: refused\nbinraft: restarting; trying again\n$`, out)
}
