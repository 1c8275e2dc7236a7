package subscription

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"binraft/api/types"
	"binraft/applier/engine/checkpoint"
	"binraft/internal/jobs/child"
	"binraft/internal/mysql/gtid"
)

// callTimeout is how long a process may take to answer, beyond the wait that it is asked for. It outlasts a commit.
const callTimeout = 15 * time.Second

var (
	// errEvicted and errSilent are why the member ended a process early.
	errEvicted = errors.New("the subscription's memory was needed")
	errSilent  = fmt.Errorf("its process did not answer within %s, and was ended", callTimeout)
	// errGone means that the process ended before it answered a call.
	errGone = errors.New("the subscription's process has ended")
)

// session is the member's side of one process of a subscription.
type session struct {
	manager    *Manager
	share      *share
	secret     string
	ackTimeout time.Duration
	// wanted ends when the process is to save and exit, with the reason as its cause. kill does not let it save.
	wanted context.Context
	stop   context.CancelCauseFunc
	kill   context.CancelFunc
	// up closes with the first report. running ends with the process.
	up      chan struct{}
	running context.Context

	mutex sync.Mutex
	state sessionState
}

type sessionState struct {
	report
	// repliedAt is the Number of the latest report that came with a reply, and handedOut its Batches: those that a consumer has.
	repliedAt int64
	handedOut int
	// since is when the consumer last acknowledged, or first had something to.
	since time.Time
	// origin is the first Delivered.
	origin *gtid.Set
	// need is the memory for the next process, after an urgent eviction. crash is set if the process ended by itself.
	need  int64
	crash error
}

// openSession runs a process from the replicated cursor, until ctx ends or the session is closed. It returns nil if the budget has no room.
func (m *Manager) openSession(ctx context.Context, name string, given task, need int64, ackTimeout time.Duration) *session {
	s := &session{manager: m, secret: rand.Text(), ackTimeout: ackTimeout, up: make(chan struct{}), state: sessionState{since: time.Now()}}
	life, kill := context.WithCancel(ctx)
	s.kill = kill
	s.wanted, s.stop = context.WithCancelCause(life)
	if s.share = m.budget.admit(need, s.evict); s.share == nil {
		kill()
		return nil
	}
	running, ended := context.WithCancel(context.Background())
	s.running = running
	go func() {
		defer ended()
		defer kill()
		log, checkpoints := m.logger.WithField("subscription", name), &checkpointStore{host: m.host, name: Prefix + name}
		parent := child.Parent{Log: log, Answer: checkpoints.answer, Report: s.onReport, Memory: func(bytes int64) { m.budget.use(s.share, bytes) }}
		err := s.run(life, parent, name, given)
		m.budget.release(s.share)
		if s.wanted.Err() == nil {
			log.WithError(err).Warn("the subscription has stopped")
			s.update(func(state *sessionState) { state.crash = err })
		} else if errors.Is(context.Cause(s.wanted), errEvicted) {
			log.Warn("the subscription's process was ended, to keep all within --subscription-memory")
		}
		if err := checkpoints.close(ctx); err != nil && ctx.Err() == nil {
			log.WithError(err).Warn("the subscription's hold stays behind its cursor")
		}
	}()
	return s
}

func (s *session) run(life context.Context, parent child.Parent, name string, given task) error {
	file, err := json.Marshal(given)
	if err != nil {
		return err
	}
	parent.OpenPort, parent.Ports = s.manager.host.OpenPrivatePort, []child.Port{{Of: "subscription " + name}}
	return parent.Run(life, s.wanted, child.Task{
		Kind: "subscription", Name: name, File: file, Secret: s.secret, MemoryLimit: s.manager.budget.processLimit(),
		MemoryAdvice: "one subscription may take half of --subscription-memory, so simplify its rules, or raise that",
	})
}

func (s *session) update(change func(*sessionState)) sessionState {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	change(&s.state)
	return s.state
}

func (s *session) current() sessionState { return s.update(func(*sessionState) {}) }

// evict is called under the budget's mutex.
func (s *session) evict(used int64, urgent bool) {
	if urgent {
		// The next process waits for more memory than this one had, or it would be evicted again.
		s.update(func(state *sessionState) { state.need = min(used, s.manager.budget.processLimit()) / 4 * 5 })
		defer s.kill()
	}
	s.stop(errEvicted)
}

// onReport takes a report from the process's pipe.
func (s *session) onReport(text json.RawMessage) {
	var r report
	if json.Unmarshal(text, &r) == nil {
		s.note(r, false)
	}
}

func (s *session) note(r report, withReply bool) {
	state := s.update(func(state *sessionState) {
		if state.Number == 0 {
			defer close(s.up)
		}
		if !withReply {
			r.Delivered = cmp.Or(r.Delivered, state.Delivered)
			state.pipeline = r.pipeline
			state.origin = cmp.Or(state.origin, r.Delivered)
		} else if r.Number > state.repliedAt {
			state.repliedAt, state.handedOut = r.Number, r.Batches
		}
		if r.Number > state.Number {
			if r.Acked != state.Acked || state.Unacked == 0 && r.Unacked > 0 {
				state.since = time.Now()
			}
			r.pipeline = state.pipeline
			state.report = r
		}
	})
	var yieldAt time.Time
	if s.canYield(state) {
		yieldAt = state.since.Add(s.ackTimeout)
	}
	s.manager.budget.setYield(s.share, yieldAt)
}

// canYield reports whether the process only waits for its consumer or for the log. One that has yet to get
// past its first transaction keeps its memory, or a large transaction might never be sent.
func (s *session) canYield(state sessionState) bool {
	if state.Unacked > 0 || state.Ended || state.LastError != "" {
		return true
	}
	return state.Phase == checkpoint.Streaming && state.Delivered != nil &&
		(!state.Delivered.Equal(*state.origin) || s.manager.backlog.CaughtUp(*state.Delivered))
}

// failure is why the pipeline or its process has stopped by itself, or "".
func (s *session) failure() string {
	switch state := s.current(); {
	case state.Failure != "":
		return state.Failure
	case state.crash != nil:
		return state.crash.Error()
	case errors.Is(context.Cause(s.wanted), errSilent):
		return errSilent.Error()
	}
	return ""
}

func (s *session) evicted() bool { return errors.Is(context.Cause(s.wanted), errEvicted) }

// ask passes a consumer's call on, and gives a batch to reply. It fails with errGone once the process has ended.
func (s *session) ask(ctx context.Context, path string, asked call, reply func(size int64, batch io.Reader) error) (replied bool, err error) {
	silence := time.AfterFunc(asked.Wait+callTimeout, func() {
		s.stop(errSilent)
		s.kill()
	})
	defer silence.Stop()
	response, err := s.post(ctx, path, asked)
	if err != nil {
		select {
		case <-s.running.Done():
			return false, errGone
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	defer response.Body.Close()
	silence.Stop()
	var r report
	if text, err := base64.StdEncoding.DecodeString(response.Header.Get(reportHeader)); err == nil && json.Unmarshal(text, &r) == nil {
		s.note(r, true)
	}
	switch response.StatusCode {
	case http.StatusOK:
		return true, reply(response.ContentLength, response.Body)
	case http.StatusNoContent:
		return false, nil
	}
	refusal, _ := io.ReadAll(response.Body)
	return false, types.Errorf(response.StatusCode, "%s", strings.TrimSpace(string(refusal)))
}

func (s *session) post(ctx context.Context, path string, asked call) (*http.Response, error) {
	select {
	case <-s.up:
	case <-s.running.Done():
	case <-ctx.Done():
	}
	// The port of a process that has ended may be another's by now.
	if err := errors.Join(s.running.Err(), ctx.Err()); err != nil {
		return nil, err
	}
	body, err := json.Marshal(asked)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.current().Addr+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set(secretHeader, s.secret)
	return s.manager.transport.RoundTrip(request)
}

// close lets the process save, and waits for its end.
func (s *session) close() {
	s.stop(nil)
	<-s.running.Done()
}
