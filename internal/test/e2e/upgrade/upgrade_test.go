package upgrade

import (
	"archive/zip"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

var saveAs = flag.String("save", "", "first save this version's data as testdata/`NAME`, which must not exist")

func TestSavedVersions(t *testing.T) {
	if *saveAs != "" {
		require.Regexp(t, `^\w[\w.-]*$`, *saveAs, "the name of a fixture")
		require.True(t, t.Run("save", func(t *testing.T) { save(t, filepath.Join("testdata", *saveAs)) }))
	}
	fixtures, err := os.ReadDir("testdata")
	require.NoError(t, err)
	require.NotEmpty(t, fixtures)
	for _, fixture := range fixtures {
		t.Run(fixture.Name(), func(t *testing.T) { testFixture(t, filepath.Join("testdata", fixture.Name())) })
	}
}

// opened is a copy of a fixture.
type opened struct {
	*testbed.Cluster
	archiveURL, statePath, jobDir string
}

func testFixture(t *testing.T, dir string) {
	var want expected
	encoded, err := os.ReadFile(filepath.Join(dir, expectedFile))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(encoded, &want))

	t.Run("from the snapshot and the log alone", func(t *testing.T) {
		c := unpack(t, dir)
		checkpoints, err := filepath.Glob(filepath.Join(c.Members[0].DataDir, "checkpoint*"))
		require.NoError(t, err)
		require.Len(t, checkpoints, 1)
		require.NoError(t, os.Remove(checkpoints[0]))
		requireContent(t, c, want)
	})

	c := unpack(t, dir)
	testbed.MustRun(t, testbed.Command(t, "verify", c.Members[0].DataDir))
	requireContent(t, c, want)

	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	source, target := servers[0], servers[1]
	rebuildSource(t, c.Cluster, source, want)
	source.Exec(t, "INSERT INTO shop.orders (id, quantity, item, state) VALUES (100, 2, 'upgrade', 'new')")
	end := source.Executed(t)
	c.WaitFor(t, end)
	changes := append(want.Changes, change{"insert", map[string]any{"id": 100.0, "quantity": 2.0, "item": "upgrade", "state": "new"}})
	target.ExecFile(t, filepath.Join(dir, targetDump))
	j := newJobs(t, c.Cluster, source, target, c.statePath)

	t.Run("the subscription goes on", func(t *testing.T) {
		subscribe(t, c.Cluster, source) // with this source's address, which keeps the cursor
		var got []change
		testbed.Eventually(t, "the changes", func() error {
			batch, err := c.Members[0].API.Get(t.Context(), subscription, types.GetRequest{Consumer: "test"})
			require.NoError(t, err)
			for _, message := range batch.Messages {
				got = append(got, parseChange(t, message))
			}
			if len(got) < len(changes) {
				return fmt.Errorf("it has sent %v", got)
			}
			return nil
		})
		require.Equal(t, changes, got)
	})
	t.Run("a job goes on from its state file", func(t *testing.T) {
		require.Equal(t, changes, parseLines(t, testbed.MustRun(t, testbed.Command(t, "job", "run", j.lines.Path, "--until", end.String()))))
	})
	t.Run("a job that the cluster runs goes on", func(t *testing.T) {
		testbed.StartProxyAt(t, clusterJobSource, source.Addr)
		runClusterJob(t, c.Cluster, source)
		lines, err := os.ReadFile(filepath.Join(c.jobDir, clusterJobOutput))
		require.NoError(t, err)
		// Unlike the others, its stored file has not been given the changelog's output_ddl.
		rows := slices.DeleteFunc(slices.Clone(changes), func(c change) bool { return c.Data == nil })
		require.Equal(t, rows, parseLines(t, string(lines)))
	})
	t.Run("jobs go on from schema binraft", func(t *testing.T) {
		// A job that started over would wipe these marks out, or refuse the rows.
		target.Exec(t, "UPDATE shop.numbers SET digit = digit + 100 WHERE id = 1", "INSERT INTO shop.orders VALUES (-1, 'mark', 'new')")
		j.copying.RunUntil(t, end)
		j.streaming.RunUntil(t, end)
		require.NotContains(t, j.streaming.Log(), "the rules have changed")
		require.Equal(t, "mark", target.Value(t, "SELECT item FROM shop.orders WHERE id = -1"))
		target.Exec(t, "UPDATE shop.numbers SET digit = digit - 100 WHERE id = 1", "DELETE FROM shop.orders WHERE id = -1")
		require.Equal(t, source.Checksums(t), target.Checksums(t))
	})
}

// unpack copies a fixture, and does not start its member.
func unpack(t *testing.T, fixture string) opened {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(fixture)))
	archiveURL, jobDir := "file://"+filepath.Join(dir, archiveDir), t.TempDir()
	c := testbed.NewCluster(testbed.ClusterOptions{Flags: []string{"--archive", archiveURL, "--job-dir", jobDir}})
	data, err := zip.OpenReader(filepath.Join(dir, dataZip))
	require.NoError(t, err)
	defer data.Close()
	require.NoError(t, os.CopyFS(c.NewMember(t).DataDir, data))
	return opened{c, archiveURL, filepath.Join(dir, stateFile), jobDir}
}

func requireContent(t *testing.T, c opened, want expected) {
	member := c.Members[0]
	c.Start(t)
	awaitArchive(t, c.Cluster, c.archiveURL)
	require.Equal(t, want.Member, observe(t, c.Cluster))
	testbed.Connect(t, member.MySQLAddr, testbed.Login{User: legacyUser, Password: legacyPassword})
	require.Equal(t, want.History, testbed.History(t, member.MySQLAddr, gtid.Set{}, testbed.ParseSet(t, want.Member.Executed)))
}

// rebuildSource replays the saved history into an empty server, and has the cluster follow that with its saved login.
func rebuildSource(t *testing.T, c *testbed.Cluster, source *testbed.MySQL, want expected) {
	source.ReplicateFrom(t, c.Members[0].MySQLAddr)
	source.WaitFor(t, testbed.ParseSet(t, want.Member.Executed))
	source.Promote(t)
	require.Equal(t, want.Checksums, source.Checksums(t))
	c.StartSyncer(t, types.SyncerRequest{MySQLAddr: &source.Addr})
}

func parseChange(t *testing.T, message []byte) (c change) {
	require.NoError(t, json.Unmarshal(message, &c), "%s", message)
	return c
}

func parseLines(t *testing.T, lines string) (changes []change) {
	for line := range strings.Lines(lines) {
		changes = append(changes, parseChange(t, []byte(line)))
	}
	return changes
}
