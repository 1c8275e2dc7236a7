package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/test/testbed"
)

const started, done, aborted = types.EventFailoverStarted, types.EventFailoverDone, types.EventFailoverAborted

// leader is one member without a network.
type leader struct {
	group.Raft
	*Runner
	t     *testing.T
	state *state.State
	// dir is where the script runs.
	dir string

	mu sync.Mutex
	// commit, if set, decides what becomes of an outcome.
	commit func() (applied bool, err error)
}

// script writes a program that runs in its own folder.
func script(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "on event; $x.sh")
	// A child that is being forked would keep the file open for writing, and so from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\ncd \"${0%/*}\"\n"+text), 0o700))
	return path
}

func newLeader(t *testing.T, text string) *leader {
	l := &leader{t: t, state: state.New()}
	quiet, _ := test.NewNullLogger()
	program := script(t, text)
	l.dir = filepath.Dir(program)
	l.Runner = New(Config{Group: &group.Group{Raft: l, State: l.state, Self: "n1"}, Program: program, Timeout: time.Hour, Logger: logrus.NewEntry(quiet)})
	return l
}

func (l *leader) Commit(_ context.Context, _ uint64, data []byte) (index uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	applied := true
	if l.commit != nil && strings.Contains(string(data), `"cause"`) {
		applied, err = l.commit()
	}
	if !applied {
		return 0, err
	}
	index, _ = l.state.Applied()
	_, failure := l.state.Apply([]*raftpb.Entry{{Index: new(index + 1), Data: data}})
	return index + 1, errors.Join(err, failure)
}

func (l *leader) lead() (stop func()) {
	ctx, cancel := context.WithCancel(l.t.Context())
	var term sync.WaitGroup
	term.Go(func() { l.Lead(ctx, 1) })
	stop = func() { cancel(); term.Wait() }
	l.t.Cleanup(stop)
	return stop
}

func (l *leader) add(event state.Event) state.Event {
	if event.Time.IsZero() {
		event.Time = time.Now().UTC()
	}
	require.NoError(l.t, l.config.Group.Execute(l.t.Context(), 1, state.Command{Events: []state.Event{event}}))
	events, _ := l.state.Events()
	for _, recorded := range events {
		if recorded.Kind == event.Kind {
			event = recorded
		}
	}
	return event
}

// outcomes returns all of them, once the event has one.
func (l *leader) outcomes(last state.Event) (outcomes []state.Event, causes []uint64) {
	var events []state.Event
	testbed.Eventually(l.t, "an outcome", func() error {
		if events, _ = l.state.Events(); lastCause(events) < last.ID {
			return fmt.Errorf("the events are %v", events)
		}
		return nil
	})
	for _, event := range events {
		if event.Cause != 0 {
			outcomes, causes = append(outcomes, event), append(causes, event.Cause)
		}
	}
	return outcomes, causes
}

// openFIFO returns once the script has opened the named pipe "alive". It is at its end once all that hold it have exited.
func openFIFO(t *testing.T, dir string, start func()) *os.File {
	path := filepath.Join(dir, "alive")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	start()
	fifo, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { fifo.Close() })
	return fifo
}

func TestEachChangeOfSourceRunsTheHookInOrder(t *testing.T) {
	l := newLeader(t, `tee -a seen | grep -q failover_aborted && { echo no route >&2; exit 3; }; echo moved`)
	l.lead()
	first := l.add(state.Event{Kind: started, OldSource: "a:1", NewSource: "$(b):1", Automatic: true})
	l.AwaitStarted(t.Context())
	require.FileExists(t, filepath.Join(l.dir, "seen"))
	l.add(state.Event{Kind: types.EventFailoverStep})
	want := []state.Event{first, l.add(state.Event{Kind: aborted}), l.add(state.Event{Kind: started}), l.add(state.Event{Kind: done})}

	outcomes, causes := l.outcomes(want[3])
	require.Equal(t, []uint64{want[0].ID, want[1].ID, want[2].ID, want[3].ID}, causes)
	require.Equal(t, state.Event{
		ID: outcomes[1].ID, Time: outcomes[1].Time, Kind: types.EventHookFailed, Member: "n1", Cause: want[1].ID,
		Message: "the hook for failover_aborted failed: exit status 3", Evidence: []string{"no route"},
	}, outcomes[1])
	require.Equal(t, types.EventHookDone, outcomes[0].Kind)
	require.Equal(t, []string{"moved"}, outcomes[0].Evidence)
	seen, err := os.ReadFile(filepath.Join(l.dir, "seen"))
	require.NoError(t, err)
	var got []state.Event
	for line := range strings.Lines(string(seen)) {
		got = append(got, state.Event{})
		require.NoError(t, json.Unmarshal([]byte(line), &got[len(got)-1]))
	}
	require.Equal(t, want, got)
}

func TestANewLeaderRunsWhatIsStillDue(t *testing.T) {
	l := newLeader(t, "true")
	l.add(state.Event{Kind: done}) // overtaken by the next
	answered := l.add(state.Event{Kind: aborted})
	l.add(state.Event{Kind: types.EventHookFailed, Cause: answered.ID})
	l.add(state.Event{Kind: done, Time: time.Now().Add(-maxAge - time.Second)})
	l.add(state.Event{Kind: started})
	ended, running := l.add(state.Event{Kind: done}), l.add(state.Event{Kind: started})
	l.lead()
	_, causes := l.outcomes(running)
	require.Equal(t, []uint64{answered.ID, ended.ID, running.ID}, causes)
}

func TestTheEndOfATermKillsTheHookAndLeavesItDue(t *testing.T) {
	l := newLeader(t, "test -e ran && exit; touch ran; sleep 1000 >alive")
	stop := l.lead()
	var event state.Event
	alive := openFIFO(t, l.dir, func() { event = l.add(state.Event{Kind: started}) })
	stop()
	_, err := io.ReadAll(alive)
	require.NoError(t, err)
	l.lead()
	outcomes, _ := l.outcomes(event)
	require.Len(t, outcomes, 1)
	require.Equal(t, types.EventHookDone, outcomes[0].Kind)
}

func TestNothingWaitsForAnOutcomeToCommit(t *testing.T) {
	l := newLeader(t, "echo >>runs")
	l.commit = func() (bool, error) { return false, context.DeadlineExceeded }
	l.lead()
	var events []state.Event
	for range 2 {
		events = append(events, l.add(state.Event{Kind: started}))
		l.AwaitStarted(t.Context())
	}
	l.mu.Lock()
	l.commit = func() (bool, error) { return true, context.DeadlineExceeded }
	l.mu.Unlock()
	_, causes := l.outcomes(events[1])
	require.Equal(t, []uint64{events[0].ID, events[1].ID}, causes)
	runs, err := os.ReadFile(filepath.Join(l.dir, "runs"))
	require.NoError(t, err)
	require.Equal(t, "\n\n", string(runs))
}

func TestAwaitStartedGivesUp(t *testing.T) {
	l := newLeader(t, "true") // it does not lead, so the hook never gets its turn
	l.AwaitStarted(t.Context())
	l.add(state.Event{Kind: started})
	program := l.config.Program
	l.config.Program = ""
	l.AwaitStarted(t.Context())
	l.config.Program, l.config.Timeout = program, time.Millisecond
	l.AwaitStarted(t.Context())
	require.Zero(t, l.handled)
}

func TestTheTimeLimitKillsTheWholeGroup(t *testing.T) {
	for name, text := range map[string]string{
		"it hangs":                 "trap '' TERM; sleep 1000 & wait",
		"a child keeps the output": "sleep 1000 &",
		"it closes its output":     "exec >&- 2>&-; sleep 1000 & wait",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			program := script(t, "exec 3>alive; "+text)
			// Without a writer the pipe is at its end, so the test holds however far the script came.
			require.NoError(t, syscall.Mkfifo(filepath.Join(filepath.Dir(program), "alive"), 0o600))
			alive, err := os.OpenFile(filepath.Join(filepath.Dir(program), "alive"), os.O_RDONLY|syscall.O_NONBLOCK, 0)
			require.NoError(t, err)
			defer alive.Close()
			_, err = execute(t.Context(), program, 200*time.Millisecond, types.Event{})
			require.ErrorContains(t, err, "killed with its children after 200ms")
			testbed.Eventually(t, "the group to end", func() error {
				_, err := io.ReadAll(alive)
				return err
			})
		})
	}
}

func TestWhatTheProgramGetsAndLeaves(t *testing.T) {
	t.Setenv("BINRAFT_TOKEN", "secret")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("PROXY_ADDR", "kept")
	run := func(text string) []string {
		// It never reads this input, which no pipe holds.
		output, err := execute(t.Context(), script(t, text), time.Hour, types.Event{Message: strings.Repeat("x", 1<<17)})
		require.NoError(t, err)
		return output
	}
	require.Equal(t, []string{"0 kept"}, run(`echo $# $BINRAFT_TOKEN $AWS_SECRET_ACCESS_KEY $PROXY_ADDR`))
	require.Equal(t, []string{"a [2J?b"}, run(`printf '\n\na\033[2J\377b\r\n'`))
	require.Equal(t, strings.Fields("991 992 993 994 995 996 997 998 999 1000"), run("seq 1000"))
	require.Equal(t, []string{strings.Repeat("0", maxOutputBytes-1) + "7"}, run("printf %0100000d 7"))
}

func TestAProgramThatCannotStart(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "plain"), []byte("#!/bin/sh\n"), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "bare"), []byte("true\n"), 0o700))
	for name, advice := range map[string]string{"missing": "check --hook", "plain": "make it executable", "bare": "#!/bin/sh"} {
		_, err := execute(t.Context(), filepath.Join(dir, name), time.Hour, types.Event{})
		require.ErrorContains(t, err, advice)
	}
}
