package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

// scriptedMember answers 404 on the routes that it is not given.
func scriptedMember(t *testing.T, routes map[string]func(*http.Request) string) map[string]string {
	mux := http.NewServeMux()
	for pattern, data := range routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"message":"success","data":%s}`, data(r))
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return map[string]string{"BINRAFT_ADMIN_URL": server.URL}
}

func runApart(env map[string]string, stdout, stderr io.Writer, args ...string) error {
	root := newRoot(func(name string) string { return env[name] })
	root.SetOut(stdout)
	root.SetErr(stderr)
	root.SetArgs(args)
	return root.Execute()
}

func TestAQuickFailoverShowsEveryStepOnStandardError(t *testing.T) {
	var done atomic.Bool
	env := scriptedMember(t, map[string]func(*http.Request) string{
		"POST /failover": func(*http.Request) string {
			done.Store(true)
			return `{"state":"done"}`
		},
		"GET /events": func(r *http.Request) string {
			switch after := r.FormValue("after"); {
			case after == "0":
				return `[{"id":3,"kind":"failover_done","message":"an earlier one"}]`
			case after == "3" && done.Load():
				return `[{"id":8,"kind":"failover_done","message":"replaced"},{"id":7,"kind":"failover_step","step":"open","message":"opened"},
					{"id":6,"kind":"instance_state"},{"id":5,"kind":"failover_step","step":"fence","message":"a\u001b[2Jb"},{"id":4,"kind":"failover_started","message":"asked"}]`
			}
			return `[]`
		},
	})
	var stdout, stderr bytes.Buffer
	require.NoError(t, runApart(env, &stdout, &stderr, "failover", "--json"))
	assert.Regexp(t, `^\S+  started +asked\n\S+  fence +a \[2Jb\n\S+  open +opened\n\S+  done +replaced\n$`, stderr.String())
	var status types.FailoverStatus
	require.NoError(t, json.Unmarshal(stdout.Bytes(), &status))
	assert.Equal(t, types.FailoverDone, status.State)
}

// watchedOutput calls found once it has been written a text.
type watchedOutput struct {
	bytes.Buffer
	text  string
	found func()
}

func (w *watchedOutput) Write(p []byte) (int, error) {
	if strings.Contains(string(p), w.text) {
		w.found()
	}
	return w.Buffer.Write(p)
}

func TestAFailoverWithoutEventsShowsItsStepAndProgress(t *testing.T) {
	shown := make(chan struct{})
	env := scriptedMember(t, map[string]func(*http.Request) string{
		"POST /failover": func(*http.Request) string {
			<-shown
			return `{"state":"done"}`
		},
		"GET /failover": func(*http.Request) string {
			return `{"state":"running","step":"catch_up","progress":{"applied_transactions":1000,"left_transactions":500,"seconds_left":2.5}}`
		},
	})
	stderr := &watchedOutput{text: "transactions", found: sync.OnceFunc(func() { close(shown) })}
	require.NoError(t, runApart(env, io.Discard, stderr, "failover"))
	assert.Regexp(t, `^\S+  catch_up +under way\n\S+  catch_up +1,000 of 1,500 transactions applied, 2.5s left\n`, stderr.String())
}

func TestTheBarMakesWayForEachLine(t *testing.T) {
	var out bytes.Buffer
	r := &stepReporter{out: &out}
	r.drawBar(types.StepCatchUp, types.CatchUpProgress{Applied: 5})
	r.drawBar(types.StepCatchUp, types.CatchUpProgress{Applied: 5, Left: 5})
	r.printLine(time.Now(), types.StepCatchUp, "caught up")
	assert.Nil(t, r.bars)
	assert.True(t, strings.HasSuffix(out.String(), "caught up\n"), out.String())
}
