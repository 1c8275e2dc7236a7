package progress

import (
	"time"

	"binraft/applier/engine/checkpoint"
)

// staleLag is how long a lag stands without being measured again. A job that works or idles measures it more often.
const staleLag = checkpoint.QuietInterval + 500*time.Millisecond

// lagGauge is how far the targets are behind. Only progress lowers it: whatever keeps a job from
// measuring it, be it a target, a store, the log or the pause between attempts, makes it grow.
type lagGauge struct {
	lag time.Duration
	// measured is zero while the lag is unknown.
	measured time.Time
	// applying tells that the targets have been given changes, and have not finished.
	applying bool
}

func (g *lagGauge) read() (lag time.Duration, known bool) {
	if g.measured.IsZero() {
		return 0, false
	} else if age := time.Since(g.measured); g.applying || age > staleLag {
		return g.lag + age, true
	}
	return g.lag, true
}

func (g *lagGauge) set(lag time.Duration) { g.lag, g.measured = max(lag, 0), time.Now() }

// Applying makes the lag grow from a transaction's commit, until the function that it returns is called.
func (t *Tracker) Applying(committed time.Time) (finished func()) {
	t.Update(func(*Status) {
		if lag, _ := t.lag.read(); !committed.IsZero() {
			t.lag.set(max(lag, time.Since(committed)))
		}
		t.lag.applying = true
	})
	return func() {
		t.Update(func(*Status) {
			if lag, known := t.lag.read(); known {
				t.lag.set(lag)
			}
			t.lag.applying = false
		})
	}
}

// Applied takes the commit time of the newest transaction in a batch that the targets have, along with the batch's counts.
func (t *Tracker) Applied(committed time.Time, change func(*Status)) {
	t.Update(func(s *Status) {
		change(s)
		t.lag.set(time.Since(committed))
	})
}

// Idle notes that the logs have had nothing new for a while. That means nothing while one cannot be read.
func (t *Tracker) Idle(lag time.Duration) {
	t.Update(func(s *Status) {
		if s.LastError = ""; t.outage() == nil {
			t.lag.set(lag)
		}
	})
}
