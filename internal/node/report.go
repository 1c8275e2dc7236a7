package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"binraft/internal/channel/retention"
	"binraft/raftnode"
	"binraft/storage"
)

const (
	reportPath    = "/member/report"
	reportTimeout = time.Second
)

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
	Refusals  []string       `json:"refusals,omitempty"` // of replicas that have diverged
	Mended    int64          `json:"mended,omitempty"`
	LastMend  string         `json:"last_mend,omitempty"`

	// silent marks the stand-in for a member that did not answer.
	silent bool
}

func (m *member) report() report {
	status := m.raft.Status()
	r := report{
		Applied: status.Applied, Commit: status.Commit,
		MySQLAddr: m.port.addr(), Executed: m.state.Progress().Executed.String(), Refusals: m.port.server.Warnings(),
	}
	r.FirstFile, _ = m.state.Range()
	mends := m.mender.Status()
	r.Mended, r.LastMend = mends.Mended, mends.Last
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
