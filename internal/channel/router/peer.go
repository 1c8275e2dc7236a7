package router

import (
	"context"
	"encoding/json"
	"net/http"
)

const (
	// PeerPath is the route on the peer port that ServePeer answers.
	PeerPath = "/router"

	maxMessageBytes = 1 << 20
)

// message has one of its fields. The answer to Lease is an Update, and that to Push the member's Holder.Closed.
type message struct {
	Lease *leaseRequest `json:"lease,omitempty"`
	Push  *Update       `json:"push,omitempty"`
	// ListensAt asks whether that address is one of the member's ports.
	ListensAt string `json:"listens_at,omitempty"`
}

type leaseRequest struct {
	Member uint64 `json:"member"`
	// Closed is its Holder.Closed, which makes up for a push or an answer that was lost.
	Closed uint64 `json:"closed"`
}

// ServePeer answers another member.
func (r *Router) ServePeer(w http.ResponseWriter, request *http.Request) {
	var m message
	if err := json.NewDecoder(http.MaxBytesReader(w, request.Body, maxMessageBytes)).Decode(&m); err != nil || (m.Lease == nil) == (m.Push == nil) && m.ListensAt == "" {
		http.Error(w, "want a request for a lease, or a route", http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(request.Context(), Lease)
	defer cancel()
	if m.ListensAt != "" {
		_ = json.NewEncoder(w).Encode(r.listensAt(ctx, m.ListensAt))
	} else if m.Push != nil {
		_ = json.NewEncoder(w).Encode(r.pushed(ctx, *m.Push))
	} else if update, err := r.grant(ctx, *m.Lease); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	} else {
		_ = json.NewEncoder(w).Encode(update)
	}
}
