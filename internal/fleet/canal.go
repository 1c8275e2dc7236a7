package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/clock"
	"binraft/internal/jobs/subscription"
	"binraft/raftnode"
)

const (
	canalPath         = "/canal"
	maxCanalCallBytes = 1 << 20
	leaderPoll        = 50 * time.Millisecond
)

// canalRequest is the body of a call to canalPath.
type canalRequest struct {
	subscription.CanalCall
	// PassOn is set by a member that lacks the channel, and so does not know its leader.
	PassOn bool `json:"pass_on,omitempty"`
}

// canalReply is the first line of the reply. A batch of that size follows it.
type canalReply struct {
	Refusal *types.Error `json:"refusal,omitempty"`
	Size    int64        `json:"size,omitempty"`
}

type batchReply = func(size int64, batch io.Reader) error

// CallCanal makes a call on a channel's leader, as subscription.Manager.Canal describes. The caller has checked the client's rights.
// An error without a status, or with one from 500 on, may not recur.
func (f *Fleet) CallCanal(ctx context.Context, channel string, call subscription.CanalCall, reply func(size int64, batch io.Reader) error) error {
	if err := f.home.Raft.Status().Membership.Require(raftnode.Version5, "Canal's protocol"); err != nil {
		return types.Invalid("%v", err)
	}
	id, exists := f.idOf(channel)
	if !exists {
		return types.NoChannel(channel)
	} else if h := f.serving(channel); h != nil {
		return f.callLeader(ctx, h, canalRequest{call, true}, reply)
	}
	for _, holder := range f.holders(channel) {
		if body, err := f.config.Shared.Client.For(id).Stream(ctx, f.self(), holder.PeerURL+canalPath, canalRequest{call, true}); err == nil {
			return readCanalReply(body, reply)
		}
	}
	return types.Unavailable("no member that has the channel %s answers; `binraft channel list` shows them", channel)
}

func (f *Fleet) callLeader(ctx context.Context, h *Hosted, request canalRequest, reply batchReply) error {
	status := h.Raft.Status()
	leader, known := status.Membership.ByID(status.Leader)
	if status.Leader == status.ID {
		return h.Subscriptions.Canal(ctx, request.CanalCall, reply)
	} else if !known {
		return group.ErrNoLeader
	} else if !request.PassOn {
		return types.ErrNotLeader
	}
	// A leader that is paused or cut off never answers. A batch that has begun to come is worth waiting for.
	attempt, cancel := context.WithCancel(ctx)
	defer cancel()
	waiting, answered := context.WithCancel(attempt)
	go func() {
		for clock.Sleep(waiting, leaderPoll) == nil {
			if h.Raft.Status().Leader != leader.ID {
				cancel()
			}
		}
	}()
	request.PassOn = false
	body, err := f.config.Shared.Client.For(h.Group.ChannelID).Stream(attempt, f.self(), leader.PeerURL+canalPath, request)
	if answered(); err != nil {
		return types.Unavailable("the leader %s does not answer: %v", leader.Name, err)
	}
	return readCanalReply(body, reply)
}

func readCanalReply(body io.ReadCloser, reply batchReply) error {
	defer body.Close()
	in := bufio.NewReader(body)
	var head canalReply
	line, err := in.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &head)
	}
	switch {
	case err != nil:
		return err
	case head.Refusal != nil:
		return head.Refusal
	case head.Size > 0:
		err = reply(head.Size, in)
	}
	if err == nil {
		_, _ = in.Discard(1) // a connection is used again only if its end was seen
	}
	return err
}

func (f *Fleet) serveCanal(h *Hosted, w http.ResponseWriter, r *http.Request) {
	var request canalRequest
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxCanalCallBytes)).Decode(&request) != nil {
		http.Error(w, "the request is malformed or too large", http.StatusBadRequest)
		return
	}
	// The clients of other members must leave the peer port room for Raft.
	if !h.serves() || !f.Logins.relayed.TryAcquire(1) {
		http.Error(w, "this member takes no client of that channel now", http.StatusServiceUnavailable)
		return
	}
	defer f.Logins.relayed.Release(1)
	replied := false
	err := f.callLeader(r.Context(), h, request, func(size int64, batch io.Reader) error {
		replied = true
		_ = json.NewEncoder(w).Encode(canalReply{Size: size})
		_, err := io.Copy(w, batch) // the caller notices a batch that is short of its size
		return err
	})
	if !replied {
		_ = json.NewEncoder(w).Encode(canalReply{Refusal: group.Refusal(err)})
	}
}
