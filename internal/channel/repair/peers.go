package repair

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"binraft/raftnode"
	"binraft/storage"
)

// fetchTimeout is for one request, which brings about a megabyte at most.
const fetchTimeout = 5 * time.Second

var errAlone = errors.New("the cluster has no other member")

// Peers are the members to fetch entries from.
type Peers struct {
	Client *raftnode.Client
	// Self is this member's name.
	Self       string
	Membership func() raftnode.Membership
}

// try calls repair without any entries, and then with those of each other member in turn, until it
// succeeds. It returns the name of the member that helped, or "" if none was needed.
func (p Peers) try(repair func(storage.Fetch) (int, error)) (written int, from string, err error) {
	written, err = repair(func(context.Context, uint64, uint64) ([]*raftpb.Entry, error) { return nil, errAlone })
	if !errors.Is(err, errAlone) {
		return written, "", err
	}
	var failures []string
	membership := p.Membership()
	for _, member := range membership.Members {
		if member.Name == p.Self {
			continue
		}
		more, err := repair(func(ctx context.Context, lo, hi uint64) ([]*raftpb.Entry, error) {
			ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
			defer cancel()
			return p.Client.Entries(ctx, p.Self, membership.ClusterID, member, lo, hi)
		})
		if written += more; err == nil {
			return written, member.Name, nil
		}
		failures = append(failures, fmt.Sprintf("%s: %v", member.Name, err))
	}
	if failures == nil {
		return written, "", errAlone
	}
	return written, "", errors.New(strings.Join(failures, "; "))
}
