package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/durable"
)

// errantResult is what `instance errant` has done with a file.
type errantResult struct {
	Saved   string `json:"saved,omitempty"`
	Deleted string `json:"deleted,omitempty"`
}

func errantCommand(c *cli) *cobra.Command {
	cmd := command("errant NAME", "List, download or delete the saved transactions that only a diverged instance had",
		"binraft instance errant db1 -o db1.binlog",
		"binraft instance errant db1 | mysqlbinlog -vv -",
		`binraft instance errant db1 --file "$FILE" --delete`)
	cmd.Long = `List, download or delete the saved transactions that only a diverged instance had.

They are kept as standard binlog files. Without -o and --delete, a file goes to
standard output; on a terminal, or with --json, the files are listed instead.
With both -o and --delete, the file is deleted once it has been saved.`
	file := cmd.Flags().String("file", "", "the `NAME` of the file (default: the latest)")
	out := cmd.Flags().StringP("out", "o", "", "save it at this `PATH`, which must be new; - is standard output")
	remove := cmd.Flags().Bool("delete", false, "delete the --file from every member, for good")

	list := remoteCommand(c, cmd, listErrantFiles, showErrantFiles).RunE
	saveOrDelete := remoteCommand(c, cmd, func(in invocation) (result errantResult, err error) {
		if *out != "" {
			// Not in.ctx: the file may be large.
			if result.Saved, err = *out, saveErrantFile(cmd.Context(), in.client, in.args[0], *file, *out); err != nil {
				return result, err
			}
		}
		if *remove {
			result.Deleted, err = *file, in.client.DeleteErrantFile(cmd.Context(), in.args[0], *file)
		}
		return result, err
	}, func(p *page, result errantResult) {
		p.field("Saved", result.Saved)
		p.field("Deleted", result.Deleted)
	}).RunE

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wantsText := c.json || isTerminal(cmd.OutOrStdout())
		switch {
		case cmd.Flags().Changed("out") && *out == "":
			return errors.New("-o is empty: want the path of a new file, or - for standard output")
		case *remove && *file == "":
			return fmt.Errorf("--delete needs --file; \"binraft instance errant %s --json\" lists the files", args[0])
		case *remove && *out == "-":
			return errors.New("--delete cannot tell whether a pipe has kept the file: give -o a path")
		case *remove || *out != "" && *out != "-":
			return saveOrDelete(cmd, args)
		case wantsText && *out == "" && *file == "":
			return list(cmd, args)
		case wantsText:
			return errors.New("a binlog is not for a terminal or --json: save it with -o PATH, or pipe it to \"mysqlbinlog -vv -\"")
		}
		client, err := c.client()
		if err != nil {
			return err
		}
		return client.ErrantFile(cmd.Context(), args[0], *file, cmd.OutOrStdout())
	}
	return cmd
}

func listErrantFiles(in invocation) ([]types.ErrantFile, error) {
	files, err := in.client.ErrantFiles(in.ctx)
	return slices.DeleteFunc(files, func(f types.ErrantFile) bool { return f.Instance != in.args[0] }), err
}

func showErrantFiles(p *page, files []types.ErrantFile) {
	p.row("FILE", "SAVED", "SIZE", "GTID SET")
	for _, file := range files {
		p.row(file.Name, file.SavedAt, bytesText(file.Size), file.GTIDSet)
	}
}

// saveErrantFile returns once the file is durable, as the cluster's copy may be deleted next. A failure leaves no part of it.
func saveErrantFile(ctx context.Context, client *apiclient.Client, instance, file, path string) error {
	target, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; give -o a new path", path)
	} else if err != nil {
		return err
	}
	if err := errors.Join(client.ErrantFile(ctx, instance, file, target), target.Sync(), target.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return durable.SyncDir(filepath.Dir(path))
}
