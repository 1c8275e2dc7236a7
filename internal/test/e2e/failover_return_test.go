package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// returnSteps are the manual's own blocks for an old source that returns, by the names in their <!-- step: NAME --> lines.
type returnSteps map[string]string

func readReturnSteps(t *testing.T) returnSteps {
	t.Helper()
	page, err := os.ReadFile("../../../docs/failover.md")
	require.NoError(t, err)
	steps := returnSteps{}
	var order []string
	for _, block := range regexp.MustCompile("(?s)<!-- step: (\\w+) -->\\s*```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		steps[block[1]], order = block[2], append(order, block[1])
	}
	require.Equal(t, []string{"options", "kill", "compare", "rejoin"}, order)
	return steps
}

func (s returnSteps) kill(t *testing.T, old *testbed.MySQL) {
	t.Helper()
	command := exec.Command("sh", "-c", s["kill"])
	command.Env = append(os.Environ(), fmt.Sprint("MYSQLD_PID=", old.PID()))
	testbed.MustRun(t, command)
	testbed.AwaitExit(t, old.PID())
	old.Kill()
}

func (s returnSteps) start(t *testing.T, old *testbed.MySQL) {
	t.Helper()
	for _, option := range strings.Fields(s["options"])[1:] {
		old.Options.Flags = append(old.Options.Flags, "--"+option)
	}
	old.Start(t)
}

// run returns the rows of the block's last statement.
func (s returnSteps) run(t *testing.T, server *testbed.MySQL, sql string) (rows []testbed.Row) {
	t.Helper()
	conn := server.Connect(t)
	for statement := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(sql), ";"), ";") {
		rows = testbed.Query(t, conn, statement)
	}
	return rows
}

// compare returns all that the manual's query shows.
func (s returnSteps) compare(t *testing.T, old, source *testbed.MySQL) string {
	t.Helper()
	rows := s.run(t, old, strings.ReplaceAll(s["compare"], "the gtid_executed of the new source", source.Executed(t).String()))
	require.Len(t, rows, 1)
	return rows[0]["waiting"] + rows[0]["extra"]
}

func (s returnSteps) rejoin(t *testing.T, old *testbed.MySQL) {
	t.Helper()
	s.run(t, old, s["rejoin"])
}

func TestFailoverFromASourceThatWasCutOffAndFrozen(t *testing.T) {
	t.Parallel()
	source, candidate := startPair(t)
	createOperator(t, source, candidate)
	cluster, member := startSingle(t)
	link := testbed.StartProxy(t, source.Addr)
	makeLossless(t, cluster, source)
	cluster.FollowSemiSync(t, link.Addr)
	cluster.WaitUntilLossless(t)
	candidate.ReplicateFrom(t, member.MySQLAddr)
	candidate.WaitFor(t, createEvents(t, source))
	events := describeEvents(t, source)

	link.Cut()
	source.Exec(t, "SET GLOBAL rpl_semi_sync_source_enabled = OFF")
	lost := insertFew(t, source)
	source.RequireSemiSyncAcks(t)
	returned := source.StartWaitingCommit(t, insertNote)
	require.NoError(t, syscall.Kill(source.PID(), syscall.SIGSTOP))

	request := failoverTo(candidate)
	t.Run("a source that has gone unwatched needs force", func(t *testing.T) {
		dryRun := request
		dryRun.DryRun = true
		testbed.Eventually(t, "the last sight of it to be too old", func() error {
			if _, err := tryFailover(t, cluster, dryRun); err == nil {
				return errors.New("the dry run passes")
			}
			return nil
		})
		_, err := tryFailover(t, cluster, request)
		requireRefusal(t, err, "force")
		require.Regexp(t, `unwatched for \d\d+ s`, err.Error())
		member.Restart(t)
		_, err = tryFailover(t, cluster, request)
		requireRefusal(t, err, "force", "unwatched for at least")
	})
	t.Run("the binlog tells which events were enabled", func(t *testing.T) {
		candidate.Exec(t, "SET sql_log_bin = 0", "CREATE EVENT app.unheard_of ON SCHEDULE EVERY 1 DAY DISABLE ON REPLICA DO SET @a = 1")
		_, err := tryFailover(t, cluster, request)
		requireRefusal(t, err, "unwatched", "cannot tell whether", "EVENT `app`.`unheard_of` ENABLE")
		candidate.Exec(t, "SET sql_log_bin = 0", "DROP EVENT app.unheard_of")
		request.Force = true
		status := requireFailover(t, cluster, request)
		require.Equal(t, types.FailoverDone, status.State)
		require.Contains(t, fmt.Sprint(status.Warnings), "kill -9")
		require.NotContains(t, fmt.Sprint(status.Plan), "`app`.`ended`")
		requireEventsRun(t, candidate, events)
	})
	t.Run("the manual's steps release no commit once it has thawed", func(t *testing.T) {
		require.NoError(t, syscall.Kill(source.PID(), syscall.SIGCONT))
		require.Equal(t, "1", source.SemiSyncStatus(t, "wait_sessions"))
		steps := readReturnSteps(t)
		steps.kill(t, source)
		require.Error(t, testbed.Receive(t, "the commit to end", returned), "durable: a commit that the new source lacks returned")
		source.Options.SemiSync = testbed.SemiSyncPlugins{} // the plugin is installed
		steps.start(t, source)
		requireFenced(t, source)
		extra := testbed.ParseSet(t, steps.compare(t, source, candidate))
		require.True(t, extra.ContainsSet(lost))
		require.Equal(t, lost.Count()+1, extra.Count(), "the commit that waited")
	})
}
