package host

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/jobs/child"
	"binraft/internal/jobs/store"
	"binraft/raftnode"
)

// PeerPath is where a manager takes the requests of others, on the peer port.
const PeerPath = "/member/jobs"

const (
	askTimeout = time.Second
	// maxRequestBytes leaves room for the largest checkpoint, before it is compressed.
	maxRequestBytes = 256 << 20
)

// Values of request.Op. Only the leader takes opStore, opRequests and opFinish.
const (
	opHealth   = "health"
	opProgress = "progress"
	opFiles    = "files"
	opReset    = "reset"
	opResync   = "resync"
	opStore    = "store"
	opRequests = "requests"
	opFinish   = "finish"
)

type request struct {
	Op         string
	Name       string          `json:",omitempty"`
	Assignment uint64          `json:"Turn,omitempty"`
	File       json.RawMessage `json:",omitempty"`
	Call       child.Call      `json:",omitzero"`
	Tables     []string        `json:",omitempty"`
	// Halted and Last are how an assignment has ended.
	Halted string            `json:",omitempty"`
	Last   types.JobProgress `json:",omitzero"`
}

type reply struct {
	Failure *child.Failure       `json:",omitempty"`
	Epoch   int64                `json:",omitempty"`
	Swapped bool                 `json:",omitempty"`
	Resync  child.ResyncReport   `json:",omitzero"`
	Runs    map[string]runStatus `json:",omitempty"`
}

// ServePeer answers another member's manager.
func (m *Manager) ServePeer(w http.ResponseWriter, r *http.Request) {
	var req request
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&req) != nil {
		http.Error(w, "the request is malformed or too large", http.StatusBadRequest)
		return
	}
	answer, err := m.serve(r.Context(), req)
	answer.Failure = child.FailureOf(err)
	_ = json.NewEncoder(w).Encode(answer)
}

func (m *Manager) serve(ctx context.Context, req request) (answer reply, err error) {
	switch req.Op {
	case opHealth:
		err = m.worker.health()
	case opProgress:
		answer.Runs = m.worker.runStatuses()
	case opFiles:
		_, err = child.ParseJob(req.File, req.Name, m.config.Dir)
	case opReset:
		err = m.worker.reset(ctx, req.Name, req.File)
	case opResync:
		answer.Resync, err = m.worker.resync(ctx, req.Name, req.File, append([]string{}, req.Tables...))
	case opStore:
		var stored child.Answer
		stored, err = store.Open(assignedRegistry{m, req.Name, req.Assignment}, prefix+req.Name).Answer(ctx, req.Call)
		answer.Epoch = stored.Epoch
	case opRequests:
		answer.Swapped, err = store.Open(m.config.Host, prefix+req.Name).SwapRequests(ctx, req.Call.Was, req.Call.Next)
	case opFinish:
		err = m.finish(ctx, req)
	default:
		err = fmt.Errorf("%s does not know the request %.20q; give all members the same version", m.config.Name, req.Op)
	}
	return answer, err
}

// ask sends a request to a member, which may be this one. Not getting an answer is Retryable.
func (m *Manager) ask(ctx context.Context, to raftnode.Member, req request) (answer reply, err error) {
	if to.Name == m.config.Name {
		return m.serve(ctx, req)
	}
	if err := m.config.Raft.Post(ctx, to.PeerURL, PeerPath, req, &answer); err != nil {
		return answer, endpoint.Retryable(fmt.Errorf("%s does not answer: %w", to.Name, err))
	}
	return answer, answer.Failure.Err()
}

// askLeader gives up on a leader that is replaced, as a paused one never answers.
func (m *Manager) askLeader(ctx context.Context, req request) (reply, error) {
	status := m.config.Raft.Status()
	leader, known := status.Membership.ByID(status.Leader)
	if !known {
		return reply{}, endpoint.Retryable(errors.New("the cluster has no leader"))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-status.Changed:
			cancel()
		case <-ctx.Done():
		}
	}()
	return m.ask(ctx, leader, req)
}

// askAll asks members concurrently, and answers in their order.
func (m *Manager) askAll(ctx context.Context, members []raftnode.Member, timeout time.Duration, req request) ([]reply, []error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	replies, errs := make([]reply, len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() { replies[i], errs[i] = m.ask(ctx, member, req) })
	}
	asking.Wait()
	return replies, errs
}
