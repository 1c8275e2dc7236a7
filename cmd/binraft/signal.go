package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
)

// arrival is a signal with the time at which it came.
type arrival struct {
	signal os.Signal
	at     time.Time
}

// repeats reports whether a is the first signal delivered twice. timeout(1) does that:
// it signals its command, and then the command's process group.
func (a arrival) repeats(first arrival) bool {
	return a.signal == first.signal && a.at.Sub(first.at) < 200*time.Millisecond
}

// untilSignal returns a context that ends at the first SIGINT or SIGTERM. A
// second signal calls exit, for a clean stop that hangs.
func untilSignal(parent context.Context, log logrus.FieldLogger, exit func(int)) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		var first arrival
		for received := range signals {
			now := arrival{received, time.Now()}
			if now.repeats(first) {
				continue
			} else if first = now; ctx.Err() != nil {
				log.WithField("signal", received.String()).Warn("exiting at once")
				exit(1)
				return
			}
			cancel()
			log.WithField("signal", received.String()).Info("stopping; a second signal exits at once")
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		cancel()
	}
}
