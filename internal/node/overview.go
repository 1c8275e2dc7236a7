package node

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"binraft/api/types"
)

// trafficPath is apart from reportPath, whose frequent callers have no use for a list of readers.
const trafficPath = "/member/traffic"

// traffic is what flows through a member.
type traffic struct {
	AppliedBytes int64         `json:"applied_bytes"`
	Readers      []types.Slave `json:"readers"`
}

func (m *member) traffic() traffic {
	_, applied := m.state.Applied()
	return traffic{AppliedBytes: applied, Readers: m.port.status().Slaves}
}

func (m *member) serveTraffic(w http.ResponseWriter, _ *http.Request) {
	_ = json.NewEncoder(w).Encode(m.traffic())
}

func (m *member) trafficOf(ctx context.Context, other types.ClusterMember) (flow traffic, err error) {
	if other.Name == m.config.Name {
		return m.traffic(), nil
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	err = m.raft.Get(ctx, other.PeerURLs[0], trafficPath, &flow)
	return flow, err
}

// Overview gathers every member's health, readers and byte count.
func (m *member) Overview(ctx context.Context) (types.Overview, error) {
	if err := m.farewell.look(m.raft.Err()); err != nil {
		return types.Overview{}, err
	}
	members, err := m.Cluster(ctx)
	if err != nil {
		return types.Overview{}, err
	}
	overview := types.Overview{Member: m.config.Name, Time: time.Now().UTC(), Members: make([]types.OverviewMember, len(members))}
	var asking sync.WaitGroup
	for i, each := range members {
		asking.Go(func() {
			flow, err := m.trafficOf(ctx, each)
			overview.Members[i] = types.OverviewMember{ClusterMember: each, Reachable: err == nil, AppliedBytes: flow.AppliedBytes, Readers: flow.Readers}
		})
	}
	asking.Wait()
	return overview, nil
}
