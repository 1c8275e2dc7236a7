package node

import (
	"errors"
	"fmt"
	"time"

	"binraft/raftnode"
)

var errNoLeader = errors.New("no leader is known; a quorum of the voters must be up and reach each other")

func (m *member) problem(status raftnode.Status) error {
	switch damage := m.mender.Status().Problem; {
	case status.DiskFull != nil:
		return fmt.Errorf("disk: %w", status.DiskFull)
	case damage != nil:
		return fmt.Errorf("disk: %w", damage)
	case status.Leader == 0 || status.CutOff > 2*m.config.ElectionTimeout:
		return fmt.Errorf("raft: %w", errNoLeader)
	case !m.caughtUp.Load():
		return errors.New("log: this member has not caught up with the leader since it started")
	}
	return nil
}

// Ready tells whether clients should use this member.
func (m *member) Ready() error {
	if err := m.problem(m.raft.Status()); err != nil {
		return err
	}
	if m.port.stoppedByOperator() {
		return errors.New("mysql: the port is stopped; open it with `binraft server start`")
	}
	return nil
}

// Leader returns where to send what needs the leader.
func (m *member) Leader() (adminURL string, local bool) {
	status := m.raft.Status()
	if status.Leader != status.ID {
		return status.LeaderAdminURL, false
	}
	if status.Leading == 0 || status.Leading != m.leading.Load() {
		return "", false
	}
	return status.LeaderAdminURL, true
}

// CutOff is how long this member has been out of touch with a quorum.
func (m *member) CutOff() time.Duration { return m.raft.Status().CutOff }

// InTouch fails while this member may not know of a change in the cluster.
func (m *member) InTouch() error {
	if m.CutOff() > 2*m.config.ElectionTimeout || !m.caughtUp.Load() {
		return fmt.Errorf("%s is out of touch with the cluster; a quorum of the voters must be up and reach each other", m.config.Name)
	}
	return nil
}
