//go:build bench

package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// measureLines lets mysqlbinlog read the source's files, which is its fastest way.
func measureLines(t *testing.T, results *table) {
	source := startBacklogSource(t)
	cluster := startFilledCluster(t, source)
	end := source.Executed(t)
	changes := float64(changesPerTransaction * end.Count())
	output := filepath.Join(t.TempDir(), "changes")
	args := []string{"--no-defaults", "-v", "--base64-output=decode-rows", "--result-file=" + output}
	for _, file := range source.Query(t, "SHOW BINARY LOGS") {
		args = append(args, filepath.Join(source.DataDir, file["Log_name"]))
	}
	// A statement of sysbench changes one row, so each change is one message and one heading.
	requireAll := func(marks ...string) {
		require.InDelta(t, changes, countMarks(t, output, marks), 0, "the changes in the file")
		require.NoError(t, os.Remove(output))
	}
	var ours, peer []float64
	for range rounds {
		decode := exec.Command(testbed.Tool(t, testbed.MySQL84, "mysqlbinlog"), args...)
		peer = append(peer, perSecond(changes, func() { runPipeline(t, decode) }))
		requireAll("### INSERT INTO ", "### UPDATE ", "### DELETE FROM ")

		job := newJob(t, source, cluster, "file://"+output, "mode: incremental", "start_from: earliest")
		ours = append(ours, perSecond(changes, func() { runJob(t, job, "--until", end.String()) }))
		requireAll(`"type":"INSERT"`, `"type":"UPDATE"`, `"type":"DELETE"`)
	}
	t.Logf("changes/s of the job: %.0f, of mysqlbinlog: %.0f", ours, peer)
	results.add(result{
		measure: fmt.Sprintf("Write %.0f changes to a JSON Lines file", changes),
		unit:    "changes/s", ours: median(ours), peer: median(peer), peerName: "mysqlbinlog -v",
		target: "at least 2×", holds: median(ours) >= 2*median(peer),
	})
}

// countMarks returns how often the marks occur in a file.
func countMarks(t *testing.T, path string, marks []string) (count int) {
	t.Helper()
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	lines := bufio.NewScanner(file)
	for lines.Scan() {
		for _, mark := range marks {
			count += bytes.Count(lines.Bytes(), []byte(mark))
		}
	}
	require.NoError(t, lines.Err())
	return count
}
