package applier

import "time"

// staleLag is how long a lag stands without being measured again. A job that works or idles measures it more often.
const staleLag = quietInterval + 500*time.Millisecond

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

// apply makes the lag grow from a transaction's commit, until the function that it returns is called.
func (p *progress) apply(committed time.Time) (finished func()) {
	p.update(func(*Status) {
		if lag, _ := p.lag.read(); !committed.IsZero() {
			p.lag.set(max(lag, time.Since(committed)))
		}
		p.lag.applying = true
	})
	return func() {
		p.update(func(*Status) {
			if lag, known := p.lag.read(); known {
				p.lag.set(lag)
			}
			p.lag.applying = false
		})
	}
}

// idle notes that the logs have had nothing new for a while. That means nothing while one cannot be read.
func (p *progress) idle(lag time.Duration) {
	p.update(func(s *Status) {
		if s.LastError = ""; p.outage() == nil {
			p.lag.set(lag)
		}
	})
}
