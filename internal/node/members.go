package node

import (
	"context"
	"encoding/json"
	"strconv"

	"binraft/internal/admin"
)

func urls(url string) []string {
	if url == "" {
		return []string{}
	}
	return []string{url}
}

// Members lists the membership as this member knows it.
func (m *member) Members(context.Context) ([]admin.Member, error) {
	var members []admin.Member
	for _, each := range m.raft.Status().Membership.Members {
		members = append(members, admin.Member{ID: each.ID, Name: each.Name, PeerURLs: urls(each.PeerURL), AdminURLs: urls(each.AdminURL), Learner: each.Learner})
	}
	return members, nil
}

// Cluster asks every member how it is.
func (m *member) Cluster(ctx context.Context) ([]admin.ClusterMember, error) {
	status := m.raft.Status()
	reports := m.reports(ctx, status.Membership.Members)
	var commit uint64
	for _, r := range reports {
		commit = max(commit, r.Commit)
	}
	var members []admin.ClusterMember
	for i, each := range status.Membership.Members {
		r := reports[i]
		described := admin.ClusterMember{
			ID: strconv.FormatUint(each.ID, 16), Name: each.Name, PeerURLs: urls(each.PeerURL), AdminURLs: urls(each.AdminURL),
			IsLeader: each.ID == status.Leader, Role: admin.RoleFollower, Healthy: r.Problem == "", Problem: r.Problem,
			AppliedIndex: r.Applied, MySQLAddr: r.MySQLAddr, ExecutedGTIDSet: r.Executed, DiskUsedBytes: r.Disk.Bytes, DiskFreeBytes: r.Disk.Free,
			KnownVersion: each.KnownVersion, ClusterVersion: status.Membership.InUse(), Mended: r.Mended, LastMend: r.LastMend,
		}
		if !r.silent {
			described.LagEntries = commit - min(commit, r.Applied)
		}
		if described.IsLeader {
			described.Role = admin.RoleLeader
		} else if each.Learner {
			described.Role = admin.RoleLearner
		}
		members = append(members, described)
	}
	return members, nil
}

func (m *member) changeMembers(ctx context.Context, change func(context.Context) error) ([]admin.Member, error) {
	return asLeader(m, func(uint64) ([]admin.Member, error) {
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		if err := change(ctx); err != nil {
			return nil, err
		}
		return m.Members(ctx)
	})
}

// AddMember announces a member that is yet to start.
func (m *member) AddMember(ctx context.Context, request admin.JoinRequest) ([]admin.Member, error) {
	return m.changeMembers(ctx, func(ctx context.Context) error {
		return m.raft.AddMember(ctx, request.Name, request.PeerURL, request.AdminURL, request.Learner)
	})
}

// Join adds a member that is starting, and gives it the membership.
func (m *member) Join(ctx context.Context, request admin.JoinRequest) (json.RawMessage, error) {
	if _, err := m.AddMember(ctx, request); err != nil {
		return nil, err
	}
	return json.Marshal(m.raft.Status().Membership)
}

// UpdateMember changes a member's peer URL.
func (m *member) UpdateMember(ctx context.Context, name, peerURL string) ([]admin.Member, error) {
	return m.changeMembers(ctx, func(ctx context.Context) error { return m.raft.UpdateMember(ctx, name, peerURL) })
}

// RemoveMember removes a member for good.
func (m *member) RemoveMember(ctx context.Context, name string) ([]admin.Member, error) {
	return m.changeMembers(ctx, func(ctx context.Context) error { return m.raft.RemoveMember(ctx, name) })
}

// ReplaceMember gives a member that lost its disk a new identity.
func (m *member) ReplaceMember(ctx context.Context, name string) ([]admin.Member, error) {
	return m.changeMembers(ctx, func(ctx context.Context) error { return m.raft.ReplaceMember(ctx, name) })
}

// TransferLeader hands leadership over.
func (m *member) TransferLeader(ctx context.Context, name string) error {
	_, err := m.changeMembers(ctx, func(ctx context.Context) error { return m.raft.TransferLeadership(ctx, name) })
	return err
}
