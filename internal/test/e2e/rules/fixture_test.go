package rules

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// bed is a source in a time zone with summer time, the cluster that follows it, and another server, which ignores the case of names.
type bed struct {
	source, folding *testbed.MySQL
	cluster         *testbed.Cluster
}

func TestRules(t *testing.T) {
	b := bed{cluster: testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})}
	t.Setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
	b.source = testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{"--binlog-rows-query-log-events"}})
	t.Setenv("TZ", "UTC")
	b.folding = testbed.StartMySQL(t, testbed.MySQLOptions{Version: testbed.MySQL57, Flags: []string{"--lower-case-table-names=1"}})
	b.cluster.Follow(t, b.source.Addr)
	for name, test := range map[string]func(*testing.T){
		"a rule follows its table":                b.testRuleFollows,
		"a job stops before it would leak":        b.testStopsBeforeLeak,
		"a rule holds for a table's earlier name": b.testEarlierName,
		"a database and its check follow a rule":  b.testDatabaseFollows,
		"ordinary DDL goes on under a rule":       b.testOrdinaryDDL,
		"a name that matches nothing":             b.testUnmatchedNames,
		"a dropped table is no typing error":      b.testDroppedTable,
		"names match as on the server":            b.testFoldedNames,
		"statements tell nothing of other tables": b.testOtherTables,
		"a schema keeps its default":              b.testSchemaDefault,
		"values that an ALTER fills in":           b.testFills,
		"a name that is used again":               b.testReusedName,
		"bad rows show nothing withheld":          b.testRejectsWithhold,
		"an edited rule":                          b.testEditedRules,
		"an edit that ends a stop":                b.testEditEndsStop,
		"a merged table ends":                     b.testMergedTableEnds,
		"a copy whose view is refused":            b.testRefusedView,
		"a keyword is no column":                  b.testKeywordColumn,
		"tables keep distinct names":              b.testDistinctNames,
	} {
		t.Run(name, test)
	}
}

// scene is a schema, and a job on it. In its SQL and its job file, "@." stands for the schema.
type scene struct {
	bed
	*testbed.Job
	t *testing.T
	// messages is the file that a job writes unless it has another target.
	schema, messages string
	jobs             int
	onlyCopies       bool
}

func (b bed) scene(t *testing.T, schema string, statements ...string) *scene {
	t.Helper()
	s := &scene{bed: b, t: t, schema: schema, messages: filepath.Join(t.TempDir(), "messages")}
	b.source.Exec(t, "CREATE DATABASE "+schema)
	s.exec(statements...)
	return s
}

func (s *scene) fill(text string) string { return strings.ReplaceAll(text, "@.", s.schema+".") }

func (s *scene) exec(statements ...string) {
	s.t.Helper()
	all := []string{"USE " + s.schema}
	for _, statement := range statements {
		all = append(all, s.fill(statement))
	}
	s.source.Exec(s.t, all...)
}

// job writes the file of a new job, which takes the whole schema to messages unless it says otherwise.
func (s *scene) job(lines ...string) *scene {
	s.jobs++
	return s.edit(lines...)
}

// edit writes another file for the same job, whose checkpoint must be in its target.
func (s *scene) edit(lines ...string) *scene {
	text := strings.Join(lines, "\n")
	s.onlyCopies = strings.Contains(text, "mode: full")
	if !strings.Contains(text, "tables:") {
		text += "\ntables: ['@.*']"
	}
	if !strings.Contains(text, "target") {
		text += fmt.Sprintf("\ntarget: {url: 'file://%s'}", s.messages)
	}
	s.Job = testbed.NewJob(s.t, "name: %s_%d\nsource: {url: %q, binlog: %q}\n%s\n", s.schema, s.jobs, s.source.URL(), s.cluster.BinlogURL(), s.fill(text))
	return s
}

// toCopy is a target that gets the tables in the schema NAME_copy, on the source's server.
func (s *scene) toCopy() string {
	return fmt.Sprintf("target: {url: '%s/%s_copy'}", s.source.URL(), s.schema)
}

func (s *scene) command(args ...string) testbed.Result {
	s.t.Helper()
	return testbed.Run(s.t, testbed.Command(s.t, args...))
}

// try runs the job in a new process, to the source's present end.
func (s *scene) try() testbed.Result {
	s.t.Helper()
	if s.onlyCopies {
		return s.command("job", "run", s.Path)
	}
	executed := s.source.Executed(s.t)
	s.cluster.WaitFor(s.t, executed)
	return s.command("job", "run", s.Path, "--until", executed.String())
}

// run returns what the job has said.
func (s *scene) run() string {
	s.t.Helper()
	result := s.try()
	require.Zero(s.t, result.ExitCode, result.Stderr)
	return result.Stderr
}

func (s *scene) stops(parts ...string) {
	s.t.Helper()
	result := s.try()
	require.NotZero(s.t, result.ExitCode, "the job went on, and sent:\n%s", s.sent())
	for _, part := range parts {
		require.Contains(s.t, result.Stderr, s.fill(part))
	}
}

func (s *scene) sent() string {
	text, _ := os.ReadFile(s.messages)
	return string(text)
}

// requireSame requires a query to give the same in the schema and in its copy.
func (s *scene) requireSame(query string) {
	s.t.Helper()
	require.Equal(s.t, s.source.Query(s.t, s.fill(query)), s.source.Query(s.t, strings.ReplaceAll(query, "@.", s.schema+"_copy.")))
}
