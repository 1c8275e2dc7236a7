package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/applier/jobfile"
	"binraft/internal/jobs/child"
)

func jobSubmitCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:   "submit FILE",
		Short: "Have the cluster run a job, or change one that it runs",
		Long: `Have the cluster run a job, or change one that it runs. A job that is paused or has failed starts again.

Variables are filled in here, and the cluster keeps the result. Without source.binlog the job follows
this cluster's log. Its files must be under a member's --job-dir.`,
		Example: "  binraft job submit orders.yaml",
		Args:    takes("FILE"),
		RunE: remote(c, func(in invocation) (types.Job, error) {
			job, err := jobfile.LoadForCluster(in.args[0])
			if err != nil {
				return types.Job{}, err
			}
			file, err := job.Encode()
			if err != nil {
				return types.Job{}, err
			}
			return in.client.SubmitJob(in.ctx, job.Name, file)
		}, showJob),
	}
}

func jobListCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the jobs that the cluster runs",
		Example: "  binraft job list",
		Args:    takes(),
		RunE:    remote(c, func(in invocation) ([]types.Job, error) { return in.client.Jobs(in.ctx) }, showJobs),
	}
}

func jobByName(c *cli, verb, short string, call func(*apiclient.Client, context.Context, string) (types.Job, error)) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " NAME",
		Short:   short,
		Example: "  binraft job " + verb + " orders",
		Args:    takes("NAME"),
		RunE:    remote(c, func(in invocation) (types.Job, error) { return call(in.client, in.ctx, in.args[0]) }, showJob),
	}
}

type deletedJob struct {
	Name    string `json:"name"`
	Warning string `json:"warning,omitempty"`
}

func jobDeleteCommand(c *cli) *cobra.Command {
	return &cobra.Command{
		Use:     "delete NAME",
		Short:   "Remove a submitted job, its checkpoint and its hold; its rows stay",
		Example: "  binraft job delete orders",
		Args:    takes("NAME"),
		RunE: remote(c, func(in invocation) (deletedJob, error) {
			warning, err := in.client.DeleteJob(in.ctx, in.args[0])
			return deletedJob{in.args[0], warning}, err
		}, func(p *page, job deletedJob) {
			p.row("Job " + job.Name + " is deleted.")
			p.field("Warning", job.Warning)
		}),
	}
}

func jobWorkCommand() *cobra.Command { return workCommand("job", child.RunJob) }

// workCommand is what a member runs for each of its jobs or subscriptions. The name is for those who list processes.
func workCommand(kind string, work child.Work) *cobra.Command {
	return &cobra.Command{
		Use:     child.Command + " NAME",
		Short:   "Run a " + kind + " for the member that starts this",
		Example: "  binraft " + kind + " work orders",
		Hidden:  true,
		Args:    takes("NAME"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return child.Main(cmd.Context(), work, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr(), os.Exit)
		},
	}
}

func secondsOrUnknown(seconds *float64) string {
	if seconds == nil {
		return "unknown"
	}
	return fmt.Sprintf("%.1fs", *seconds)
}

func showJobs(p *page, jobs []types.Job) {
	p.row("JOB", "STATE", "MEMBER", "PHASE", "LAG", "ROWS/S", "CHANGES/S", "LAST ERROR")
	for _, j := range jobs {
		p.row(j.Name, j.State, j.Member, j.Phase, secondsOrUnknown(j.LagSeconds), fmt.Sprintf("%.0f", j.RowsPerSecond),
			fmt.Sprintf("%.0f", j.ChangesPerSecond), fmt.Sprintf("%.100s", j.LastError))
	}
}

func showJob(p *page, j types.Job) {
	p.field("Job", j.Name)
	p.field("State", j.State)
	p.field("Member", j.Member)
	p.field("Kept on", strings.Join(j.Members, ", "))
	p.field("From", strings.Join(j.Sources, ", "))
	p.field("To", strings.Join(j.Targets, ", "))
	if n := j.Counters; j.Phase != "" {
		p.field("Phase", j.Phase)
		p.field("Lag", secondsOrUnknown(j.LagSeconds))
		p.field("Rows", fmt.Sprintf("%d written, %d rejected, %.0f a second", n.RowsWritten, n.RowsRejected, j.RowsPerSecond))
		p.field("Changes", fmt.Sprintf("%d applied, %.0f a second", n.ChangesApplied, j.ChangesPerSecond))
		p.field("Executed GTID set", j.ExecutedGTIDSet)
	}
	if j.Counters.Restarts > 0 {
		p.field("Restarts", j.Counters.Restarts)
	}
	if j.CopyPercent != nil && *j.CopyPercent < 100 {
		p.field("Copied", fmt.Sprintf("about %.0f%%", *j.CopyPercent))
	}
	for _, table := range j.Tables {
		if !table.Done {
			p.field("Copying", fmt.Sprintf("%s, %d of about %d rows", table.Name, table.Rows, table.Estimate))
		}
	}
	p.field("Last error", j.LastError)
}
