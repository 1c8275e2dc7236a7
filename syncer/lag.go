package syncer

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

const (
	// maxAdditions bounds an ageMeter. Past it, its ages get coarser.
	maxAdditions = 512
	// stallTime is how long a commit may wait after the cluster has it, before the status says why.
	stallTime = 3 * time.Second
)

// unfinished returns the source's commits that the cluster lacks, or that wait for an ACK. Any
// session with gtid_next owns a GTID, so an owned one counts only if it may be in the binlog.
func unfinished(executed, owned, held gtid.Set, commitsWait bool) gtid.Set {
	if !commitsWait {
		owned = owned.Intersect(held)
	}
	return executed.Subtract(held).Union(owned.Subtract(executed))
}

// ageMeter tells how long the oldest transaction has been in a set that is sampled again and again.
type ageMeter struct {
	// additions hold what each sample added to the one before, oldest first.
	additions []addition
	last      gtid.Set
}

type addition struct {
	at    time.Time
	added gtid.Set
}

func (m *ageMeter) sample(now time.Time, set gtid.Set) time.Duration {
	for len(m.additions) > 0 && m.additions[0].added.Intersect(set).Empty() {
		m.additions = m.additions[1:]
	}
	if len(m.additions) == maxAdditions {
		var merged []addition
		for pair := range slices.Chunk(m.additions, 2) {
			merged = append(merged, addition{pair[0].at, pair[0].added.Union(pair[1].added)})
		}
		m.additions = merged
	}
	if added := set.Subtract(m.last); !added.Empty() {
		m.additions = append(m.additions, addition{now, added})
	}
	if m.last = set; len(m.additions) == 0 {
		return 0
	}
	return now.Sub(m.additions[0].at)
}

// measureLag returns the age of the oldest unfinished commit in seconds, or nil if that is unknown.
func (w *watcher) measureLag(conn *client.Conn, commits gtid.Set) (*float64, error) {
	lag := w.lag.sample(time.Now(), commits).Seconds()
	if w.backlog == nil {
		w.backlog = new(commits.Subtract(w.run.syncer.config.State.Progress().Executed))
	}
	if w.backlog.Intersect(commits).Empty() {
		return &lag, nil
	}
	// No sample saw these commit. The binlog has their times, by the source's clock.
	reading := w.run.readingMicros.Load()
	if reading == 0 {
		return nil, nil
	}
	text, err := conn.Value("@@SESSION.timestamp")
	if err != nil {
		return nil, err
	}
	now, err := strconv.ParseFloat(text, 64)
	return new(max(lag, now-float64(reading)/1e6)), err
}

// whyStalled returns "" unless commits that the cluster holds have long been waiting on the source.
func (w *watcher) whyStalled(waiting gtid.Set, s client.SemiSync, status client.SemiSyncStatus) string {
	const stalled = "commits hang on the source although the cluster holds them"
	switch {
	case w.unacknowledged.sample(time.Now(), waiting) < stallTime:
		return ""
	case !w.run.settings.Syncer.SemiSync:
		return stalled + ", and semi_sync is off here; if they wait for the cluster, run `binraft source start --semi-sync`"
	case status.Clients < s.WaitCount:
		return fmt.Sprintf("%s: it waits for %d semi-sync replicas and has %d; set %s=1", stalled, s.WaitCount, status.Clients, s.Variable("wait_for_replica_count"))
	}
	return stalled + "; see what they wait for in its process list"
}
