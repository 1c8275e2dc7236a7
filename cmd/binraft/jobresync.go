package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"binraft/api/types"
	"binraft/applier"
	"binraft/applier/engine/progress"
	"binraft/applier/engine/request"
	"binraft/applier/jobfile"
)

// answerPatience is how long the command waits for the answer of a runner that is busy.
const answerPatience = 30 * time.Second

// resyncCall is one run of `job resync`.
type resyncCall struct {
	*cli
	cmd      *cobra.Command
	tables   []string
	untilEnd bool
}

func jobResyncCommand(c *cli) *cobra.Command {
	cmd := command("resync FILE|NAME TABLE...", "Copy tables of a job again, while its other tables go on",
		"binraft job resync orders.yaml shop.items", "binraft job resync orders shop.items 'shop.log_*' --wait")
	cmd.Long = `Copy tables of a job again, while its other tables go on.

Give the job's FILE, or the NAME of one that the cluster runs. A TABLE is SCHEMA.TABLE as the source
has it, a pattern, or a bare name that only one schema of the job has.

The command returns once the job has accepted the request, and fails if it refuses. A job that is not
running keeps the request, and takes it up when it runs again.`
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) < 2 {
			return fmt.Errorf("%q takes a job's FILE or NAME, and one TABLE or more, for example:\n%s", cmd.CommandPath(), firstExample(cmd))
		}
		return nil
	}
	call := &resyncCall{cli: c, cmd: cmd}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		call.tables = args[1:]
		resync, err := call.run(ctx, args[0])
		if err != nil && ctx.Err() != nil && resync.ID != "" {
			return errors.New("the wait was interrupted, and the resync goes on")
		} else if err != nil {
			return err
		}
		return output(c, cmd, resync, showResync)
	}
	cmd.Flags().BoolVar(&call.untilEnd, "wait", false, "return only once the new copies are in place")
	return cmd
}

// isJobFile tells a FILE from a NAME. A file that is missing is told by a slash or its extension, to give the error that fits.
func isJobFile(arg string) bool {
	info, err := os.Stat(arg)
	return err == nil && !info.IsDir() || strings.Contains(arg, "/") || slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(arg))
}

func (r *resyncCall) run(ctx context.Context, arg string) (types.Resync, error) {
	if !isJobFile(arg) {
		return r.ofSubmitted(ctx, arg)
	}
	// Only the cluster knows the job whose log or checkpoint the file leaves to it.
	if r.namesCluster() {
		if job, err := jobfile.LoadForCluster(arg); err == nil && (job.ImpliesBinlog() || job.StoreURL().IsZero()) && r.isSubmitted(ctx, job.Name) {
			return r.ofSubmitted(ctx, job.Name)
		}
	}
	job, err := jobfile.Load(arg)
	if err != nil {
		return types.Resync{}, err
	}
	return applier.Resync(ctx, job, r.tables, applier.Options{}, func(left types.Resync, look request.Look) (types.Resync, error) {
		return r.wait(ctx, left, look)
	})
}

// isSubmitted is false if the cluster does not answer, as a job that runs by itself needs none for a request.
func (r *resyncCall) isSubmitted(ctx context.Context, name string) bool {
	client, err := r.client()
	if err != nil {
		return true // the call then gives the error
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, err = client.Job(ctx, name)
	return err == nil || isRefusal(err) && types.StatusOf(err) != http.StatusNotFound
}

func (r *resyncCall) ofSubmitted(ctx context.Context, name string) (types.Resync, error) {
	client, err := r.client()
	if err != nil {
		return types.Resync{}, err
	}
	asking, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	left, err := client.ResyncJob(asking, name, types.ResyncRequest{Tables: r.tables})
	if err != nil {
		return left, explainCallError(err)
	}
	return r.wait(ctx, left, request.OfSubmitted(name, func(ctx context.Context, name string) (types.Job, error) {
		ctx, cancel := context.WithTimeout(ctx, answerPatience)
		defer cancel()
		return client.Job(ctx, name)
	}))
}

func (r *resyncCall) wait(ctx context.Context, resync types.Resync, look request.Look) (_ types.Resync, err error) {
	if resync.State == types.ResyncQueued {
		resync, err = request.AwaitAnswer(ctx, resync, look, answerPatience)
	}
	if err != nil || !r.untilEnd {
		return resync, err
	} else if resync.Note != "" {
		jobLogger(r.cli, r.cmd.ErrOrStderr()).Info("waiting for the resync: " + resync.Note)
	}
	return request.AwaitEnd(ctx, resync, look)
}

func showResync(p *page, resync types.Resync) {
	p.field("Job", resync.Job)
	p.field("Tables", resync.Tables)
	switch resync.State {
	case types.ResyncQueued:
		p.field("State", "queued; the request is kept: "+resync.Note)
	case types.ResyncAccepted:
		p.field("State", "accepted; the job is copying them again")
	default:
		p.field("State", resync.State)
	}
}

// describeResync says how far the resync of a table has come.
func describeResync(state string, rows, estimate int64) string {
	if state == progress.Waiting {
		return state
	}
	return fmt.Sprintf("%s, %s of ~%s rows", state, humanize.Comma(rows), humanize.Comma(max(estimate, rows)))
}

func showResyncs(p *page, resyncs []types.JobResync, count int) {
	for _, r := range resyncs {
		p.field("Resyncing", fmt.Sprintf("%s: %s (%s)", r.Name, describeResync(r.State, r.Rows, r.Estimate), r.Cause))
	}
	if more := count - len(resyncs); more > 0 {
		p.field("Resyncing", fmt.Sprintf("%d more", more))
	}
}
