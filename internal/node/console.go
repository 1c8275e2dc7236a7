package node

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/raftnode"
)

const (
	// trafficPath is apart from the health report, whose frequent callers have no use for a list of readers.
	trafficPath = "/member/traffic"
	// removalNotice outlasts the pause between two polls of the console.
	removalNotice = 3 * time.Second
)

// console serves the web console's overview.
type console struct {
	members
	lastPoll atomic.Pointer[time.Time]
}

// traffic is what flows through a member.
type traffic struct {
	AppliedBytes int64         `json:"applied_bytes"`
	Readers      []types.Slave `json:"readers"`
}

func (c *console) traffic() traffic {
	_, applied := c.channel.State.Applied()
	return traffic{AppliedBytes: applied, Readers: c.channel.Readers()}
}

// Overview gathers every member's health, readers and byte count.
func (c *console) Overview(ctx context.Context) (types.Overview, error) {
	if err := c.channel.Raft.Err(); errors.Is(err, raftnode.ErrRemoved) && c.channel.Group.ChannelID == "" {
		return types.Overview{}, types.Errorf(http.StatusGone, "%v", err)
	}
	c.lastPoll.Store(new(time.Now()))
	members, err := c.Cluster(ctx)
	if err != nil {
		return types.Overview{}, err
	}
	overview := types.Overview{Member: c.channel.Group.Self, Time: time.Now().UTC(), Members: make([]types.OverviewMember, len(members))}
	var asking sync.WaitGroup
	for i, each := range members {
		asking.Go(func() {
			var flow traffic
			var err error
			if each.Name == overview.Member {
				flow = c.traffic()
			} else {
				err = c.channel.Group.Ask(ctx, each.PeerURLs[0], trafficPath, &flow)
			}
			overview.Members[i] = types.OverviewMember{ClusterMember: each, Reachable: err == nil, AppliedBytes: flow.AppliedBytes, Readers: flow.Readers}
		})
	}
	asking.Wait()
	return overview, nil
}

// announceRemoval keeps a removed member up for one more poll of an open console, which would else see it die.
func (c *console) announceRemoval(ctx context.Context) {
	if last := c.lastPoll.Load(); errors.Is(c.channel.Raft.Err(), raftnode.ErrRemoved) && last != nil && time.Since(*last) < removalNotice {
		_ = clock.Sleep(ctx, removalNotice)
	}
}
