package main

import (
	"fmt"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/units"
)

func sourceCommand(c *cli) *cobra.Command {
	return group("source", "Control how the cluster reads its MySQL source",
		sourceStartCommand(c),
		callCommand(c, command("stop", "Stop reading the source, and keep the settings", "binraft source stop"),
			(*apiclient.Client).StopSyncer, showSource),
		callCommand(c, command("status", "Show the source's settings and progress", "binraft source status"),
			(*apiclient.Client).SyncerStatus, showSource),
	)
}

func sourceStartCommand(c *cli) *cobra.Command {
	cmd := command("start", "Check a source and read its binlog",
		"binraft source start --mysql-addr db1:3306 --mysql-user repl --mysql-password secret",
		"binraft source start --semi-sync",
		"binraft source start --tls verify_identity --mysql-tls-ca ca.pem --dry-run")
	cmd.Long = `Check a source and read its binlog.

Settings that are left out stay as they were. Another --mysql-addr repoints the
cluster to that server.`
	flags := cmd.Flags()
	flags.SortFlags = false
	addr := flags.String("mysql-addr", "", "the source's `HOST:PORT`")
	user := flags.String("mysql-user", "", "the `USER` to replicate as")
	addPasswordFlags(cmd, "mysql-password", "that user")
	semiSync := flags.Bool("semi-sync", false, "acknowledge commits once a quorum has them; --semi-sync=false turns it off")
	id := flags.Uint32("syncer-id", 0, "the server `ID` to show to the source")
	uuid := flags.String("syncer-uuid", "", "the server `UUID` to show to the source")
	startFrom := flags.String("start-from", "", "`WHERE` an empty cluster starts: earliest (the default), now, or after a GTID set")
	flags.String("bytes-per-second", "", "read at most this `SIZE` a second; 0 for no limit")
	missing := flags.String("accept-missing", "", "accept the loss of this GTID `SET`")
	addSourceTLSFlags(cmd)
	dryRun := flags.Bool("dry-run", false, "check the source and change nothing")

	return remoteCommand(c, cmd, func(in invocation) (status types.SyncerStatus, err error) {
		req := types.SyncerRequest{
			MySQLAddr:     given(cmd, "mysql-addr", *addr),
			MySQLUser:     given(cmd, "mysql-user", *user),
			SemiSync:      given(cmd, "semi-sync", *semiSync),
			SyncerID:      given(cmd, "syncer-id", *id),
			SyncerUUID:    given(cmd, "syncer-uuid", *uuid),
			StartFrom:     given(cmd, "start-from", *startFrom),
			AcceptMissing: given(cmd, "accept-missing", *missing),
			DryRun:        *dryRun,
		}
		if req.MySQLPassword, err = c.password(cmd, "mysql-password"); err != nil {
			return status, err
		}
		if req.BytesPerSecond, err = parsed(cmd, "bytes-per-second", units.ParseSize); err != nil {
			return status, err
		}
		if req.TLS, err = sourceTLS(cmd); err != nil {
			return status, err
		}
		return in.client.StartSyncer(in.ctx, req)
	}, func(p *page, status types.SyncerStatus) {
		if *dryRun {
			p.row("Dry run: the source passed its checks, and nothing was changed.")
		}
		showSource(p, status)
	})
}

func showSource(p *page, s types.SyncerStatus) {
	if s.MySQLAddr == "" {
		p.field("Source", `none; set one with "binraft source start"`)
	} else {
		p.field("Source", s.MySQLUser+"@"+s.MySQLAddr)
		p.field("Source version", s.SourceVersion)
		p.field("Source UUID", s.SourceUUID)
		p.field("Status", s.Status)
		p.field("Connected", s.Connected)
		p.field("Read by", s.Leader)
		if s.TLSInUse != "" {
			p.field("TLS", s.TLS.Mode+", in use: "+s.TLSInUse)
		} else {
			p.field("TLS", s.TLS.Mode)
		}
		p.field("Semi-sync", s.SemiSync)
		if s.LosslessReason != "" && !s.Lossless {
			p.field("Lossless", "no: "+s.LosslessReason)
		} else {
			p.field("Lossless", s.Lossless)
		}
	}
	if s.BytesPerSecond > 0 {
		p.field("Rate limit", bytesText(s.BytesPerSecond)+"/s")
	}
	if s.LagSeconds != nil {
		p.field("Lag", fmt.Sprintf("%.3fs", *s.LagSeconds))
	} else if s.Connected {
		p.field("Lag", "unknown")
	}
	p.progress(s.Progress)
	p.field("Accepted as lost", s.AcceptMissing)
	p.field("Last error", s.LastError)
	p.warnings(s.Warnings)
}
