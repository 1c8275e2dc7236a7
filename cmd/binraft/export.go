package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/durable"
)

func exportCommand(c *cli) *cobra.Command {
	cmd := command("export", "Write a range of transactions as standard binlog files",
		`binraft binlog export --after "$BACKUP_GTID_SET" --before 3e11fa47-71ca-11e1-9e33-c80aa9429562:23 --out replay`,
		"binraft binlog export --from 2026-01-31T08:00:00Z --before 2026-01-31T08:10:00Z --out suspect")
	cmd.Long = `Write a range of transactions, from the disks or the archive, as standard binlog
files. A POINT is a GTID, a time with its zone, or FILE[:POSITION].`
	out := cmd.Flags().String("out", "", "the `FOLDER` to write to, which must be new or empty")
	cmd.Flags().String("from", "", "start with the transaction at this `POINT` (default: the oldest)")
	cmd.Flags().String("after", "", "start with the first transaction outside this `GTID_SET`, such as a backup's")
	cmd.Flags().String("before", "", "leave out the transaction at this `POINT` and all later (default: none)")
	markRequired(cmd, "out")
	return remoteCommand(c, cmd, func(in invocation) (types.Export, error) {
		// A file left from another range would be replayed with this one.
		if others, _ := os.ReadDir(*out); len(others) > 0 {
			return types.Export{}, fmt.Errorf("%s is not empty; give --out a new folder", *out)
		}
		plan, err := in.client.PlanExport(in.ctx, givenFlags(cmd, "from", "after", "before"))
		if err != nil {
			return plan, err
		}
		return plan, download(cmd.Context(), in.client, plan, *out, cmd.ErrOrStderr())
	}, func(p *page, plan types.Export) {
		p.field("Folder", *out)
		p.field("Files", len(plan.Files))
		p.field("GTID set", plan.GTIDSet)
		p.field("Replay on top of", plan.PreviousGTIDSet)
		p.warnings(plan.Warnings)
	})
}

// download moves the files into the folder only when all have arrived, so that nobody replays a part of the range.
func download(ctx context.Context, client *apiclient.Client, plan types.Export, folder string, messages io.Writer) error {
	if err := durable.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(folder, ".partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	bar := newDownloadBar(plan, messages)
	defer bar.finish()
	for _, file := range plan.Files {
		target, err := os.OpenFile(filepath.Join(partial, filepath.Base(file.Name)), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(client.Download(ctx, file, io.MultiWriter(target, bar)), target.Sync(), target.Close()); err != nil {
			return err
		}
	}
	for _, file := range plan.Files {
		name := filepath.Base(file.Name)
		if err := durable.Rename(filepath.Join(partial, name), filepath.Join(folder, name)); err != nil {
			return err
		}
	}
	return nil
}

// downloadBar shows how many of an export's bytes have been written to it.
type downloadBar struct {
	*mpb.Bar
	container *mpb.Progress
}

func newDownloadBar(plan types.Export, out io.Writer) downloadBar {
	style, options := mpb.BarFillerBuilder(mpb.BarStyle().Lbound(" [")), []mpb.ContainerOption{mpb.WithOutput(out), mpb.WithAutoRefresh()}
	if !isTerminal(out) {
		// Without a terminal mpb moves no cursor, so each refresh is a line of its own.
		const uncutWidth = 200
		style, options = mpb.NopStyle(), append(options, mpb.WithRefreshRate(time.Second), mpb.WithWidth(uncutWidth))
	}
	var total int64
	for _, file := range plan.Files {
		total += file.Size
	}
	container, began := mpb.New(options...), time.Now()
	describe := func(s decor.Statistics) string {
		return describeDownload(plan.Files, s.Current, s.Total, time.Since(began))
	}
	return downloadBar{container.New(total, style, mpb.BarFillerTrim(), mpb.PrependDecorators(decor.Any(describe))), container}
}

func (b downloadBar) Write(p []byte) (int, error) {
	b.IncrBy(len(p))
	return len(p), nil
}

func (b downloadBar) finish() {
	b.Abort(false) // which leaves a complete bar as it is
	b.container.Wait()
}

func describeDownload(files []types.ExportFile, done, total int64, took time.Duration) string {
	name := ""
	for rest := done; len(files) > 0 && rest >= 0; files = files[1:] {
		name, rest = filepath.Base(files[0].Name), rest-files[0].Size
	}
	perSecond := float64(done) / took.Seconds()
	left := time.Duration(float64(total-done)/max(perSecond, 1)) * time.Second
	return fmt.Sprintf("%s: %s of %s (%d%%), %s/s, %s left",
		name, bytesText(done), bytesText(total), 100*done/max(total, 1), bytesText(int64(perSecond)), left)
}
