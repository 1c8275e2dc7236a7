package node

import (
	"context"
	"encoding/json"
	"strconv"

	"binraft/api/types"
	"binraft/internal/channel"
	"binraft/internal/channel/group"
	"binraft/internal/fleet"
)

// members serves the REST calls on a channel's membership. That of the default channel is the cluster's.
type members struct {
	channel  *channel.Channel
	channels *fleet.Channels
}

func urls(url string) []string {
	if url == "" {
		return []string{}
	}
	return []string{url}
}

// Members lists the membership as this member knows it.
func (m members) Members(context.Context) ([]types.Member, error) {
	var listed []types.Member
	for _, each := range m.channel.Raft.Status().Membership.Members {
		listed = append(listed, types.Member{ID: each.ID, Name: each.Name, PeerURLs: urls(each.PeerURL), AdminURLs: urls(each.AdminURL), Learner: each.Learner})
	}
	return listed, nil
}

// Cluster asks every member how it is.
func (m members) Cluster(ctx context.Context) ([]types.ClusterMember, error) {
	status := m.channel.Raft.Status()
	reports := m.channel.Health.Reports(ctx, status.Membership.Members)
	var commit uint64
	for _, r := range reports {
		commit = max(commit, r.Commit)
	}
	var listed []types.ClusterMember
	for i, each := range status.Membership.Members {
		r := reports[i]
		described := types.ClusterMember{
			ID: strconv.FormatUint(each.ID, 16), Name: each.Name, PeerURLs: urls(each.PeerURL), AdminURLs: urls(each.AdminURL),
			IsLeader: each.ID == status.Leader, Role: types.RoleFollower, Healthy: r.Problem == "", Problem: r.Problem,
			AppliedIndex: r.Applied, MySQLAddr: r.MySQLAddr, ExecutedGTIDSet: r.Executed, DiskUsedBytes: r.Disk.Bytes, DiskFreeBytes: r.Disk.Free,
			KnownVersion: each.KnownVersion, ClusterVersion: status.Membership.InUse(), Mended: r.Repairs, LastMend: r.LastRepair,
		}
		if !r.Received.IsZero() {
			described.LagEntries = commit - min(commit, r.Applied)
		}
		if described.IsLeader {
			described.Role = types.RoleLeader
		} else if each.Learner {
			described.Role = types.RoleLearner
		}
		listed = append(listed, described)
	}
	return listed, nil
}

func (m members) change(ctx context.Context, commit func(context.Context) error) ([]types.Member, error) {
	return group.AsLeader(m.channel.Group, func(uint64) ([]types.Member, error) {
		ctx, cancel := context.WithTimeout(ctx, group.CommandTimeout)
		defer cancel()
		if err := commit(ctx); err != nil {
			return nil, err
		}
		return m.Members(ctx)
	})
}

// AddMember announces a member that is yet to start.
func (m members) AddMember(ctx context.Context, request types.JoinRequest) ([]types.Member, error) {
	return m.change(ctx, func(ctx context.Context) error {
		return m.channel.Raft.AddMember(ctx, request.Name, request.PeerURL, request.AdminURL, request.Learner)
	})
}

// Join adds a member that is starting, and gives it the membership.
func (m members) Join(ctx context.Context, request types.JoinRequest) (json.RawMessage, error) {
	if _, err := m.AddMember(ctx, request); err != nil {
		return nil, err
	}
	return json.Marshal(m.channel.Raft.Status().Membership)
}

// UpdateMember changes a member's peer URL.
func (m members) UpdateMember(ctx context.Context, name, peerURL string) ([]types.Member, error) {
	return m.change(ctx, func(ctx context.Context) error { return m.channel.Raft.UpdateMember(ctx, name, peerURL) })
}

// RemoveMember removes a member for good.
func (m members) RemoveMember(ctx context.Context, name string) ([]types.Member, error) {
	return group.AsLeader(m.channel.Group, func(uint64) (rest []types.Member, err error) {
		err = m.channels.WithoutMember(ctx, name, func() error {
			rest, err = m.change(ctx, func(ctx context.Context) error { return m.channel.Raft.RemoveMember(ctx, name) })
			return err
		})
		return rest, err
	})
}

// ReplaceMember gives a member that lost its disk a new identity.
func (m members) ReplaceMember(ctx context.Context, name string) ([]types.Member, error) {
	return m.change(ctx, func(ctx context.Context) error { return m.channel.Raft.ReplaceMember(ctx, name) })
}

// TransferLeader hands leadership over.
func (m members) TransferLeader(ctx context.Context, name string) error {
	_, err := m.change(ctx, func(ctx context.Context) error { return m.channel.Raft.TransferLeadership(ctx, name) })
	return err
}
