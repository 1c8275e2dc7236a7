package main

import (
	"errors"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"binraft/internal/config"
	"binraft/internal/node"
)

// ballastBytes is heap that is never touched, and so takes no memory. It lets as much garbage gather
// between collections, which a member's small heap would otherwise start many times a second.
// Unlike a higher GOGC, it does not multiply a large heap.
const ballastBytes = 64 << 20

func serveCommand(c *cli) *cobra.Command {
	cmd := command("serve", "Run a member", "binraft serve", "binraft serve --config /etc/binraft.yaml",
		`binraft serve --name n1 --data-dir /var/lib/binraft --token "$TOKEN" \
    --admin-url http://10.0.0.1:9595 --peer-url http://10.0.0.1:9696 --mysql-addr 10.0.0.1:3390 \
    --initial-cluster n1=http://10.0.0.1:9696,n2=http://10.0.0.2:9696,n3=http://10.0.0.3:9696`,
		"binraft serve --config n4.yaml --join http://10.0.0.1:9595 --learner")
	cmd.Long = `Run a member until SIGINT or SIGTERM. The same command line resumes it.

Each flag is also a variable (--data-dir is BINRAFT_DATA_DIR) and a key of the
--config file. A flag wins over a variable, and a variable over the file.`
	cmd.Args = serveArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cfg, err := config.Load(cmd.Flags(), c.getenv)
		if err != nil {
			return err
		}
		log, closeLog, err := newLogger(cfg, cmd.ErrOrStderr(), c.json)
		if err != nil {
			return err
		}
		ctx, stop := untilSignal(cmd.Context(), log, os.Exit)
		defer stop()
		log.WithField("version", buildVersion().Version).Info("starting binraft")
		defer runtime.KeepAlive(make([]byte, ballastBytes))
		err = node.Run(ctx, cfg, log)
		if err != nil && cfg.LogDir != "" {
			log.WithError(err).Error("stopped")
		}
		return errors.Join(err, closeLog())
	}
	config.AddFlags(cmd.Flags())
	return cmd
}

// serveArgs gives --peer-compression the word after it. A flag that may stand alone leaves that as an argument.
func serveArgs(cmd *cobra.Command, args []string) error {
	compression := cmd.Flag("peer-compression")
	switch {
	case !compression.Changed || len(args) != 1:
		return takes()(cmd, args)
	case args[0] == "zstd" || args[0] == "none":
		return compression.Value.Set(args[0])
	}
	return errors.New(`"binraft serve" takes no argument besides its flags; for compression, write --peer-compression=zstd or --peer-compression=none`)
}
