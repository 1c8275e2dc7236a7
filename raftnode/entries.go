package raftnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"go.etcd.io/raft/v3/raftpb"
)

// entriesPath gives committed entries to a member whose own copy is damaged.
const entriesPath = "/raft/entries"

// Entries asks a member of the cluster for its committed entries from lo on: at least one, and none from hi on.
// self is the name of the member that asks.
func (c *Client) Entries(ctx context.Context, self string, clusterID uint64, from Member, lo, hi uint64) ([]*raftpb.Entry, error) {
	url := fmt.Sprintf("%s%s?cluster=%d&member=%d&lo=%d&hi=%d", from.PeerURL, entriesPath, clusterID, from.ID, lo, hi)
	response, err := c.send(ctx, http.MethodGet, url, sentBy(self), nil, http.StatusOK)
	if refusal, ok := errors.AsType[*peerRefusal](err); ok && refusal.status == http.StatusNotFound {
		return nil, errors.New("its binraft is too old to give entries; upgrade it")
	} else if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	frame, err := io.ReadAll(io.LimitReader(response.Body, maxFrameBytes))
	if err != nil {
		return nil, err
	}
	const lengthSize = 4
	m, err := decodeMessage(frame[min(lengthSize, len(frame)):], from.ID, 0)
	return m.GetEntries(), err
}

// serveEntries answers with one frame of a stream. It reads the log alone, so it needs no quorum and no lock.
func (n *Node) serveEntries(w http.ResponseWriter, r *http.Request) {
	number := func(name string) uint64 {
		value, _ := strconv.ParseUint(r.URL.Query().Get(name), 10, 64)
		return value
	}
	if number("cluster") != n.config.Identity.Membership.ClusterID || number("member") != n.id {
		http.Error(w, "this URL is that of another member or cluster", http.StatusMisdirectedRequest)
		return
	}
	lo, hi := number("lo"), min(number("hi"), n.config.Log.HardState().Commit+1)
	if lo >= hi {
		http.Error(w, fmt.Sprintf("it has not committed entry %d", lo), http.StatusRequestedRangeNotSatisfiable)
		return
	}
	entries, err := n.config.Log.Entries(lo, hi, maxMessageBytes)
	var frame []byte
	if err == nil {
		frame, err = appendFrame(nil, &raftpb.Message{Type: raftpb.MsgApp.Enum(), Term: entries[0].Term, Index: new(lo - 1), Entries: entries})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = w.Write(frame)
}
