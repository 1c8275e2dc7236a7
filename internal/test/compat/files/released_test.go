//go:build compat

package files

import (
	"errors"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func TestFilesOfTheReleasedVersion(t *testing.T) {
	server := startMySQL(t)
	server.ExecFile(t, "testdata/types.sql")
	released := func(job *testbed.Job) *exec.Cmd {
		return exec.Command(testbed.ReleasedBinary(t), "job", "run", job.Path)
	}
	requireLoads := func(t *testing.T, url, schema string) {
		run(t, importJob(t, server, url, schema))
		for _, table := range tablesOf(t, server, "ours") {
			columns := columnsOf(t, server, "ours."+table)
			require.Equal(t, columns, columnsOf(t, server, schema+"."+table))
			requireRows(t, rowsOf(t, server, "ours."+table, columns), rowsOf(t, server, schema+"."+table, columns))
		}
	}

	t.Run("are read", func(t *testing.T) {
		dir := t.TempDir()
		testbed.MustRun(t, released(exportJob(t, server, "ours.*", "parquet://"+dir, "csv://"+dir, "jsonl://"+dir)))
		for _, format := range []string{"parquet", "csv", "jsonl"} {
			requireLoads(t, format+"://"+dir, "released_"+format)
		}
	})

	t.Run("are finished", func(t *testing.T) {
		const slowly = "limit: {rows_per_second: 100}"
		dir := t.TempDir()
		job := exportJob(t, server, "ours.*", "parquet://"+dir)
		job.Add(t, slowly)
		runner := testbed.StartLogged(t, "the released job", released(job))
		testbed.Eventually(t, "staged rows", func() error {
			if parts, _ := filepath.Glob(filepath.Join(dir, ".binraft-*", "parts", "ours.many.*", "*", "*")); len(parts) < 2 {
				return errors.New("too few have arrived")
			}
			return nil
		})
		runner.Kill()
		require.NoFileExists(t, filepath.Join(dir, "ours.many.parquet"))
		job.Remove(t, slowly)
		run(t, job)
		require.NotContains(t, job.Log(), "the copy of ours.many starts over")
		requireLoads(t, "parquet://"+dir, "resumed")
	})
}
