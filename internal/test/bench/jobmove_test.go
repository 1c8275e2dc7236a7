//go:build bench

package bench

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// measureJobMove takes the worst case, in which the job's member is also the leader.
// The time runs until the target has a row that was committed after the kill.
func measureJobMove(t *testing.T, results *table) {
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	source, target := servers[0], servers[1]
	source.Exec(t, "CREATE DATABASE moves", "CREATE TABLE moves.marks (id INT PRIMARY KEY)")
	cluster := startFilledCluster(t, source)
	testbed.StartWriters(t, source, 2, 5*time.Millisecond)
	file := testbed.NewJob(t, "name: moves\nsource: {url: %q}\ntables: ['moves.*', 'writers.*']\ntarget: {url: %q}", source.URL(), target.URL())
	testbed.MustRun(t, cluster.Leader(t).CLI(t, "job", "submit", file.Path))

	marks, conn := 0, target.Connect(t)
	awaitMark := func() {
		marks++
		source.Exec(t, fmt.Sprintf("INSERT INTO moves.marks VALUES (%d)", marks))
		testbed.Eventually(t, "the job to apply a new row", func() error {
			result, err := conn.Execute(fmt.Sprint("SELECT id FROM moves.marks WHERE id = ", marks))
			if err == nil && result.RowNumber() == 0 {
				err = errors.New("it has not")
			}
			return err
		})
	}
	seconds := make([]float64, rounds)
	for i := range seconds {
		var job types.Job
		testbed.Eventually(t, "the job to stream", func() (err error) {
			if job, err = cluster.Leader(t).API.Job(t.Context(), "moves"); err == nil && job.Phase != "streaming" {
				err = fmt.Errorf("it is %+v", job)
			}
			return err
		})
		member := cluster.Members[slices.IndexFunc(cluster.Members, func(m *testbed.Member) bool { return m.Name == job.Member })]
		testbed.MustRun(t, member.CLI(t, "member", "leader", member.Name))
		require.Equal(t, member, cluster.Leader(t))
		awaitMark()

		killed := time.Now()
		member.Kill()
		awaitMark()
		seconds[i] = time.Since(killed).Seconds()
		cluster.Start(t)
	}
	t.Logf("seconds until the job applies again: %.3g", seconds)
	worst := slices.Max(seconds)
	results.add(result{measure: "A job applies again after its member, the leader, is killed (the worst of 3)", unit: "s", ours: worst, target: "within 10 s", holds: worst <= 10})
}
