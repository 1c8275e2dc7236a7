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

	apiclient "binraft/api/client"
	"binraft/api/types"
)

func exportCommand(c *cli) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write a range of transactions as standard binlog files",
		Long: `Write a range of transactions, from the disks or the archive, as standard binlog
files. A POINT is a GTID, a time with its zone, or FILE[:POSITION].`,
		Example: `  binraft binlog export --after "$BACKUP_GTID_SET" --before 3e11fa47-71ca-11e1-9e33-c80aa9429562:23 --out replay
  binraft binlog export --from 2026-01-31T08:00:00Z --before 2026-01-31T08:10:00Z --out suspect`,
		Args: takes(),
	}
	out := cmd.Flags().String("out", "", "the `FOLDER` to write to, which must be new or empty")
	cmd.Flags().String("from", "", "start with the transaction at this `POINT` (default: the oldest)")
	cmd.Flags().String("after", "", "start with the first transaction outside this `GTID_SET`, such as a backup's")
	cmd.Flags().String("before", "", "leave out the transaction at this `POINT` and all later (default: none)")
	cmd.RunE = remote(c, func(in invocation) (types.Export, error) {
		if err := requireFlags(cmd, "out"); err != nil {
			return types.Export{}, err
		}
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
	return cmd
}

// download gives the files their names only when all have arrived, so that a part is never taken for the range.
func download(ctx context.Context, client *apiclient.Client, plan types.Export, folder string, messages io.Writer) error {
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(folder, ".partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	meter := &progressMeter{out: messages, began: time.Now(), shown: time.Now()}
	for _, file := range plan.Files {
		meter.total += file.Size
	}
	for _, file := range plan.Files {
		meter.name = filepath.Base(file.Name)
		target, err := os.OpenFile(filepath.Join(partial, meter.name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(client.Download(ctx, file, io.MultiWriter(target, meter)), target.Sync(), target.Close()); err != nil {
			return err
		}
	}
	meter.show()
	for _, file := range plan.Files {
		name := filepath.Base(file.Name)
		if err := os.Rename(filepath.Join(partial, name), filepath.Join(folder, name)); err != nil {
			return err
		}
	}
	return nil
}

// progressMeter prints a line a second for the bytes written to it.
type progressMeter struct {
	out          io.Writer
	name         string
	done, total  int64
	began, shown time.Time
}

func (m *progressMeter) Write(p []byte) (int, error) {
	if m.done += int64(len(p)); time.Since(m.shown) >= time.Second {
		m.show()
	}
	return len(p), nil
}

func (m *progressMeter) show() {
	m.shown = time.Now()
	perSecond := float64(m.done) / m.shown.Sub(m.began).Seconds()
	left := time.Duration(float64(m.total-m.done)/perSecond) * time.Second
	_, _ = fmt.Fprintf(m.out, "%s: %s of %s (%d%%), %s/s, %s left\n",
		m.name, bytesText(m.done), bytesText(m.total), 100*m.done/max(m.total, 1), bytesText(int64(perSecond)), left)
}
