package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/applier"
	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/jobs/child"
	"binraft/internal/mysql/gtid"
)

func jobCommand(c *cli) *cobra.Command {
	cmd := group("job", "Copy tables and follow their changes into other systems",
		jobRunCommand(c),
		jobCheckCommand(c),
		jobResyncCommand(c),
		jobCutoverCommand(c),
		jobSwitchCommand(),
		jobResetCommand(c),
		jobSubmitCommand(c),
		callCommand(c, command("list", "List the jobs that the cluster runs", "binraft job list"), (*apiclient.Client).Jobs, showJobs),
		nameCommand(c, command("status NAME", "Show a submitted job's phase, lag, rates and last error", "binraft job status orders"),
			(*apiclient.Client).Job, showJob),
		nameCommand(c, command("pause NAME", "Stop a submitted job, and keep its checkpoint and its hold", "binraft job pause orders"),
			(*apiclient.Client).PauseJob, showJob),
		nameCommand(c, command("resume NAME", "Let a submitted job that is paused or has failed go on", "binraft job resume orders"),
			(*apiclient.Client).ResumeJob, showJob),
		jobDeleteCommand(c),
	)
	cmd.AddCommand(workCommand("job", child.RunJob))
	return cmd
}

func jobRunCommand(c *cli) *cobra.Command {
	cmd := command("run FILE", "Run a job in the foreground, from where it last stopped",
		"binraft job run orders.yaml", "binraft job run orders.yaml --mode full",
		"binraft job run orders.yaml --until 3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5000")
	cmd.Long = "Run a job in the foreground, from where it last stopped.\n\n" +
		"SIGINT or SIGTERM saves its position and stops it. A run that has an end, by mode full\n" +
		"or --until, exits with 0 only if it got there."
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		job, err := jobfile.Load(args[0])
		if err != nil {
			return err
		}
		until, err := applyRunFlags(cmd, job)
		if err != nil {
			return err
		}
		return runJob(c, cmd, job, until)
	}
	cmd.Flags().String("mode", "", "the `MODE`, in place of the file's: full copies, incremental follows the log, all does both")
	cmd.Flags().String("until", "", "end once this `GTID_SET` has been applied")
	return cmd
}

func applyRunFlags(cmd *cobra.Command, job *jobfile.Job) (until *gtid.Set, err error) {
	if cmd.Flags().Changed("mode") {
		if err := job.SetMode(flagText(cmd, "mode")); err != nil {
			return nil, fmt.Errorf("--mode: %w", err)
		}
	}
	if !cmd.Flags().Changed("until") {
		return nil, nil
	}
	set, err := gtid.Parse(flagText(cmd, "until"))
	switch {
	case err != nil:
		return nil, fmt.Errorf("--until: %w", err)
	case set.String() == "":
		return nil, errors.New("--until is empty: give a GTID set, such as the source's gtid_executed")
	case job.Mode == jobfile.ModeFull:
		return nil, errors.New("--until is a point of the log, which mode full does not follow: leave it out, or use mode all")
	}
	return &set, nil
}

func runJob(c *cli, cmd *cobra.Command, job *jobfile.Job, until *gtid.Set) error {
	// A job has a small heap and makes much garbage, so with the default GOGC the collector would run all the time.
	const growthPercent, softLimit = 400, 384 << 20
	debug.SetGCPercent(growthPercent)
	debug.SetMemoryLimit(min(softLimit, debug.SetMemoryLimit(-1)))

	stdout, stderr := cmd.OutOrStdout(), cmd.ErrOrStderr()
	log := jobLogger(c, stderr)
	sendsToStdout := slices.ContainsFunc(job.Targets, func(t jobfile.Target) bool { return connector.Of(t.Shards[0]).Syntax.Location == endpoint.Stdout })
	// Bars would draw over messages that go to the same terminal.
	report, finish := showProgress(log, !c.json && isTerminal(stderr) && (!sendsToStdout || !isTerminal(stdout)))
	ctx, stop := untilSignal(cmd.Context(), log, os.Exit)
	defer stop()
	status, err := applier.Run(ctx, job, applier.Options{Log: log, Stdout: stdout, Until: until, Report: report})
	finish()

	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		if err = nil; until != nil || job.Mode == jobfile.ModeFull {
			err = errors.New("the job was stopped before its end: run it again to resume")
		}
	}
	if err != nil && status.Phase == applier.Checking {
		return err
	}
	if sendsToStdout {
		cmd.SetOut(stderr)
	}
	return errors.Join(err, output(c, cmd, summarize(job, status), showJobSummary))
}

// jobSummary is what a run ends with.
type jobSummary struct {
	Name        string   `json:"name"`
	Phase       string   `json:"phase"`
	AlreadyDone bool     `json:"already_done,omitempty"`
	Read        int64    `json:"rows_read"`
	Written     int64    `json:"rows_written"`
	Rejected    int64    `json:"rows_rejected"`
	RejectFile  string   `json:"reject_file,omitempty"`
	Changes     int64    `json:"changes_applied"`
	Merged      int64    `json:"changes_merged"`
	Missing     int64    `json:"rows_missing"`
	Conflicts   int64    `json:"conflicts"`
	Positions   []string `json:"executed_gtid_sets"` // of each source
	LeftOut     []string `json:"left_out"`
	// Resyncs has the first of the ResyncingTables, which the next run goes on with.
	ResyncsBegun    int64             `json:"resyncs_begun"`
	ResyncsDone     int64             `json:"resyncs_done"`
	ResyncingTables int               `json:"resyncing_tables"`
	Resyncs         []types.JobResync `json:"resyncs"`
}

func summarize(job *jobfile.Job, s applier.Status) jobSummary {
	summary := jobSummary{
		Name: job.Name, Phase: s.Phase, AlreadyDone: s.AlreadyDone, Read: s.Read, Written: s.Written, Rejected: s.Rejected,
		Changes: s.Changes, Merged: s.Merged, Missing: s.Missing, Conflicts: s.Conflicts,
		Positions: []string{}, LeftOut: append([]string{}, s.LeftOut...),
		ResyncsBegun: s.ResyncsBegun, ResyncsDone: s.ResyncsDone, ResyncingTables: len(s.Resyncs), Resyncs: s.BriefResyncs(),
	}
	if s.Rejected > 0 {
		summary.RejectFile = job.RejectFile
	}
	for _, position := range s.Position {
		summary.Positions = append(summary.Positions, position.String())
	}
	return summary
}

func showJobSummary(p *page, s jobSummary) {
	p.field("Job", s.Name)
	p.field("Phase", s.Phase)
	if s.AlreadyDone {
		p.field("Warning", "the copy was already done, so this run wrote nothing; `binraft job reset` starts over")
	}
	p.field("Rows", fmt.Sprintf("%d read, %d written, %d rejected", s.Read, s.Written, s.Rejected))
	p.field("Rejected rows", s.RejectFile)
	p.field("Changes", fmt.Sprintf("%d applied, %d merged", s.Changes, s.Merged))
	if s.Missing > 0 {
		p.field("Warning", humanize.Comma(s.Missing)+" changes found no row on the target; run `binraft job check`")
	}
	if s.Conflicts > 0 {
		p.field("Conflicts", s.Conflicts)
	}
	if s.ResyncsBegun+s.ResyncsDone > 0 {
		p.field("Resyncs", fmt.Sprintf("%d begun, %d done", s.ResyncsBegun, s.ResyncsDone))
	}
	showResyncs(p, s.Resyncs, s.ResyncingTables)
	for _, position := range s.Positions {
		p.field("Executed GTID set", position)
	}
	for _, what := range s.LeftOut {
		p.field("Left out", what)
	}
}

func jobResetCommand(c *cli) *cobra.Command {
	cmd := command("reset FILE", "Forget a job's checkpoint, and stop its runner", "binraft job reset orders.yaml")
	cmd.Long = "Forget a job's checkpoint, and stop its runner. The next run starts over.\nThe rows that the job has written stay on its targets."
	return localCommand(c, cmd, func(args []string) (map[string]string, error) {
		job, err := jobfile.Load(args[0])
		if err != nil {
			return nil, err
		}
		options := applier.Options{Log: jobLogger(c, cmd.ErrOrStderr()), Stdout: cmd.OutOrStdout()}
		return map[string]string{"name": job.Name}, applier.Reset(cmd.Context(), job, options)
	}, func(p *page, job map[string]string) {
		p.row("Job " + job["name"] + " is reset: its next run starts over.")
	})
}
