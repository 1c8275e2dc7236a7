package endpoint

import (
	"context"
	"time"

	"binraft/applier/model"
)

// LoadProbe asks a source how busy it is. It connects when it is first asked, and again after a failure.
// It is for one goroutine at a time. An error that is not Retryable names its fix.
type LoadProbe interface {
	// Load returns the values of status variables. Threads_running leaves out the job's own reads that
	// only wait for the job, as they would keep it paused for ever.
	Load(ctx context.Context, variables []string) ([]float64, error)
	// Contended tells whether DDL waits for a table, as it does while a read of the table stands still.
	Contended(ctx context.Context, table model.Name) (bool, error)
	Close()
}

// LagProbe asks how far the replicas of a job's targets are behind. It connects as a LoadProbe does.
type LagProbe interface {
	Lags(ctx context.Context) []ReplicaLag
	Close()
}

// ReplicaLag is the state of one replica.
type ReplicaLag struct {
	// Name says which, as in "the replica db3:3306".
	Name string
	// Lag includes Delay, by which the replica is set to stay behind.
	Lag, Delay time.Duration
	// Err says why it has no known lag. It is Retryable unless the job file or a grant must change.
	Err error
}

// maxTrail bounds the positions of a Trail.
const maxTrail = 1024

// Trail remembers when a primary was seen at which position of its log. A replica's own idea of its lag
// covers only what it has received, but the age of the first position that it lacks covers the whole way.
type Trail[P comparable] struct{ seen []sighting[P] }

type sighting[P comparable] struct {
	position P
	at       time.Time
}

// Note takes the primary's position.
func (t *Trail[P]) Note(position P, now time.Time) {
	if n := len(t.seen); n > 0 && t.seen[n-1].position == position {
		return
	} else if n == maxTrail {
		// Without every other one, a long lag is only known less exactly.
		for i := range n / 2 {
			t.seen[i] = t.seen[2*i]
		}
		t.seen = t.seen[:n/2]
	}
	t.seen = append(t.seen, sighting[P]{position, now})
}

// Lag returns how long the primary has had something that a replica lacks, and whether it lacks anything.
func (t *Trail[P]) Lag(has func(P) bool, now time.Time) (lag time.Duration, behind bool) {
	for i := len(t.seen) - 1; i >= 0 && !has(t.seen[i].position); i-- {
		lag, behind = now.Sub(t.seen[i].at), true
	}
	return lag, behind
}
