package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/internal/units"
)

func binlogCommand(c *cli) *cobra.Command {
	return group("binlog", "List, search, export and trim the stored history",
		listCommand(c), locateCommand(c), exportCommand(c), purgeCommand(c), retentionCommand(c))
}

func listCommand(c *cli) *cobra.Command {
	cmd := command("list", "List the binlog files",
		"binraft binlog list --last 20",
		"binraft binlog list --after binraft-bin.000100 --limit 100",
		"binraft binlog list --archived")
	archived := cmd.Flags().Bool("archived", false, "list the older files that only the archive has")
	cmd.Flags().String("after", "", "list the files after this `FILE`")
	cmd.Flags().String("before", "", "list the files before this `FILE`")
	cmd.Flags().Int("limit", 0, "list at most this `NUMBER` of files, the oldest")
	cmd.Flags().Int("last", 0, "list at most this `NUMBER` of files, the newest")
	return remoteCommand(c, cmd, func(in invocation) ([]types.BinlogFile, error) {
		return in.client.ListFiles(in.ctx, *archived, givenFlags(cmd, "after", "before", "limit", "last"))
	}, showFiles)
}

func showFiles(p *page, files []types.BinlogFile) {
	p.row("NAME", "SIZE", "CREATED", "LAST EVENT", "ARCHIVED", "SOURCE FILE", "GTID SET")
	for _, f := range files {
		p.row(f.Name, bytesText(f.Size), f.CreatedAt, f.LastEventAt, f.Archived, f.SourceFile, f.GTIDSet)
	}
}

func purgeCommand(c *cli) *cobra.Command {
	cmd := command("purge", "Remove the oldest binlog files from every member",
		"binraft binlog purge --before 3d --dry-run",
		"binraft binlog purge --before 2026-01-31T08:00:00Z",
		"binraft binlog purge --to FILE")
	var req types.PurgeRequest
	cmd.Flags().StringVar(&req.To, "to", "", "purge the files before this `FILE`")
	cmd.Flags().String("before", "", "purge the files that ended before this `TIME`, or longer ago than an age such as 3d")
	cmd.Flags().BoolVar(&req.DryRun, "dry-run", false, "show what would go, and change nothing")
	cmd.Flags().BoolVar(&req.Force, "force", false, "purge also what holds and connected readers still need")
	return remoteCommand(c, cmd, func(in invocation) (types.PurgeResult, error) {
		before, err := parsed(cmd, "before", parseMoment)
		if err != nil {
			return types.PurgeResult{}, err
		}
		if (before == nil) == (req.To == "") {
			return types.PurgeResult{}, fmt.Errorf("give one of --to and --before, for example:\n%s", firstExample(cmd))
		}
		types.Override(&req.Before, before)
		return in.client.Purge(in.ctx, req)
	}, func(p *page, r types.PurgeResult) {
		label := "Purged"
		if req.DryRun {
			label = "Would purge"
		}
		switch n := len(r.Files); n {
		case 0:
			p.field(label, "nothing")
		case 1:
			p.field(label, fmt.Sprintf("%s (%s)", r.Files[0], bytesText(r.Bytes)))
		default:
			p.field(label, fmt.Sprintf("%s to %s (%d files, %s)", r.Files[0], r.Files[n-1], n, bytesText(r.Bytes)))
		}
		p.field("Purged GTID set", r.PurgedGTIDSet)
		p.field("Kept the rest because", r.KeptBecause)
	})
}

// parseMoment reads an age or a time.
func parseMoment(text string) (time.Time, error) {
	if age, err := units.ParseDuration(text); err == nil {
		return time.Now().Add(-time.Duration(age)), nil
	}
	moment, err := types.ParseTime(text)
	if err != nil {
		return moment, errors.New("want an age such as 3d, or a time with its zone such as 2026-01-31T08:00:00Z")
	}
	return moment, nil
}

func retentionCommand(c *cli) *cobra.Command {
	cmd := command("retention", "Show or change how much history is kept",
		"binraft binlog retention",
		"binraft binlog retention --retain-size 100GiB --retain-age 14d")
	cmd.Flags().String("retain-size", "", "keep this `SIZE` of history; 0 for no limit")
	cmd.Flags().String("retain-age", "", "keep history of this `AGE`; 0 for no limit")
	cmd.Flags().String("hard-cap", "", "beyond this `SIZE`, purge even what holds and readers need; 0 for twice --retain-size")
	return remoteCommand(c, cmd, func(in invocation) (types.Retention, error) {
		size, sizeErr := parsed(cmd, "retain-size", units.ParseSize)
		age, ageErr := parsed(cmd, "retain-age", units.ParseDuration)
		hardCap, capErr := parsed(cmd, "hard-cap", units.ParseSize)
		if err := errors.Join(sizeErr, ageErr, capErr); err != nil {
			return types.Retention{}, err
		}
		if size == nil && age == nil && hardCap == nil {
			return in.client.Retention(in.ctx)
		}
		return in.client.SetRetention(in.ctx, types.RetentionRequest{RetainSize: size, RetainAge: age, HardCap: hardCap})
	}, showRetention)
}

func showRetention(p *page, r types.Retention) {
	size, age, hardCap := "no limit", "no limit", "no limit"
	if r.RetainSize > 0 {
		size, hardCap = bytesText(int64(r.RetainSize)), "twice the retained size"
	}
	if r.RetainAge > 0 {
		age = r.RetainAge.String()
	}
	if r.HardCap > 0 {
		hardCap = bytesText(int64(r.HardCap))
	}
	p.field("Retain size", size)
	p.field("Retain age", age)
	p.field("Hard cap", hardCap)
	p.field("Held", bytesText(r.HeldBytes))
	p.field("Files", r.Files)
	if !r.OldestCommitAt.IsZero() {
		p.field("Reaches back to", r.OldestCommitAt.Format(time.RFC3339Nano))
	}
	if r.Archive != nil {
		p.field("Archive", r.Archive.URL)
		p.field("Last archived", r.Archive.LastFile)
		p.field("Files to archive", r.Archive.PendingFiles)
	}
	p.warnings(r.Warnings)
}

func locateCommand(c *cli) *cobra.Command {
	cmd := command("locate", "Find a transaction's file and position, and the GTID set before it",
		"binraft binlog locate --time 2026-01-31T08:00:00Z",
		"binraft binlog locate --gtid 3e11fa47-71ca-11e1-9e33-c80aa9429562:23",
		`binraft binlog locate --after "$GTID_EXECUTED"`)
	cmd.Flags().String("gtid", "", "the transaction with this `GTID`")
	cmd.Flags().String("time", "", "the first transaction that committed at or after this `TIME`, which needs its zone")
	cmd.Flags().String("after", "", "the first transaction outside this `GTID_SET`")
	cmd.Flags().String("position", "", "the transaction at `FILE:POSITION`")
	return remoteCommand(c, cmd, func(in invocation) (types.Location, error) {
		query := givenFlags(cmd, "gtid", "time", "after", "position")
		if len(query) != 1 {
			return types.Location{}, fmt.Errorf("give one of --gtid, --time, --after and --position, for example:\n%s", firstExample(cmd))
		}
		return in.client.Locate(in.ctx, query)
	}, func(p *page, at types.Location) {
		p.field("File", at.File)
		p.field("Position", at.Position)
		if at.GTID == "" {
			p.field("GTID", "none yet: this is the end of the log")
		} else {
			p.field("GTID", at.GTID)
			p.field("Committed", at.Time.Format(time.RFC3339Nano))
		}
		p.field("GTID set before it", at.GTIDSet)
	})
}
