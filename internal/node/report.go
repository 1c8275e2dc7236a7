package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"binraft/internal/clock"
	"binraft/internal/retention"
	"binraft/raftnode"
	"binraft/storage"
)

const (
	reportPath    = "/member/report"
	barrierPath   = "/member/barrier"
	reportTimeout = time.Second
	applyPoll     = 2 * time.Millisecond
)

var errNoLeader = errors.New("no leader is known; a quorum of the voters must be up and reach each other")

// report is what a member tells the others of itself.
type report struct {
	Applied   uint64         `json:"applied"`
	Commit    uint64         `json:"commit"`
	FirstFile uint64         `json:"first_file"`
	Problem   string         `json:"problem,omitempty"`
	MySQLAddr string         `json:"mysql_addr,omitempty"` // empty while the port is closed
	Executed  string         `json:"executed"`
	Disk      storage.Usage  `json:"disk"`
	Hold      retention.Hold `json:"hold"`

	// silent marks the stand-in for a member that did not answer.
	silent bool
}

func (m *member) report() report {
	status := m.raft.Status()
	r := report{
		Applied: status.Applied, Commit: status.Commit,
		MySQLAddr: m.port.addr(), Executed: m.state.Progress().Executed.String(),
	}
	r.FirstFile, _ = m.state.Range()
	var err error
	r.Disk, err = m.log.Usage()
	if err = errors.Join(err, m.problem(status)); err != nil {
		r.Problem = err.Error()
	}
	for _, client := range m.port.server.Clients() {
		if client.File != 0 && (r.Hold.File == 0 || client.File < r.Hold.File) {
			r.Hold = retention.Hold{File: client.File, By: fmt.Sprintf("the reader %s@%s on %s", client.User, client.RemoteAddr, m.config.Name)}
		}
	}
	return r
}

func (m *member) serveReport(w http.ResponseWriter, _ *http.Request) {
	_ = json.NewEncoder(w).Encode(m.report())
}

func (m *member) reportOf(ctx context.Context, other raftnode.Member) (r report) {
	if other.Name == m.config.Name {
		return m.report()
	}
	ctx, cancel := context.WithTimeout(ctx, reportTimeout)
	defer cancel()
	if err := m.raft.Get(ctx, other.PeerURL, reportPath, &r); err != nil {
		return report{silent: true, Problem: fmt.Sprintf("%s cannot reach it: %v", m.config.Name, err)}
	}
	return r
}

// reports asks all the members at once, and answers in their order.
func (m *member) reports(ctx context.Context, members []raftnode.Member) []report {
	reports := make([]report, len(members))
	var asking sync.WaitGroup
	for i, other := range members {
		asking.Go(func() { reports[i] = m.reportOf(ctx, other) })
	}
	asking.Wait()
	return reports
}

// servingAddr prefers this member's MySQL port to another's.
func (m *member) servingAddr(ctx context.Context) string {
	if addr := m.port.addr(); addr != "" {
		return addr
	}
	for _, r := range m.reports(ctx, m.raft.Status().Membership.Members) {
		if r.MySQLAddr != "" && r.Problem == "" {
			return r.MySQLAddr
		}
	}
	return ""
}

func (m *member) problem(status raftnode.Status) error {
	switch damage := m.damage.Load(); {
	case status.DiskFull != nil:
		return fmt.Errorf("disk: %w", status.DiskFull)
	case damage != nil:
		return fmt.Errorf("disk: %w", *damage)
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

// Sync waits until this member has applied what the leader has committed.
func (m *member) Sync(ctx context.Context) error {
	status := m.raft.Status()
	leader, known := status.Membership.ByID(status.Leader)
	if !known {
		return errNoLeader
	}
	index, err := m.barrier(ctx, leader)
	if err != nil {
		return err
	}
	return m.awaitApplied(ctx, index)
}

// barrier has the leader commit an empty entry, which a deposed one cannot, and returns its index.
func (m *member) barrier(ctx context.Context, leader raftnode.Member) (index uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*m.config.ElectionTimeout)
	defer cancel()
	if leader.Name == m.config.Name {
		return m.raft.Commit(ctx, m.leading.Load(), nil)
	}
	err = m.raft.Get(ctx, leader.PeerURL, barrierPath, &index)
	return index, err
}

func (m *member) serveBarrier(w http.ResponseWriter, r *http.Request) {
	index, err := m.barrier(r.Context(), raftnode.Member{Name: m.config.Name})
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(index)
}

func (m *member) awaitApplied(ctx context.Context, index uint64) error {
	for m.raft.Status().Applied < index {
		select {
		case <-time.After(applyPoll):
		case <-ctx.Done():
			return ctx.Err()
		case <-m.raft.Done():
			return errors.New("this member has stopped")
		}
	}
	return nil
}

// catchUp notes when the member first holds what the leader does.
func (m *member) catchUp(ctx context.Context) {
	for m.Sync(ctx) != nil {
		if clock.Sleep(ctx, m.config.HeartbeatInterval/4) != nil {
			return
		}
	}
	m.caughtUp.Store(true)
}
