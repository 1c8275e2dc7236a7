package applier

import (
	"context"
	"math"

	"golang.org/x/time/rate"

	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// throttle spreads a job's limit over each second, in this many portions.
const portionsPerSecond = 10

type throttle struct {
	rows, bytes *rate.Limiter
	// mostRows and mostBytes are the size of a portion.
	mostRows, mostBytes int
}

func newThrottle(limit jobfile.Limit) throttle {
	limiter := func(perSecond int) (*rate.Limiter, int) {
		if perSecond == 0 {
			return nil, math.MaxInt
		}
		portion := max(1, perSecond/portionsPerSecond)
		return rate.NewLimiter(rate.Limit(perSecond), portion), portion
	}
	var t throttle
	t.rows, t.mostRows = limiter(limit.RowsPerSecond)
	t.bytes, t.mostBytes = limiter(int(limit.BytesPerSecond))
	return t
}

// payload is the bytes of a row's values.
func payload(row model.Row) (bytes int) {
	for i := range row {
		bytes += len(row[i].Text)
	}
	return bytes
}

// portion returns how many of the rows to write at once, at least one, and their bytes.
func (t throttle) portion(rows []model.Row) (count, bytes int) {
	for ; count < len(rows) && !t.full(count, bytes); count++ {
		bytes += payload(rows[count])
	}
	return count, bytes
}

func (t throttle) full(rows, bytes int) bool { return rows >= t.mostRows || bytes >= t.mostBytes }

func (t throttle) wait(ctx context.Context, rows, bytes int) error {
	for limiter, amount := range map[*rate.Limiter]int{t.rows: rows, t.bytes: bytes} {
		for ; limiter != nil && amount > 0; amount -= limiter.Burst() {
			if err := limiter.WaitN(ctx, min(amount, limiter.Burst())); err != nil {
				return err
			}
		}
	}
	return nil
}
