package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"binraft/applier/check"
)

// exitUnchecked is the exit code of a check without a verdict, as 1 says that the data differs.
const exitUnchecked = 2

func unchecked(err error) error {
	if err == nil {
		return nil
	}
	return exitError{err, exitUnchecked}
}

func jobCheckCommand(c *cli) *cobra.Command {
	var options check.Options
	cmd := command("check FILE", "Compare a job's source with its target, while both are written to",
		"binraft job check orders.yaml", "binraft job check orders.yaml --repair")
	cmd.Long = `Compare a job's source with its target, through its rules and shards, while both are written to.

The exit code is 0 if they are equal, 1 if they differ, and 2 if that could not be told.`
	cmd.Args = func(cmd *cobra.Command, args []string) error { return unchecked(takes("FILE")(cmd, args)) }
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		report, err := runCheck(c, cmd, args[0], options)
		if err == nil {
			err = output(c, cmd, report, showCheck)
		}
		switch {
		case err != nil:
			return unchecked(err)
		case report.Result == check.Different:
			return errors.New("the target differs from the source")
		case report.Result == check.Unsettled:
			return unchecked(errors.New("the check has no verdict on some rows"))
		}
		return nil
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return unchecked(explainFlagError(cmd, err)) })
	cmd.Flags().BoolVar(&options.Repair, "repair", false, "write the source's rows where the target's differ, and check again")
	return cmd
}

func runCheck(c *cli, cmd *cobra.Command, path string, options check.Options) (*check.Report, error) {
	job, cleanUp, err := loadWithBinlog(c, cmd, path)
	if err != nil {
		return nil, err
	}
	defer cleanUp()
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	checker, err := check.Open(ctx, job, jobLogger(c, cmd.ErrOrStderr()))
	if err != nil {
		return nil, err
	}
	defer checker.Close()
	report, err := checker.Run(ctx, options)
	if ctx.Err() != nil {
		return nil, errors.New("the check was interrupted")
	}
	return report, err
}

func showCheck(p *page, report *check.Report) {
	severalTargets := len(report.Tables) > 0 && report.Tables[len(report.Tables)-1].Target > 0
	name := func(table *check.Table) string {
		if severalTargets {
			return fmt.Sprintf("%s (target %d)", table.Name, table.Target)
		}
		return table.Name
	}
	p.row("TABLE", "ROWS", "CHANGED", "MISSING", "EXTRA", "COLLISIONS", "REPAIRED")
	for _, table := range report.Tables {
		p.row(name(table), table.Rows, table.Changed, table.Missing, table.Extra, table.Collisions, table.Repaired)
	}
	fmt.Fprintln(p.columns)
	for _, table := range report.Tables {
		showDifferences(p, name(table)+": repaired ", table.Repairs, table.Repaired)
		showDifferences(p, name(table)+": ", table.Differences, table.Changed+table.Missing+table.Extra+table.Collisions)
		for _, problem := range table.Problems {
			p.row(name(table) + ": " + problem)
		}
		if table.Unrepaired != "" {
			p.row(name(table) + ": cannot repair " + table.Unrepaired)
		}
		if table.Unsettled > 0 {
			p.row(fmt.Sprintf("%s: no verdict on %d keys; %s", name(table), table.Unsettled, table.Reason))
		}
	}
	p.warnings(report.Warnings)
	p.field("Result", report.Result)
}

func showDifferences(p *page, lead string, shown []check.Difference, rows int64) {
	for _, d := range shown {
		line := lead + d.Kind + " " + d.Key
		if d.Rows > 1 {
			line += fmt.Sprintf(", %d times", d.Rows)
		}
		if d.Shard != nil {
			line += fmt.Sprintf(" on shard %d", *d.Shard)
		}
		if d.Detail != "" {
			line += ": " + d.Detail
		}
		p.row(line)
		rows -= d.Rows
	}
	if rows > 0 {
		p.row(fmt.Sprintf("%s%d more", lead, rows))
	}
}
