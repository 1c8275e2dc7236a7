package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func (b checkBed) testResyncs(t *testing.T) {
	b.from.Exec(t, "CREATE DATABASE again", "CREATE TABLE again.t (id INT PRIMARY KEY)", "CREATE TABLE again.u LIKE again.t", "INSERT INTO again.t SELECT n FROM "+countTo(40)+" AS c")
	runner := b.plain(t, "again", "again")
	runner.Add(t, "limit: {rows_per_second: 20}")
	file := startRunner(t, runner)

	b.from.Exec(t, "USE again", "CREATE TABLE _u_ghc (id INT PRIMARY KEY)", "CREATE TABLE _u_gho LIKE u")
	requireVerdict(t, 0, file)
	said := requireNoCutover(t, "has left the table again._u_gho behind", file).Stderr
	require.NotContains(t, said, "_u_ghc")
	b.from.Exec(t, "USE again", "RENAME TABLE u TO _u_del, _u_gho TO u")

	// Only the resync brings this row back, so a cutover that did not wait for it would find a difference.
	b.to.Exec(t, "DELETE FROM again.t WHERE id = 1")
	resync := func() { testbed.MustRun(t, testbed.Command(t, "job", "resync", file, "again.t")) }
	resync()
	mark := filepath.Join(t.TempDir(), "pid")
	cutover := testbed.StartProcess(t, testbed.Command(t, "job", "cutover", file, "--max-pause", "80s",
		"--switch", `echo $$ > '`+mark+`'; while test -e '`+mark+`'; do sleep 0.1; done`))
	awaitPID(t, cutover, mark)

	// The application writes to the target from now on, and a resync must not replace that.
	b.to.Exec(t, "INSERT INTO again.t VALUES (100)")
	resync()
	runner.AwaitLog(t, "a cutover of the job is under way", 1)
	require.NoError(t, os.Remove(mark))
	require.Zero(t, cutover.Wait(t))
	require.Zero(t, runner.Wait(t))
	require.Equal(t, "41", b.to.Value(t, "SELECT COUNT(*) FROM again.t"))
	require.Empty(t, b.to.Query(t, `SHOW TABLES FROM again LIKE '\_u%'`))
}
