package throttle

import (
	"context"
	"time"

	"binraft/applier/engine/checkpoint"
	"binraft/internal/clock"
)

// lookInterval is how long a gauge's verdict stands.
const lookInterval = 200 * time.Millisecond

// brake holds back whoever asks while a gauge is past its threshold. Those who ask also do the
// looking, so a server gets no questions while the job has no work that concerns it.
type brake struct {
	watch *Watch
	// work is what it pauses, for the log.
	work   string
	excess func(context.Context) string
	// turn is held while its gauge is asked, and guards the fields below it.
	turn                   turn
	why                    string
	looked, since, claimed time.Time

	// waiting and shown are guarded by the Watch's mutex.
	waiting int
	shown   string
}

// turn is a mutex whose wait ends with a context.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) do(ctx context.Context, work func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return work()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// await returns once the gauge is within its threshold, or urgent holds. A nil brake never waits.
func (b *brake) await(ctx context.Context, urgent func() bool) error {
	for waits := false; b != nil; waits = true {
		why, err := b.look(ctx)
		if err != nil || why == "" || urgent() {
			return err
		}
		if !waits {
			b.watch.show(b, 1, why)
			defer b.watch.show(b, -1, "")
		} else {
			b.watch.show(b, 0, why)
		}
		if err := clock.Sleep(ctx, lookInterval); err != nil {
			return err
		}
	}
	return nil
}

func (b *brake) look(ctx context.Context) (why string, err error) {
	err = b.turn.do(ctx, func() error {
		if why = b.why; time.Since(b.looked) < lookInterval {
			return nil
		}
		if why = b.excess(ctx); ctx.Err() != nil {
			return ctx.Err()
		}
		if why != "" && b.why == "" {
			b.since = time.Now()
			b.watch.log.Warnf("giving way, with no %s: %s", b.work, why)
		} else if why == "" && b.why != "" {
			b.watch.log.Infof("going on with %s after %v", b.work, time.Since(b.since).Round(time.Millisecond))
		}
		// A runner otherwise learns from its writes that it has been replaced.
		if b.why, b.looked = why, time.Now(); why == "" || time.Since(b.claimed) < checkpoint.QuietInterval {
			return nil
		}
		b.claimed = time.Now()
		return b.watch.claim.Check(ctx)
	})
	return why, err
}
