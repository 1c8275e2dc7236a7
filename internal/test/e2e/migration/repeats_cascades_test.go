//go:build chaos && linux

package migration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// MIGRATION_SEEDS=N runs the seeds from 1 to N.
func TestRepeatCascadesWithKills(t *testing.T) {
	b := startCascadeBed(t)
	last, _ := strconv.Atoi(os.Getenv("MIGRATION_SEEDS"))
	for seed := 1; seed <= max(last, 3); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			schema, random := fmt.Sprint("churn", seed), rand.New(rand.NewPCG(uint64(seed), 99))
			// A kill between the commits of two shards costs a resync.
			job, _ := b.shopJob(t, schema, "resync_limit: 100\n"+[]string{
				fmt.Sprintf("consistency: row\nexclude: [%s.visits]\ncheckpoint: %q", schema, "file://"+filepath.Join(t.TempDir(), "state")),
				"consistency: transaction", "consistency: row"}[seed%3])
			writes := startLoad(t, b.source, uint64(seed), 15*time.Millisecond, churn(schema), churn(schema))
			for _, phase := range []string{"tables to copy", "following the log", "following the log", "following the log", "following the log"} {
				times := strings.Count(job.Log(), phase)
				job.Start(t)
				job.AwaitLog(t, phase, times+1)
				writes.WaitForMore(t, 1+random.IntN(60))
				require.True(t, job.Running(), "the job ended")
				job.Kill()
			}
			writes.Stop()
			b.catchUp(t, job)
			t.Logf("resyncs after a kill: %d", strings.Count(job.Log(), "when the job ended"))
		})
	}
}

func TestRepeatACascadeOfAMillionRows(t *testing.T) {
	b := startCascadeBed(t)
	b.source.Exec(t, "CREATE DATABASE huge", "USE huge", "CREATE TABLE p (id INT PRIMARY KEY)", "INSERT INTO p VALUES (1), (2)",
		"CREATE TABLE c (id INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)", "INSERT INTO c SELECT n, 1 + (n = 0) FROM "+numbers(1_000_000))
	pg := b.pg.NewDatabase(t, "huge")
	job := b.cascadeJob(t, "huge", "huge.*", fmt.Sprintf("target: {url: %q}", pg.URL()))
	job.RunUntil(t, b.source.Executed(t))
	b.source.Exec(t, "DELETE FROM huge.p WHERE id = 1")
	job.Start(t)
	job.Await(t, "the cascade", func() error {
		if count := pg.Value(t, "SELECT count(*) FROM huge.p"); count != "1" {
			return fmt.Errorf("%s parents", count)
		}
		return nil
	})
	require.Equal(t, "0|2", pg.Value(t, "TABLE huge.c"))
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", job.PID()))
	require.NoError(t, err)
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	t.Logf("peak memory: %d MB", kilobytes>>10)
	require.Less(t, kilobytes>>10, 200)
}
