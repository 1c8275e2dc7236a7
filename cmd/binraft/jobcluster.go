package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/applier/jobfile"
	"binraft/internal/jobs/child"
)

func jobSubmitCommand(c *cli) *cobra.Command {
	cmd := command("submit FILE", "Have the cluster run a job, or change one that it runs", "binraft job submit orders.yaml")
	cmd.Long = `Have the cluster run a job, or change one that it runs. A job that is paused or has failed starts again.

Variables are filled in here, and the cluster keeps the result. Without source.binlog the job follows
this cluster's log. Its files must be under a member's --job-dir.`
	return remoteCommand(c, cmd, func(in invocation) (types.Job, error) {
		job, err := jobfile.LoadForCluster(in.args[0])
		if err != nil {
			return types.Job{}, err
		}
		file, err := job.Encode()
		if err != nil {
			return types.Job{}, err
		}
		return in.client.SubmitJob(in.ctx, job.Name, file)
	}, showJob)
}

type deletedJob struct {
	Name    string `json:"name"`
	Warning string `json:"warning,omitempty"`
}

func jobDeleteCommand(c *cli) *cobra.Command {
	cmd := command("delete NAME", "Remove a submitted job, its checkpoint and its hold; its rows stay", "binraft job delete orders")
	return remoteCommand(c, cmd, func(in invocation) (deletedJob, error) {
		warning, err := in.client.DeleteJob(in.ctx, in.args[0])
		return deletedJob{in.args[0], warning}, err
	}, func(p *page, job deletedJob) {
		p.row("Job " + job.Name + " is deleted.")
		p.field("Warning", job.Warning)
	})
}

// workCommand is what a member runs for each of its jobs or subscriptions. NAME serves only to tell the processes apart in ps.
func workCommand(kind string, work child.Work) *cobra.Command {
	cmd := command(child.Command+" NAME", "Run a "+kind+" for the member that starts this", "binraft "+kind+" work orders")
	cmd.Hidden = true
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return child.Main(cmd.Context(), work, cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr(), os.Exit)
	}
	return cmd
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
		if j.GivingWay != "" {
			j.Phase += ", giving way"
		}
		p.row(j.Name, j.State, j.Member, j.Phase, secondsOrUnknown(j.LagSeconds), fmt.Sprintf("%.0f", j.RowsPerSecond),
			fmt.Sprintf("%.0f", j.ChangesPerSecond), fmt.Sprintf("%.100s", j.LastError))
	}
}

func showJob(p *page, j types.Job) {
	p.field("Job", j.Name)
	p.field("State", j.State)
	p.field("Member", j.Member)
	p.field("Kept on", j.Members)
	p.field("From", j.Sources)
	p.field("To", j.Targets)
	if n := j.Counters; j.Phase != "" {
		p.field("Phase", j.Phase)
		p.field("Lag", secondsOrUnknown(j.LagSeconds))
		if j.ResyncingTables > 0 {
			p.field("Lag of the other tables", secondsOrUnknown(j.StreamLagSeconds))
		}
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
	p.field("Giving way", j.GivingWay)
	if n := j.Counters; n.ResyncsBegun+n.ResyncsDone > 0 {
		p.field("Resyncs", fmt.Sprintf("%d begun, %d done", n.ResyncsBegun, n.ResyncsDone))
	}
	showResyncs(p, j.Resyncs, j.ResyncingTables)
	p.field("Last error", j.LastError)
}
