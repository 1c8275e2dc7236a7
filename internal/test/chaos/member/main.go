// Member is `binraft serve` on a disk that the fault tests can fill and cut the power to.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"

	"binraft/internal/config"
	"binraft/internal/node"
	"binraft/internal/test/chaos/disk"
)

func main() {
	logger := logrus.New()
	logger.SetFormatter(&logrus.TextFormatter{TimestampFormat: "15:04:05.000"})
	if err := serve(logger); err != nil {
		logger.Fatal(err)
	}
}

func serve(logger *logrus.Logger) error {
	config.AddFlags(pflag.CommandLine)
	pflag.Parse()
	cfg, err := config.Load(pflag.CommandLine, os.Getenv)
	if err != nil {
		return err
	}
	logger.SetLevel(cfg.LogLevel)
	faulty, err := disk.Of(cfg.DataDir).Mount()
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	return node.RunOn(ctx, cfg, logger, faulty)
}
