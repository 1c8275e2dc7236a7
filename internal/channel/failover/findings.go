package failover

import (
	"context"
	"sync"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/raftnode"
)

// localFindings keeps the findings in the leader's memory while the cluster is
// at version 1, whose log cannot take them. Another leader has to do without.
type localFindings struct {
	mu sync.Mutex
	// started tells which failover they belong to.
	started  time.Time
	findings state.FailoverFindings
}

// forLog returns the record as every member of that cluster version can read it.
func (l *localFindings) forLog(record state.Failover, version int) *state.Failover {
	if version >= raftnode.Version2 {
		return &record
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if hasFindings(&record) {
		l.started, l.findings = record.Started, record.FailoverFindings
	}
	record.FailoverFindings = state.FailoverFindings{}
	return &record
}

func (l *localFindings) restore(record *state.Failover) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !hasFindings(record) && l.started.Equal(record.Started) {
		record.FailoverFindings = l.findings
	}
}

// hasFindings looks at Scheduler, which every preflight sets.
func hasFindings(record *state.Failover) bool { return record.Scheduler != "" }

// recoverEvents is for a leader that takes over the last step without the findings.
func (s *step) recoverEvents(ctx context.Context, candidate *client.Conn) error {
	if hasFindings(&s.record) {
		return nil
	}
	events, err := listEvents(candidate)
	if err != nil {
		return err
	}
	for _, risk := range s.chooseEvents(ctx, &s.operation, events) {
		s.warn(risk)
	}
	return s.copyScheduler(candidate)
}
