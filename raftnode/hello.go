package raftnode

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
)

const (
	streamPath     = "/raft/stream"
	bulkPath       = "/raft/bulk"
	membershipPath = "/raft/membership"
	// streamProtocol carries the version of the wire format.
	streamProtocol = "binraft-peer/1"
)

// hello is what a member says of itself, and expects of the other, when it opens a stream.
type hello struct {
	ClusterID, ID     uint64
	Name, Disk        string
	PeerURL, AdminURL string
	ToID              uint64
	ToDisk            string // empty when the sender does not know it
	// KnownVersion is the newest cluster version that the sender knows, and InUse the cluster's as it sees it.
	KnownVersion, InUse int
	Starts              startHistory
}

func (n *Node) ownHello() hello {
	identity := n.config.Identity
	return hello{
		ClusterID: identity.Membership.ClusterID, ID: n.id, Name: identity.Name, Disk: identity.Disk,
		PeerURL: n.config.PeerURL, AdminURL: n.config.AdminURL, KnownVersion: n.config.KnownVersion, Starts: n.witness.starts,
	}
}

func (h hello) write(header http.Header) {
	header.Set("Connection", "Upgrade")
	header.Set("Upgrade", streamProtocol)
	header.Set("X-Binraft-Cluster", strconv.FormatUint(h.ClusterID, 16))
	header.Set("X-Binraft-From", h.Name)
	header.Set("X-Binraft-From-Id", strconv.FormatUint(h.ID, 16))
	header.Set("X-Binraft-From-Disk", h.Disk)
	header.Set("X-Binraft-Peer-Url", h.PeerURL)
	header.Set("X-Binraft-Admin-Url", h.AdminURL)
	header.Set("X-Binraft-To-Id", strconv.FormatUint(h.ToID, 16))
	header.Set("X-Binraft-To-Disk", h.ToDisk)
	header.Set("X-Binraft-Known-Version", strconv.Itoa(h.KnownVersion))
	header.Set("X-Binraft-Cluster-Version", strconv.Itoa(h.InUse))
	starts, _ := json.Marshal(h.Starts) // numbers and strings cannot fail
	header.Set("X-Binraft-Starts", string(starts))
}

func readHello(header http.Header) (hello, error) {
	h := hello{
		Name: header.Get("X-Binraft-From"), Disk: header.Get("X-Binraft-From-Disk"), ToDisk: header.Get("X-Binraft-To-Disk"),
		PeerURL: header.Get("X-Binraft-Peer-Url"), AdminURL: header.Get("X-Binraft-Admin-Url"),
	}
	h.ClusterID, _ = strconv.ParseUint(header.Get("X-Binraft-Cluster"), 16, 53)
	h.ID, _ = strconv.ParseUint(header.Get("X-Binraft-From-Id"), 16, 53)
	h.ToID, _ = strconv.ParseUint(header.Get("X-Binraft-To-Id"), 16, 53)
	known, _ := strconv.Atoi(header.Get("X-Binraft-Known-Version"))
	h.KnownVersion = max(known, Version1)
	h.InUse, _ = strconv.Atoi(header.Get("X-Binraft-Cluster-Version"))
	if json.Unmarshal([]byte(header.Get("X-Binraft-Starts")), &h.Starts) != nil {
		h.Starts = nil // a member of cluster version 1 records none
	}
	if header.Get("Upgrade") != streamProtocol || h.ClusterID == 0 || h.ID == 0 || h.ToID == 0 || h.ID == h.ToID || h.Disk == "" {
		return h, errors.New("this port speaks " + streamProtocol + " to other members; REST is at the admin URL")
	}
	return h, nil
}
