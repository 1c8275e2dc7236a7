// Package throttle holds a job to the rows and bytes per second that its file allows,
// and pauses it while a source is busy or the replicas of a target lag.
package throttle

import (
	"context"
	"math"

	"golang.org/x/time/rate"

	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// A limit is spread over each second in this many portions.
const portionsPerSecond = 10

// Limiter is safe for concurrent use.
type Limiter struct {
	// Watch is nil for a job that does not give way.
	*Watch
	rows, bytes *rate.Limiter
	// mostRows and mostBytes are the size of a portion.
	mostRows, mostBytes int
}

// New returns a limiter, which never waits for the zero Limit.
func New(limit jobfile.Limit) Limiter {
	limiter := func(perSecond int) (*rate.Limiter, int) {
		if perSecond == 0 {
			return nil, math.MaxInt
		}
		portion := max(1, perSecond/portionsPerSecond)
		return rate.NewLimiter(rate.Limit(perSecond), portion), portion
	}
	var t Limiter
	t.rows, t.mostRows = limiter(limit.RowsPerSecond)
	t.bytes, t.mostBytes = limiter(int(limit.BytesPerSecond))
	return t
}

// Payload is the bytes of a row's values.
func Payload(row model.Row) (bytes int) {
	for i := range row {
		bytes += len(row[i].Text)
	}
	return bytes
}

// Portion returns how many of the rows to write at once, at least one, and their bytes.
func (t Limiter) Portion(rows []model.Row) (count, bytes int) {
	for ; count < len(rows) && !t.Full(count, bytes); count++ {
		bytes += Payload(rows[count])
	}
	return count, bytes
}

// Unlimited tells that any number of rows and bytes is less than a portion.
func (t Limiter) Unlimited() bool { return t.rows == nil && t.bytes == nil }

// Full tells whether so many rows and bytes make a portion.
func (t Limiter) Full(rows, bytes int) bool { return rows >= t.mostRows || bytes >= t.mostBytes }

// Wait returns once so many rows and bytes may be written.
func (t Limiter) Wait(ctx context.Context, rows, bytes int) error {
	for limiter, amount := range map[*rate.Limiter]int{t.rows: rows, t.bytes: bytes} {
		for ; limiter != nil && amount > 0; amount -= limiter.Burst() {
			if err := limiter.WaitN(ctx, min(amount, limiter.Burst())); err != nil {
				return err
			}
		}
	}
	return nil
}
