package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/sirupsen/logrus"
	"gopkg.in/natefinch/lumberjack.v2"

	"binraft/internal/config"
)

const (
	logFileMiB   = 100
	logFilesKept = 10
)

// newLogger logs to stderr, or to a rotated file in --log-dir. The caller runs
// closeLog when it is done.
func newLogger(cfg config.Config, stderr io.Writer, asJSON bool) (log *logrus.Logger, closeLog func() error, err error) {
	log = logrus.New()
	log.SetLevel(cfg.LogLevel)
	const timestamp = "2006-01-02T15:04:05.000Z07:00"
	log.SetFormatter(&logrus.TextFormatter{FullTimestamp: true, TimestampFormat: timestamp})
	if asJSON {
		log.SetFormatter(&logrus.JSONFormatter{TimestampFormat: timestamp})
	}
	if cfg.LogDir == "" {
		log.SetOutput(stderr)
		return log, func() error { return nil }, nil
	}
	file := &lumberjack.Logger{Filename: filepath.Join(cfg.LogDir, "binraft.log"), MaxSize: logFileMiB, MaxBackups: logFilesKept}
	// The file opens at the first write: fail now, and not at every line.
	if _, err := file.Write(nil); err != nil {
		return nil, nil, fmt.Errorf("--log-dir: %w", err)
	}
	log.SetOutput(file)
	return log, file.Close, nil
}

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
