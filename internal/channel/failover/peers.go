package failover

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"binraft/internal/channel/group"
	"binraft/raftnode"
)

// PeerPath is the route on the peer port that ServePeer answers.
const PeerPath = "/failover"

const (
	peerInterval        = time.Second
	peerTimeout         = 3 * time.Second
	maxPeerRequestBytes = 4 << 10
)

// peerRequest carries what must not, or need not, enter the log. The empty one asks only for Unwatched.
type peerRequest struct {
	// Keep is a key to store, and KeyID one to return.
	Keep  *key   `json:"keep,omitempty"`
	KeyID string `json:"key_id,omitempty"`
}

type peerReply struct {
	Key *key `json:"key,omitempty"`
	// Unwatched is how long ago the source was last seen lossless, if the member knows. It is
	// no time of day, as the members' clocks may differ.
	Unwatched *time.Duration `json:"unwatched,omitempty"`
}

// ServePeer answers another member.
func (d *Driver) ServePeer(w http.ResponseWriter, r *http.Request) {
	var request peerRequest
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxPeerRequestBytes)).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	if request.Keep != nil {
		if err := d.keys.add(*request.Keep); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
	}
	var reply peerReply
	if k, held := d.keys.get(request.KeyID); held {
		reply.Key = &k
	}
	if last := d.lastSeen.last(); !last.IsZero() {
		reply.Unwatched = new(time.Since(last))
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// peers are the other members.
type peers struct{ raft group.Raft }

type peerAnswer struct {
	peerReply
	err   error
	voter bool
	asked time.Time
}

func (p peers) ask(ctx context.Context, other raftnode.Member, request peerRequest) peerAnswer {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	answer := peerAnswer{voter: !other.Learner, asked: time.Now()}
	answer.err = p.raft.Post(ctx, other.PeerURL, PeerPath, request, &answer.peerReply)
	return answer
}

// askAll gives the answers as they come, and closes the channel after the last. The caller may stop reading.
func (p peers) askAll(ctx context.Context, request peerRequest) <-chan peerAnswer {
	status := p.raft.Status()
	answers := make(chan peerAnswer, len(status.Membership.Members))
	var asking sync.WaitGroup
	for _, other := range status.Membership.Members {
		if other.ID != status.ID {
			asking.Go(func() { answers <- p.ask(ctx, other, request) })
		}
	}
	go func() {
		asking.Wait()
		close(answers)
	}()
	return answers
}
