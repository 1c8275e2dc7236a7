package clock

import "time"

// Rate measures how fast a count has been rising.
type Rate struct{ samples []sample }

type sample struct {
	at    time.Time
	count int64
}

// PerSecond takes the latest count, and returns the rate within window. A count that falls starts the measurement again.
func (r *Rate) PerSecond(count int64, now time.Time, window time.Duration) float64 {
	r.samples = append(r.samples, sample{now, count})
	for now.Sub(r.samples[0].at) > window || r.samples[0].count > count {
		r.samples = r.samples[1:]
	}
	first := r.samples[0]
	if !now.After(first.at) {
		return 0
	}
	return float64(count-first.count) / now.Sub(first.at).Seconds()
}
