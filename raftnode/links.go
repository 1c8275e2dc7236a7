package raftnode

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// LinkPath is the route on the peer port that Links.Serve answers.
const LinkPath = "/raft/link"

const linkProtocol = "binraft-link/1"

// Links is a member's end of its links to and from the other members.
type Links struct {
	life    context.Context
	client  *Client
	self    string
	timeout time.Duration
	find    func(group string) *Node

	mu      sync.Mutex
	dialled map[string]*dialledLink // by peer URL
}

type dialledLink struct {
	*link
	// settled closes when the link is connected, or has failed.
	settled chan struct{}
	began   time.Time
}

// NewLinks returns links that last until life ends. self names this member. find returns its node of a group, or nil.
func NewLinks(life context.Context, client *Client, self string, electionTimeout time.Duration, find func(group string) *Node) *Links {
	return &Links{life: life, client: client, self: self, timeout: streamTimeout(electionTimeout), find: find, dialled: map[string]*dialledLink{}}
}

// to returns the link to a member. All who ask at about the same time share one attempt to connect.
func (ls *Links) to(url string) *dialledLink {
	const retry = 50 * time.Millisecond
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l := ls.dialled[url]; l != nil && (l.life.Err() == nil || time.Since(l.began) < retry) {
		return l
	}
	l := &dialledLink{link: newLink(ls.life), settled: make(chan struct{}), began: time.Now()}
	ls.dialled[url] = l
	go func() {
		conn, _, err := ls.client.Upgrade(l.life, ls.self, url+LinkPath, linkProtocol, http.Header{})
		if err != nil {
			l.end(errors.New(err.Error())) // a refusal of the link says nothing of a group
		}
		if close(l.settled); err == nil {
			l.run(conn, ls.timeout, nil)
		}
	}()
	return l
}

// open returns a lane once the other member has admitted it.
func (ls *Links) open(ctx context.Context, url string, request laneRequest) (io.ReadWriteCloser, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	l := ls.to(url)
	select {
	case <-l.settled:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if l.life.Err() != nil {
		return nil, context.Cause(l.life)
	}
	text, err := json.Marshal(request)
	opened := l.add(0)
	if err != nil || opened == nil {
		return nil, cmp.Or(err, errors.New("the link has no free lane"))
	}
	l.send(openFrame, opened.id, text)
	select {
	case <-opened.arrived:
		return opened, nil
	case <-opened.life.Done():
		return nil, context.Cause(opened.life)
	case <-ctx.Done():
		return nil, errors.Join(ctx.Err(), opened.Close())
	}
}

// Serve carries a link that another member has dialled.
func (ls *Links) Serve(w http.ResponseWriter, _ *http.Request) {
	conn, err := AcceptUpgrade(w, linkProtocol)
	if err == nil {
		newLink(ls.life).run(conn, ls.timeout, ls.accept)
	}
}

func (ls *Links) accept(opened *lane, request laneRequest) {
	node := ls.find(request.Group)
	if node == nil {
		opened.refuse(&peerRefusal{http.StatusNotFound, "this member does not run that group"})
	} else if refusal := node.transport.admit(request.Hello); refusal != nil {
		opened.refuse(refusal)
	} else {
		node.transport.serve(request.Hello, &acceptedLane{lane: opened}, opened, false)
	}
}

// acceptedLane tells the dialler at its first read, when the lane is registered, so that a bulk stream cannot overtake it.
type acceptedLane struct {
	*lane
	told bool
}

func (a *acceptedLane) Read(p []byte) (int, error) {
	if !a.told {
		a.told = true
		a.link.send(acceptFrame, a.id, nil)
	}
	return a.lane.Read(p)
}
