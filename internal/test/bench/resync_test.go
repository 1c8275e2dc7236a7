//go:build bench

package bench

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

const (
	// smallRows is the size of the tables that go on while sbtest1 is resynced.
	smallRows = 10_000
	// beatPeriod is how often the heartbeat is written, and how often it is read.
	beatPeriod = 50 * time.Millisecond
)

// resyncTarget is a database to which a job writes.
type resyncTarget struct {
	url   string
	exec  func(testing.TB, ...string)
	value func(testing.TB, string) string
}

func measureResync(t *testing.T, results *table) {
	const lagLimit, memoryLimit = 5 * time.Second, 512
	rows := max(scaled(t, tableRows), smallRows)
	for _, system := range []struct {
		name  string
		start func(*testing.T) resyncTarget
	}{
		{"MySQL", func(t *testing.T) resyncTarget {
			server := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true})
			return resyncTarget{server.URL() + withoutTLS, server.Exec, server.Value}
		}},
		{"PostgreSQL", func(t *testing.T) resyncTarget {
			server := testbed.StartPostgres(t)
			return resyncTarget{server.DirectURL(), server.Exec, server.Value}
		}},
	} {
		t.Run(system.name, func(t *testing.T) {
			lag, peak := resyncUnderLoad(t, rows, system.start(t))
			what := fmt.Sprintf("during a resync of %d rows to %s", rows, system.name)
			results.add(result{
				measure: "Longest lag of the other tables " + what, unit: "s", ours: lag.Seconds(),
				target: fmt.Sprintf("under %.0f s", lagLimit.Seconds()), holds: lag < lagLimit,
			})
			results.add(result{
				measure: "Peak resident memory of a job " + what, unit: "MB", ours: peak / megabyte,
				target: fmt.Sprintf("under %d MB", memoryLimit), holds: peak/megabyte < memoryLimit,
			})
		})
	}
}

// startResyncSource starts a source with sysbench's tables, of which the first has so many rows, and a heartbeat.
func startResyncSource(t *testing.T, rows int) *testbed.MySQL {
	t.Helper()
	return startCopy(t, testbed.Cached(t, fmt.Sprintf("bench-resync-%s-%d", testbed.MySQL84, rows), func(dir string) {
		t.Log("generating the table to resync, which later runs reuse")
		server := testbed.StartMySQL(t, relaxed())
		prepareSysbench(t, server)
		for held := smallRows; held < rows; {
			more := min(held, rows-held, 100_000)
			server.Exec(t, fmt.Sprintf("INSERT INTO sbtest.sbtest1 SELECT id + %d, RAND(1) * %d, c, pad FROM sbtest.sbtest1 WHERE id <= %d", held, rows, more))
			held += more
		}
		server.Exec(t, "CREATE TABLE sbtest.beat (id INT PRIMARY KEY, micros BIGINT)", "RESET BINARY LOGS AND GTIDS", "INSERT INTO sbtest.beat VALUES (1, 0)")
		server.Stop(t)
		testbed.CopyDir(t, server.DataDir, dir)
	}), relaxed())
}

// writeOnly is a transaction of oltp_write_only. It spares the table's first two rows and its last.
func writeOnly(table string, rows int) testbed.Script {
	return func(random *rand.Rand) []string {
		id := func() int { return 3 + random.IntN(rows-3) }
		replaced := id()
		return []string{
			"BEGIN",
			fmt.Sprintf("UPDATE %s SET k = k + 1 WHERE id = %d", table, id()),
			fmt.Sprintf("UPDATE %s SET c = REPEAT('%011d-', 10) WHERE id = %d", table, random.Int32(), id()),
			fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, replaced),
			fmt.Sprintf("INSERT INTO %s VALUES (%d, %d, REPEAT('%011d-', 10), REPEAT('%[4]d-', 5))", table, replaced, id(), random.Int32()),
			"COMMIT",
		}
	}
}

// resyncUnderLoad returns the heartbeat's greatest age on the target, and the peak of a runner that has not made the first copy.
func resyncUnderLoad(t *testing.T, rows int, target resyncTarget) (lag time.Duration, peakBytes float64) {
	source := startResyncSource(t, rows)
	job := newJob(t, source, startLoneMember(t, source), target.url)
	runJob(t, job, "--until", source.Executed(t).String())
	// Only a resync brings this row back.
	target.exec(t, "DELETE FROM sbtest.sbtest1 WHERE id = 2")
	job.Start(t)

	// Each table takes up to 50 commits a second.
	scripts := []testbed.Script{writeOnly("sbtest.sbtest1", rows)}
	for _, name := range sysbenchTableNames()[1:] {
		scripts = append(scripts, writeOnly(name, smallRows))
	}
	load := testbed.StartLoad(t, source, testbed.LoadOptions{Pause: 20 * time.Millisecond}, scripts...)
	beats := testbed.StartLoad(t, source, testbed.LoadOptions{Pause: beatPeriod}, func(*rand.Rand) []string {
		return []string{fmt.Sprint("UPDATE sbtest.beat SET micros = ", time.Now().UnixMicro())}
	})
	latestBeat := func() time.Time {
		return time.UnixMicro(int64(number(t, target.value(t, "SELECT micros FROM sbtest.beat"))))
	}
	var beat time.Time
	job.Await(t, "the job to catch up", func() error {
		if beat = latestBeat(); time.Since(beat) > 10*beatPeriod {
			return fmt.Errorf("it is %v behind", time.Since(beat))
		}
		return nil
	})

	var said strings.Builder
	command := testbed.Command(t, "job", "resync", job.Path, "sbtest.sbtest1", "--wait")
	command.Stdout, command.Stderr = &said, &said
	began, commits, resync := time.Now(), source.Executed(t).Count(), testbed.StartProcess(t, command)
	// The watch ends with a beat that was written after the swap.
	for ended := began; !beat.After(ended) || resync.Running(); time.Sleep(beatPeriod) {
		require.Less(t, time.Since(began), longRun, "the resync does not end")
		require.True(t, job.Running(), "the job has ended")
		require.Equal(t, "2", target.value(t, fmt.Sprintf("SELECT COUNT(*) FROM sbtest.sbtest1 WHERE id IN (1, %d)", rows)), "a reader misses rows")
		// The last beat may have stood until now. So the figure errs on the high side, also where a read had to wait.
		next := latestBeat()
		if lag, beat = max(lag, time.Since(beat)), next; resync.Running() {
			ended = time.Now()
		}
	}
	code := resync.Wait(t)
	require.Zero(t, code, said.String())
	took := time.Since(began)
	t.Logf("the resync took %v, at %.0f commits/s", took.Round(time.Millisecond), float64(source.Executed(t).Count()-commits)/took.Seconds())
	peakBytes = peakResidentBytes(t, job.PID())
	require.Positive(t, peakBytes, "/proc gave no VmHWM")

	load.Stop()
	beats.Stop()
	job.RunUntil(t, source.Executed(t))
	runPipeline(t, testbed.Command(t, "job", "check", job.Path))
	return lag, peakBytes
}
