package node

import (
	"context"
	"encoding/json"
	"strconv"

	"binraft/api/types"
)

func urls(url string) []string {
	if url == "" {
		return []string{}
	}
	return []string{url}
}

// Members lists the membership as this member knows it.
func (m *member) Members(context.Context) ([]types.Member, error) {
	var members []types.Member
	for _, each := range m.raft.Status().Membership.Members {
		members = append(members, types.Member{ID: each.ID, Name: each.Name, PeerURLs: urls(each.PeerURL), AdminURLs: urls(each.AdminURL), Learner: each.Learner})
	}
	return members, nil
}

// Cluster asks every member how it is.
func (m *member) Cluster(ctx context.Context) ([]types.ClusterMember, error) {
	status := m.raft.Status()
	reports := m.reports(ctx, status.Membership.Members)
	var commit uint64
	for _, r := range reports {
		commit = max(commit, r.Commit)
	}
	var members []types.ClusterMember
	for i, each := range status.Membership.Members {
		r := reports[i]
		described := types.ClusterMember{
			ID: strconv.FormatUint(each.ID, 16), Name: each.Name, PeerURLs: urls(each.PeerURL), AdminURLs: urls(each.AdminURL),
			IsLeader: each.ID == status.Leader, Role: types.RoleFollower, Healthy: r.Problem == "", Problem: r.Problem,
			AppliedIndex: r.Applied, MySQLAddr: r.MySQLAddr, ExecutedGTIDSet: r.Executed, DiskUsedBytes: r.Disk.Bytes, DiskFreeBytes: r.Disk.Free,
			KnownVersion: each.KnownVersion, ClusterVersion: status.Membership.InUse(), Mended: r.Mended, LastMend: r.LastMend,
		}
		if !r.silent {
			described.LagEntries = commit - min(commit, r.Applied)
		}
		if described.IsLeader {
			described.Role = types.RoleLeader
		} else if each.Learner {
			described.Role = types.RoleLearner
		}
		members = append(members, described)
	}
	return members, nil
}

func (m *member) changeMembers(ctx context.Context, change func(context.Context) error) ([]types.Member, error) {
	return asLeader(m, func(uint64) ([]types.Member, error) {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		if err := change(ctx); err != nil {
			return nil, err
		}
		return m.Members(ctx)
	})
}

// AddMember announces a member that is yet to start.
func (m *member) AddMember(ctx context.Context, request types.JoinRequest) ([]types.Member, error) {
	return m.changeMembers(ctx, func(ctx context.Context) error {
		return m.raft.AddMember(ctx, request.Name, request.PeerURL, request.AdminURL, request.Learner)
	})
}

// Join adds a member that is starting, and gives it the membership.
func (m *member) Join(ctx context.Context, request types.JoinRequest) (json.RawMessage, error) {
	if _, err := m.AddMember(ctx, request); err != nil {
		return nil, err
	}
	return json.Marshal(m.raft.Status().Membership)
}

// UpdateMember changes a member's peer URL.
func (m *member) UpdateMember(ctx context.Context, name, peerURL string) ([]types.Member, error) {
	return m.changeMembers(ctx, func(ctx context.Context) error { return m.raft.UpdateMember(ctx, name, peerURL) })
}

// RemoveMember removes a member for good.
func (m *member) RemoveMember(ctx context.Context, name string) ([]types.Member, error) {
	return m.changeMembers(ctx, func(ctx context.Context) error { return m.raft.RemoveMember(ctx, name) })
}

// ReplaceMember gives a member that lost its disk a new identity.
func (m *member) ReplaceMember(ctx context.Context, name string) ([]types.Member, error) {
	return m.changeMembers(ctx, func(ctx context.Context) error { return m.raft.ReplaceMember(ctx, name) })
}

// TransferLeader hands leadership over.
func (m *member) TransferLeader(ctx context.Context, name string) error {
	_, err := m.changeMembers(ctx, func(ctx context.Context) error { return m.raft.TransferLeadership(ctx, name) })
	return err
}
