package raftnode

import (
	"fmt"
	"strings"
)

// Cluster versions. Each adds kinds of entry or wire formats, which no member
// may use before all know them. docs/formats.md lists what each one adds.
const (
	Version1 = 1
	Version2 = 2
	Version3 = 3
	Version4 = 4
	Version5 = 5
	// LatestVersion is the newest that this build knows.
	LatestVersion = Version5
)

// InUse is the cluster version. It never falls.
func (m Membership) InUse() int { return max(m.ClusterVersion, Version1) }

// Require refuses a feature, with a RefusedError that names the members to
// upgrade, until the cluster has reached the version that the feature needs.
func (m Membership) Require(version int, feature string) error {
	if m.InUse() >= version {
		return nil
	}
	var behind []string
	for _, member := range m.Members {
		if member.KnownVersion < version {
			behind = append(behind, member.Name)
		}
	}
	if len(behind) == 0 {
		return refusef("%s needs cluster version %d, which the leader is about to record; repeat the request", feature, version)
	}
	return refusef("%s needs cluster version %d, and the cluster is at %d: upgrade and start %s", feature, version, m.InUse(), strings.Join(behind, ", "))
}

// withCommonVersion raises the cluster version to the newest that every member knows.
func (m Membership) withCommonVersion() Membership {
	common := m.Members[0].KnownVersion
	for _, member := range m.Members {
		common = min(common, member.KnownVersion)
	}
	if common > m.InUse() {
		m.ClusterVersion = common
	}
	return m
}

// OutdatedError refuses a member whose build is older than the cluster version.
type OutdatedError struct {
	Name         string
	Known, InUse int
}

func (e *OutdatedError) Error() string {
	return fmt.Sprintf("member %s knows cluster version %d, and the cluster is at %d; upgrade its binraft", e.Name, e.Known, e.InUse)
}
