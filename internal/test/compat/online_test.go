//go:build compat

package compat

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// onlineChange is one run of a tool under load, and what it must come to.
type onlineChange struct {
	name string
	// run calls midway while the tool is at work.
	run func(t *testing.T, source *testbed.MySQL, midway func())
	// alters is how many ALTERs each target of a job gets. It gets no other DDL.
	alters map[string]int
	// resyncs names the jobs that must resync one table in place of that.
	resyncs []string
	// killed ends the runners midway, and down for the whole change, as kill -9 does.
	killed, down bool
	// checked compares all rows afterwards. That is due before a resync, which would mend what earlier changes got wrong.
	checked bool
}

// onAllButMerged is for a change of orders, customers or addresses.
func onAllButMerged(alters int) map[string]int {
	return map[string]int{"sharded": alters, "trimmed": alters, "postgres": alters, "messages": alters, "wildcard": alters}
}

// TestOnlineSchemaChanges runs on 8.0, as gh-ost 1.1.6 needs SHOW MASTER STATUS, which 8.4 lacks.
func TestOnlineSchemaChanges(t *testing.T) {
	t.Parallel()
	s, once := openShop(t, testbed.MySQL80), onAllButMerged(1)
	// The child gets the tool's own ALTER too, but not on PostgreSQL, where the job makes no foreign keys.
	withChild := onAllButMerged(2)
	withChild["postgres"] = 1
	allButMerged := []string{"sharded", "trimmed", "postgres", "messages", "wildcard"}
	for _, change := range []onlineChange{
		{name: "pt-osc", run: ptOSC("orders", "ADD priority INT NOT NULL DEFAULT 3 AFTER card, DROP legacy, ADD KEY (customer)"), alters: once},
		{name: "pt-osc renames a column, and the jobs are killed", killed: true, alters: once,
			run: ptOSC("orders", "CHANGE remark note VARCHAR(40), MODIFY card VARCHAR(60)", "--no-check-alter")},
		{name: "pt-osc rebuilds a child's constraint", alters: withChild,
			run: ptOSC("customers", "ADD rating INT", "--alter-foreign-keys-method=rebuild_constraints")},
		{name: "gh-ost, and the jobs are killed", killed: true, alters: once,
			run: ghOst("orders", "ADD channel VARCHAR(9) DEFAULT 'web', MODIFY total DECIMAL(14, 4) NOT NULL")},
		{name: "gh-ost's two-step cut-over", run: ghOst("orders", "DROP priority", "--cut-over=two-step", "--ok-to-drop-table"), alters: once},
		{name: "gh-ost renames a column", alters: once,
			run: ghOst("orders", "CHANGE note memo VARCHAR(40)", "--approve-renamed-columns", "--timestamp-old-table")},
		// The stream of messages needs no resync either, as the source still has the old table's rows.
		{name: "gh-ost, and the jobs are down", run: ghOst("orders", "ADD weight INT NOT NULL DEFAULT 1"), down: true, alters: once},
		{name: "the first of merged tables", run: ptOSC("events_1", "ADD kind INT DEFAULT 1"), alters: map[string]int{"merged": 1, "wildcard": 1}},
		{name: "the last of merged tables", run: ghOst("events_2", "ADD kind INT DEFAULT 1"), alters: map[string]int{"wildcard": 1}},
		// A database still has the old table's rows to compare, and a stream of messages has not.
		{name: "the jobs are down", run: ptOSC("addresses", "ADD gift BOOL"), down: true, checked: true, alters: once, resyncs: []string{"messages"}},
		{name: "a unique key drops rows", run: ptOSC("orders", "ADD UNIQUE (coupon)", "--no-check-unique-key-change"), resyncs: allButMerged, checked: true},
		{name: "a column gets the time", resyncs: allButMerged, checked: true,
			run: ghOst("orders", "ADD seen DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6)")},
	} {
		t.Run(change.name, func(st *testing.T) { s.undergo(t, st, change) })
	}
	t.Run("pt-table-checksum", s.undergoChecksums)
}

// TestDropSwap runs on 5.7, as pt-online-schema-change refuses that method on later versions.
func TestDropSwap(t *testing.T) {
	t.Parallel()
	openShop(t, testbed.MySQL57).undergo(t, t, onlineChange{
		run: ptOSC("customers", "ADD rating INT", "--alter-foreign-keys-method=drop_swap"), alters: onAllButMerged(1), checked: true,
	})
}

// ptOSC runs the real pt-online-schema-change, which pauses once its triggers are in place.
func ptOSC(table, alter string, flags ...string) func(*testing.T, *testbed.MySQL, func()) {
	return func(t *testing.T, source *testbed.MySQL, midway func()) {
		t.Helper()
		pause := filepath.Join(t.TempDir(), "pause")
		plugin, err := filepath.Abs("testdata/pause.pl")
		require.NoError(t, err)
		cmd := source.Percona(t, "pt-online-schema-change", ",D=shop,t="+table, append(flags,
			"--execute", "--alter", alter, "--chunk-size=60", "--plugin", plugin)...)
		cmd.Env = append(os.Environ(), "PAUSE_FILE="+pause)
		runPaused(t, cmd, pause, func() bool { return len(source.Query(t, "SHOW TRIGGERS FROM shop")) >= 3 }, midway)
	}
}

// ghOst runs the real gh-ost, which copies the rows and then postpones its cut-over.
func ghOst(table, alter string, flags ...string) func(*testing.T, *testbed.MySQL, func()) {
	return func(t *testing.T, source *testbed.MySQL, midway func()) {
		t.Helper()
		pause := filepath.Join(t.TempDir(), "pause")
		cmd := source.GhOst(t, append(flags, "--execute", "--database=shop", "--table="+table, "--alter="+alter,
			"--chunk-size=60", "--initially-drop-old-table", "--postpone-cut-over-flag-file="+pause)...)
		ghost := "shop._" + table + "_gho"
		runPaused(t, cmd, pause, func() bool {
			return source.TryExec("SELECT 1 FROM "+ghost) == nil && source.Value(t, "SELECT COUNT(*) FROM "+ghost) != "0"
		}, midway)
	}
}

// runPaused runs a tool that does not finish while the file pause exists, and calls midway once it is at work.
func runPaused(t *testing.T, cmd *exec.Cmd, pause string, atWork func() bool, midway func()) {
	t.Helper()
	require.NoError(t, os.WriteFile(pause, nil, 0o600))
	var said strings.Builder
	cmd.Stdout, cmd.Stderr = &said, &said
	tool := testbed.StartProcess(t, cmd)
	testbed.Eventually(t, "the tool to be at work", func() error {
		if tool.Running() && !atWork() {
			return errors.New("it is not")
		}
		return nil
	})
	midway()
	require.NoError(t, os.Remove(pause))
	code := tool.Wait(t)
	require.Zero(t, code, said.String())
}

// undergo makes a change. Runners that it starts anew end with the owner.
func (s *shop) undergo(owner, t *testing.T, change onlineChange) {
	kill := func() {
		for _, job := range s.jobs {
			job.Kill()
		}
	}
	restart := func() {
		for _, job := range s.jobs {
			job.Start(owner)
		}
	}
	load, began := s.startLoad(t), s.source.Row(t, "SHOW MASTER STATUS")
	if change.down {
		kill()
	}
	change.run(t, s.source, func() {
		if load.WaitForMore(t, 2); change.killed {
			s.awaitJobs(t)
			kill()
			restart()
		}
		if !change.down {
			s.awaitJobs(t)
		}
	})
	if change.down {
		restart()
	}
	load.WaitForMore(t, 2)
	s.settle(t, load)

	lost := s.lostAWrite(t, began)
	for _, job := range s.jobs {
		got := job.judge(t)
		if slices.Contains(change.resyncs, job.name) || lost && len(got.resyncs) > 0 {
			assert.Len(t, got.resyncs, 1, job.name)
			continue
		}
		assert.Empty(t, got.resyncs, job.name)
		assert.False(t, got.sentAgain, "the job %s has sent rows again", job.name)
		for _, ddl := range got.ddl {
			assert.Len(t, ddl, change.alters[job.name], "the DDL of the job %s", job.name)
			for _, statement := range ddl {
				assert.Contains(t, statement, "ALTER TABLE", job.name)
			}
		}
	}
	if change.checked {
		s.requireEqualJobs(t)
	}
}

// lostAWrite tells that gh-ost's atomic cut-over has let a write into the old table, which rightly causes a resync.
// It drops the table that blocks its RENAME, and unlocks without waiting for the RENAME to reach the table.
func (s *shop) lostAWrite(t *testing.T, since testbed.Row) bool {
	var written []string
	for _, event := range s.source.Query(t, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %s", since["File"], since["Position"])) {
		switch info := strings.ToLower(event["Info"]); {
		case strings.Contains(info, "drop table") && strings.Contains(info, "_del`"):
			written = nil
		case event["Event_type"] == "Table_map":
			written = append(written, info[strings.LastIndex(info, ".")+1:len(info)-1])
		case strings.Contains(info, "rename /* gh-ost */") && strings.Contains(info, ","):
			return slices.ContainsFunc(written, func(table string) bool { return strings.Contains(info, "`_"+table+"_gho`") })
		}
	}
	return false
}

// undergoChecksums runs pt-table-checksum, which writes in statement format, to a table that only the wildcard job has.
func (s *shop) undergoChecksums(t *testing.T) {
	load := s.startLoad(t)
	report := testbed.MustRun(t, s.source.Percona(t, "pt-table-checksum", "", "--databases=shop", "--chunk-size=20", "--no-check-binlog-format"))
	require.Contains(t, report, "shop.orders")
	require.Greater(t, len(s.source.Query(t, "SELECT chunk FROM percona.checksums")), 50)
	s.settle(t, load)
	for _, job := range s.jobs {
		got := job.judge(t)
		assert.False(t, got.sentAgain, "the job %s has sent rows again", job.name)
		assert.Empty(t, slices.Concat(got.ddl...), job.name)
		if job.name != "wildcard" {
			assert.Empty(t, got.resyncs, job.name)
		}
		// The tool's first statement on its table does not tell whose it is, and so may begin a resync in vain.
		assert.LessOrEqual(t, len(got.resyncs), 2, "%q", got.resyncs)
	}
	s.requireEqualJobs(t)
}
