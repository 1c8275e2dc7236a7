// Package health has each member of a channel report on itself, and collects the reports:
// how far a member has applied, what is wrong with it, its disk, and its readers.
package health

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"binraft/binlogserver"
	"binraft/internal/channel/group"
	"binraft/internal/channel/repair"
	"binraft/internal/clock"
	"binraft/raftnode"
	"binraft/storage"
)

const (
	// PeerPath is the route on the peer port at which a member gives its Own report.
	PeerPath = "/member/report"

	watchInterval = 250 * time.Millisecond
	// reportLife is how long a silent member's last report still counts.
	reportLife = 30 * time.Second
)

// Report is what a member tells the others of itself.
type Report struct {
	Applied   uint64        `json:"applied"`
	Commit    uint64        `json:"commit"`
	FirstFile uint64        `json:"first_file"`
	Problem   string        `json:"problem,omitempty"`
	MySQLAddr string        `json:"mysql_addr,omitempty"` // empty while the port is closed
	Executed  string        `json:"executed"`
	Disk      storage.Usage `json:"disk"`
	// OverQuota tells that the channel has used up its share of the member's disk.
	OverQuota bool `json:"over_quota,omitempty"`
	// Slowest is the reader in the oldest file, and zero without one.
	Slowest struct {
		File uint64 `json:"file"`
		By   string `json:"by"`
	} `json:"hold"`
	Refusals   []string `json:"refusals,omitempty"` // of replicas that have diverged
	Repairs    int64    `json:"mended,omitempty"`
	LastRepair string   `json:"last_mend,omitempty"`

	// Received is zero if the member did not answer. Only Problem is set then.
	Received time.Time `json:"-"`
}

// Monitor makes this member's report, and asks for the others'.
type Monitor struct {
	Group    *group.Group
	Log      *storage.Log
	Repairer *repair.Repairer
	Server   *binlogserver.Server
	// Addr is what clients dial to reach Server, or "" while its port is closed.
	Addr      func() string
	OverQuota func() bool
	// IdleInterval, if set, is how often Watch asks while the log stands still, and nothing waits for a report.
	IdleInterval time.Duration

	refusals atomic.Pointer[[]string]
}

// Problem says why clients should not use this member, or is nil.
func (m *Monitor) Problem() error {
	switch status, damage := m.Group.Status(), m.Repairer.Status().Problem; {
	case status.DiskFull != nil:
		return fmt.Errorf("disk: %w", status.DiskFull)
	case damage != nil:
		return fmt.Errorf("disk: %w", damage)
	case status.Leader == 0 || status.CutOff > 2*m.Group.ElectionTimeout:
		return fmt.Errorf("raft: %w", group.ErrNoLeader)
	case !m.Group.CaughtUp():
		return errors.New("log: this member has not caught up with the leader since it started")
	}
	return nil
}

// Own returns this member's report.
func (m *Monitor) Own() Report {
	status, repairs := m.Group.Status(), m.Repairer.Status()
	r := Report{
		Applied: status.Applied, Commit: status.Commit, MySQLAddr: m.Addr(), Executed: m.Group.State.Progress().Executed.String(),
		Refusals: m.Server.Warnings(), Repairs: repairs.Count, LastRepair: repairs.Last, OverQuota: m.OverQuota(),
	}
	r.FirstFile, _ = m.Group.State.Range()
	var err error
	r.Disk, err = m.Log.Usage()
	if err = errors.Join(err, m.Problem()); err != nil {
		r.Problem = err.Error()
	}
	for _, client := range m.Server.Clients() {
		if client.File != 0 && (r.Slowest.File == 0 || client.File < r.Slowest.File) {
			r.Slowest.File, r.Slowest.By = client.File, fmt.Sprintf("the reader %s@%s on %s", client.User, client.RemoteAddr, m.Group.Self)
		}
	}
	return r
}

// Reports asks all the members at once, and answers in their order.
func (m *Monitor) Reports(ctx context.Context, members []raftnode.Member) []Report {
	reports := make([]Report, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			if member.Name == m.Group.Self {
				reports[i] = m.Own()
			} else if err := m.Group.Ask(ctx, member.PeerURL, PeerPath, &reports[i]); err != nil {
				reports[i] = Report{Problem: fmt.Sprintf("%s cannot reach it: %v", m.Group.Self, err)}
				return
			}
			reports[i].Received = time.Now()
		})
	}
	asking.Wait()
	return reports
}

// Watch calls each four times a second, until ctx ends, with the latest report of every member by its ID.
// A member that has been silent for reportLife has none. each tells whether it waits for something to change.
func (m *Monitor) Watch(ctx context.Context, each func(raftnode.Membership, map[uint64]Report) (waits bool)) {
	var latest map[uint64]Report
	for began := (time.Time{}); clock.Sleep(ctx, watchInterval-min(time.Since(began), watchInterval)) == nil; {
		began = time.Now()
		tail, _ := m.Group.State.Tail()
		settings := m.Group.State.Settings()
		membership, recent := m.Group.Status().Membership, map[uint64]Report{}
		var refusals []string
		for i, r := range m.Reports(ctx, membership.Members) {
			member := membership.Members[i]
			if r.Received.IsZero() {
				r = latest[member.ID]
			}
			if time.Since(r.Received) < reportLife {
				recent[member.ID] = r
				for _, refusal := range r.Refusals {
					refusals = append(refusals, "on "+member.Name+", "+refusal)
				}
			}
		}
		latest = recent
		m.refusals.Store(&refusals)
		if !each(membership, recent) && m.IdleInterval > 0 {
			m.Group.State.Rest(ctx, tail, settings, m.IdleInterval)
		}
	}
}

// Refusals names the diverged replicas that the members refuse. Only the leader, which runs Watch, knows them.
func (m *Monitor) Refusals() []string {
	if refusals := m.refusals.Load(); refusals != nil && m.Group.Leads() {
		return *refusals
	}
	return nil
}

// ServingAddr returns this member's MySQL address, or else that of a healthy other, or "".
func (m *Monitor) ServingAddr(ctx context.Context) string {
	if addr := m.Addr(); addr != "" {
		return addr
	}
	for _, r := range m.Reports(ctx, m.Group.Status().Membership.Members) {
		if r.MySQLAddr != "" && r.Problem == "" {
			return r.MySQLAddr
		}
	}
	return ""
}
