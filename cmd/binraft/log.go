package main

import (
	"fmt"
	"io"
	"path/filepath"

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

// jobLogger logs to stderr, since stdout may be a job's target.
func jobLogger(c *cli, stderr io.Writer) *logrus.Logger {
	// Only a log directory can fail, or needs closing.
	log, _, _ := newLogger(config.Config{LogLevel: logrus.InfoLevel}, stderr, c.json)
	return log
}
