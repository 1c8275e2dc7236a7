package liveness

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/raftnode"
)

// PeerPath is the route on the peer port that ServePeer answers.
const PeerPath = "/liveness"

const (
	// voteLife is how long a vote counts, from the leader's asking for it.
	voteLife = time.Second
	// urgentInterval is how often the leader asks for votes while the source may have just died.
	urgentInterval  = 25 * time.Millisecond
	maxRequestBytes = 4 << 10
)

// reading is a time on one run of a member's clock. The members' clocks need not agree, and a message may be any amount late.
type reading struct {
	Run     string        `json:"run"`
	Elapsed time.Duration `json:"elapsed"`
}

type voteRequest struct {
	Addr string `json:"addr"`
	// LosslessAfter is a reading of the voter's own, since which the leader has seen the source lossless.
	LosslessAfter reading `json:"lossless_after,omitzero"`
	Hurry         bool    `json:"hurry,omitempty"`
}

type voteReply struct {
	Vote Vote    `json:"vote"` // zero if it does not watch that source
	Now  reading `json:"now"`
}

type collected struct {
	vote  Vote
	asked time.Time
}

// ServePeer gives the leader this member's vote.
func (m *Monitor) ServePeer(w http.ResponseWriter, r *http.Request) {
	var request voteRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequestBytes)).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply := voteReply{Now: reading{m.run, time.Since(m.started)}}
	m.note(request.Addr, func(watch *Watch) {
		if request.LosslessAfter.Run == m.run {
			watch.Confirm(m.started.Add(request.LosslessAfter.Elapsed))
		}
		reply.Vote = watch.Vote(time.Now())
	})
	if request.Hurry && !reply.Vote.Refused {
		m.Hurry()
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// Votes returns the fresh votes on the source at an address, in the order of the voters' names. Only the leader has others than its own.
func (m *Monitor) Votes(addr string) (votes []Vote) {
	m.note(addr, func(w *Watch) {
		votes = append(votes, w.Vote(time.Now()))
		for _, other := range m.votes {
			if other.vote.Addr == addr && time.Since(other.asked) < voteLife {
				votes = append(votes, other.vote)
			}
		}
	})
	slices.SortFunc(votes, func(a, b Vote) int { return cmp.Compare(a.Member, b.Member) })
	return votes
}

// Lead collects the other voters' votes, until the term ends with ctx.
func (m *Monitor) Lead(ctx context.Context, _ uint64) {
	for ctx.Err() == nil {
		status := m.group.Status()
		m.mu.Lock()
		m.votes = map[string]collected{}
		m.mu.Unlock()
		current, cancel := context.WithCancel(ctx)
		var collecting sync.WaitGroup
		for _, voter := range status.Membership.Voters() {
			if voter.ID != status.ID {
				collecting.Go(func() { m.collect(current, voter) })
			}
		}
		select {
		case <-status.Changed:
		case <-ctx.Done():
		}
		cancel()
		collecting.Wait()
	}
}

func (m *Monitor) collect(ctx context.Context, voter raftnode.Member) {
	var request voteRequest
	// unconfirmed is the voter's reading that the next lossless sample will follow.
	var unconfirmed reading
	var received time.Time
	for {
		settings := m.group.State.AwaitSettings(ctx, func(s *state.Settings) bool { return s.Policy().Auto })
		if settings == nil || ctx.Err() != nil {
			return
		}
		if addr := settings.Syncer.Source.Addr; addr != request.Addr {
			request, unconfirmed = voteRequest{Addr: addr}, reading{}
		}
		m.note(request.Addr, func(w *Watch) {
			if request.Hurry = w.vote.Refused; unconfirmed != (reading{}) && m.lossless.After(received) {
				request.LosslessAfter, unconfirmed = unconfirmed, reading{}
			}
		})
		asked := time.Now()
		if reply, err := m.ask(ctx, voter, request); err == nil {
			if unconfirmed.Run != reply.Now.Run {
				unconfirmed, received = reply.Now, time.Now()
			}
			m.mu.Lock()
			m.votes[voter.Name] = collected{reply.Vote, asked}
			m.mu.Unlock()
			wake(m.changed)
		}
		for clock.Sleep(ctx, urgentInterval) == nil && time.Since(asked) < Interval && !m.urgent(settings) {
		}
	}
}

func (m *Monitor) ask(ctx context.Context, voter raftnode.Member, request voteRequest) (reply voteReply, err error) {
	ctx, cancel := context.WithTimeout(ctx, voteLife)
	defer cancel()
	err = m.group.Post(ctx, voter.PeerURL, PeerPath, request, &reply)
	return reply, err
}

// urgent holds for the first second in which the leader's own vote is against the source.
func (m *Monitor) urgent(settings *state.Settings) (urgent bool) {
	m.note(settings.Syncer.Source.Addr, func(w *Watch) {
		past := w.vote.Silence - settings.Policy().DetectAfter
		urgent = w.vote.Refused && w.vote.Silence < time.Second || past > 0 && past < time.Second
	})
	return urgent
}
