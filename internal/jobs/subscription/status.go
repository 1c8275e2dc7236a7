package subscription

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/dustin/go-humanize"

	"binraft/api/types"
	"binraft/applier"
	"binraft/applier/engine/checkpoint"
	"binraft/internal/jobs/store"
)

// Subscriptions describes all subscriptions.
func (m *Manager) Subscriptions(ctx context.Context) ([]types.Subscription, error) {
	listed := []types.Subscription{}
	for _, name := range namesIn(m.host.Registry()) {
		if described, err := m.Subscription(ctx, name); err == nil {
			listed = append(listed, described)
		} else if types.StatusOf(err) != http.StatusNotFound {
			return nil, err
		}
	}
	return listed, nil
}

// Subscription describes a subscription. A member that does not lead knows only what is replicated.
func (m *Manager) Subscription(ctx context.Context, name string) (types.Subscription, error) {
	now := m.statusOf(name)
	current, err := specOf(m.host.Registry(), name)
	if err != nil {
		return types.Subscription{}, err
	}
	described := types.Subscription{Name: name, SubscriptionRequest: current.Request, State: types.SubscriptionIdle, Consumer: current.Consumer,
		CanalFilter: current.CanalFilter}
	described.Source.URL = current.Source
	var live report
	failure := now.lastError
	if now.session != nil {
		live, failure = now.session.current().report, now.session.failure()
		described.State, described.LastError = cmp.Or(live.Phase, applier.Checking), live.LastError
		described.UnackedMessages, described.OutstandingBatches = live.Unacked, live.Batches
		if now.session.running.Err() == nil {
			described.MemoryBytes = m.budget.usedBy(now.session.share)
		}
	}
	if failure != "" {
		described.State, described.LastError = types.SubscriptionFailed, failure
	} else if now.awaitsMemory {
		described.State, described.LastError = types.SubscriptionWaiting, m.whyWaiting(now)
	}

	progress, err := store.Progress(ctx, m.host, Prefix+name)
	if progress == nil || len(progress.Sources) == 0 {
		return described, err
	}
	position := progress.Sources[0].Position
	described.ExecutedGTIDSet = position.String()
	if progress.Scope.Log {
		// The process may have passed transactions that were not worth a checkpoint.
		if live.Delivered != nil {
			position = position.Union(*live.Delivered)
		}
		described.LagSeconds = m.backlog.LagSeconds(ctx, position, progress.Phase == checkpoint.Copying)
		// The cursor passes the changes of a table under resync, which the consumer has yet to get.
		for _, resync := range progress.Resyncs {
			if age := time.Since(resync.Since).Round(time.Millisecond).Seconds(); described.LagSeconds != nil && !resync.Since.IsZero() {
				described.LagSeconds = new(max(age, *described.LagSeconds))
			}
		}
	}
	return described, nil
}

func (m *Manager) statusOf(name string) slotStatus {
	if t := m.term.Load(); t != nil {
		if value, exists := t.slots.Load(name); exists {
			if shown := value.(*slot).shown.Load(); shown != nil {
				return *shown
			}
		}
	}
	return slotStatus{}
}

func (m *Manager) whyWaiting(now slotStatus) string {
	short := fmt.Sprintf("the subscriptions need more than --subscription-memory, which is %s", humanize.IBytes(uint64(m.budget.limit)))
	if m.budget.atProcessLimit() {
		short = fmt.Sprintf("the member's limit of open files (ulimit -n) allows %d subscriptions at a time", m.budget.maxProcesses)
	}
	if now.stalled.IsZero() {
		return short + "; this one starts when there is room, or once that is raised"
	}
	return short + "; this one's batches were not acknowledged and have been dropped, so roll back and get again"
}
