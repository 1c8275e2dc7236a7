package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"
)

// untilSignal returns a context that ends at the first SIGINT or SIGTERM. A
// second signal calls exit, for a clean stop that hangs.
func untilSignal(parent context.Context, log logrus.FieldLogger, exit func(int)) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		for received := range signals {
			if ctx.Err() != nil {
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
