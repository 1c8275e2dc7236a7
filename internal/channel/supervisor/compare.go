package supervisor

import (
	"context"
	"fmt"
	"time"

	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/channel/supervisor/decide"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
)

// historyCheck compares a replica's transactions with the cluster's.
type historyCheck struct {
	// errant is what it was last found to have beyond the cluster.
	errant gtid.Set
	// unserved is what not even the archive has, as it was at unservedRead.
	unserved     gtid.Set
	unservedRead time.Time
	// empty is whether it has no users' tables. It is read along with the setup.
	empty, dataChecked bool
}

func (h *historyCheck) compare(ctx context.Context, p *prober, settings *state.Settings, self state.Instance, seen *sighting) (err error) {
	s, executed := p.supervisor, seen.status.Executed
	if extra := s.beyondCluster(executed); !h.errant.ContainsSet(extra) {
		// It may have got these from a member that has applied more of the log than this one.
		if err := s.config.Group.Sync(ctx); err != nil {
			return ownError{fmt.Errorf("it cannot be compared with the cluster: %v", err)}
		}
	}
	if h.errant = s.beyondCluster(executed); !h.errant.Empty() {
		seen.Errant, seen.Saved = h.errant.String(), unsaved(settings, self.Name, h.errant).Empty()
	}
	if seen.Lacks, err = h.whyLacking(ctx, s, self, executed); err != nil {
		return err
	}
	if seen.Errant == "" && seen.Lacks == "" && !seen.HalfCloned {
		return nil
	}
	if !h.dataChecked {
		hasData, err := instance.HasData(p.conn)
		if err != nil {
			return err
		}
		h.empty, h.dataChecked = !hasData, true
	}
	seen.Empty = h.empty
	return nil
}

// beyondCluster returns the transactions that the cluster lacks and is not about to get from its source.
func (s *Supervisor) beyondCluster(executed gtid.Set) gtid.Set {
	settings := s.state.Settings()
	extra := executed.Subtract(s.state.Progress().Executed)
	source, isInstance := settings.Source()
	if !isInstance && !settings.Fenced() {
		return extra.Subtract(extra.OfUUID(settings.Seen.UUID))
	}
	s.mu.Lock()
	a := s.agents[source.Name]
	s.mu.Unlock()
	if a != nil {
		extra = extra.Subtract(a.sighting().status.Executed)
	}
	return extra.Subtract(extra.OfUUID(source.UUID))
}

func unsaved(settings *state.Settings, name string, errant gtid.Set) gtid.Set {
	for _, file := range settings.Topology.ErrantFilesOf(name) {
		if !file.Rebuilt {
			errant = errant.Subtract(file.GTIDs)
		}
	}
	return errant
}

// whyLacking names the transactions that a replica lacks and that replication would never bring.
func (h *historyCheck) whyLacking(ctx context.Context, s *Supervisor, self state.Instance, executed gtid.Set) (_ string, err error) {
	progress := s.state.Progress()
	lacking := progress.Executed.Subtract(executed)
	own := lacking.OfUUID(self.UUID)
	for _, former := range self.FormerUUIDs {
		own = own.Union(lacking.OfUUID(former))
	}
	if !own.Empty() {
		return fmt.Sprintf("it lacks transactions that it wrote as the source, which a replica drops for their server id: %s", own), nil
	}
	if lacking.Intersect(progress.Purged).Empty() {
		return "", nil
	}
	if time.Since(h.unservedRead) > auditInterval {
		if h.unserved, err = s.config.History.Unserved(ctx); err != nil {
			return "", ownError{fmt.Errorf("it needs the archive, which cannot be read: %v", err)}
		}
		h.unservedRead = time.Now()
	}
	if gone := lacking.Intersect(h.unserved); !gone.Empty() {
		return fmt.Sprintf("it lacks transactions that the cluster does not hold: %s", gone), nil
	}
	return "", nil
}

const (
	// rateWindow is how far back the estimate of the time to catch up looks.
	rateWindow = 3 * time.Second
	// stallTime is how long a replica that is behind must have applied nothing to count as stalled.
	stallTime = time.Second
)

// pace measures how far a replica is behind, and how fast it applies.
type pace struct {
	// target is what the cluster held at since, and the replica has not reached yet.
	target gtid.Set
	since  time.Time
	rate   clock.Rate
	// applied is its count of transactions, which last rose at moved.
	applied int64
	moved   time.Time
}

// measure takes what the cluster held before the replica was read.
func (p *pace) measure(ctx context.Context, s *Supervisor, held gtid.Set, seen *sighting) {
	executed, now := seen.status.Executed, time.Now()
	seen.behind = held.Subtract(executed).Count()
	perSecond := p.rate.PerSecond(executed.Count(), now, rateWindow)
	if executed.Count() != p.applied || seen.behind == 0 {
		p.applied, p.moved = executed.Count(), now
	}
	// Under load every replica lacks the last few transactions. It lags once it lacks what the cluster held a probe ago.
	first, reached := p.since.IsZero(), executed.ContainsSet(p.target)
	if reached {
		p.target, p.since = held, now
	}
	if seen.behind > 0 && (first || !reached || now.Sub(p.moved) > stallTime || float64(seen.behind) > 2*statusInterval.Seconds()*perSecond) {
		age := s.config.Backlog.LagSeconds(ctx, executed, false)
		if seen.Lag, seen.knownLag = now.Sub(p.since), age != nil || !reached; age != nil {
			seen.Lag = max(seen.Lag, time.Duration(*age*float64(time.Second)))
		}
	}
	switch {
	case seen.Lag < stallTime:
		seen.CatchUp = seen.Lag
	case now.Sub(p.moved) > stallTime:
		seen.CatchUp = decide.Stalled + seen.Lag
	case perSecond > 0:
		seen.CatchUp = time.Duration(min(float64(seen.behind)/perSecond, decide.Stalled.Seconds()) * float64(time.Second))
	default:
		seen.CatchUp = seen.Lag
	}
	// What the cluster itself lacks of the source, the replica lacks too.
	if live, _ := s.config.Syncer.Live(); live.Lag != nil && !live.Lossless {
		seen.Lag = max(seen.Lag, time.Duration(*live.Lag*float64(time.Second)))
	}
}
