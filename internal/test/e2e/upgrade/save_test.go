package upgrade

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

const (
	// A fixture is built in staging, so a save that fails leaves none.
	staging = "staging"
	// The cluster stores its archive's URL. This one names no folder of the machine, and needs Linux.
	stagingArchive = "file:///proc/self/cwd/" + staging + "/" + archiveDir
	numbers        = 3000
)

// save runs this version through a short life, and keeps all that it has stored in dir.
func save(t *testing.T, dir string) {
	require.NoDirExists(t, dir, "a fixture is never replaced: give this one another name")
	require.NoError(t, os.MkdirAll(filepath.Join(staging, archiveDir), 0o755))
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(staging)) })

	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	source, target := servers[0], servers[1]
	// With an age limit the fixture would expire.
	flags := []string{"--segment-size", "1MiB", "--retain-age", "0", "--archive", stagingArchive, "--job-dir", t.TempDir()}
	c := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Flags: flags})
	member := c.Members[0]
	request := testbed.SourceRequest(source.Addr)
	request.BytesPerSecond = new(units.Size(50 << 20))
	c.StartSyncer(t, request)
	source.Exec(t, "CREATE DATABASE shop",
		"CREATE TABLE shop.orders (id INT PRIMARY KEY, item VARCHAR(20) NOT NULL UNIQUE, state ENUM('new', 'paid') NOT NULL)",
		"INSERT INTO shop.orders VALUES (1, 'kettle', 'new'), (2, 'teapot', 'new')",
		"CREATE TABLE shop.numbers (id SMALLINT PRIMARY KEY, digit TINYINT NOT NULL)",
		fmt.Sprint("SET cte_max_recursion_depth = ", numbers),
		fmt.Sprintf("INSERT INTO shop.numbers WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) SELECT i, i %% 10 FROM n", numbers))
	c.WaitFor(t, source.Executed(t))

	statePath := filepath.Join(t.TempDir(), stateFile)
	interruptJobs(t, newJobs(t, c, source, target, statePath), source, target)
	subscribe(t, c, source)
	submitClusterJob(t, c, source)
	want := expected{Changes: writePastJobs(t, source)}
	purgeAndGoOn(t, c, source)
	// A running syncer would dial this source's port when the fixture is opened.
	c.StopSyncer(t)
	awaitArchive(t, c, stagingArchive)

	want.Member, want.Checksums = observe(t, c), source.Checksums(t)
	want.History = testbed.History(t, source.Addr, gtid.Set{}, source.Executed(t))
	require.NotEmpty(t, want.Member.Archived)
	member.Stop(t)

	dump := testbed.MustRun(t, target.Client(t, "mysqldump", "--compact", "--set-gtid-purged=OFF", "--databases", "binraft", "shop"))
	state, err := os.ReadFile(statePath)
	require.NoError(t, err)
	encoded, err := json.MarshalIndent(want, "", "  ")
	require.NoError(t, err)
	for name, content := range map[string][]byte{
		dataZip: zipped(t, member.DataDir), targetDump: []byte(dump), stateFile: state, expectedFile: append(encoded, '\n'),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(staging, name), content, 0o644))
	}
	requireNoLocalPath(t, staging, member.DataDir)
	require.NoError(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	require.NoError(t, os.Rename(staging, dir))
}

// interruptJobs leaves one job in the middle of its copy, and the others streaming.
func interruptJobs(t *testing.T, j jobs, source, target *testbed.MySQL) {
	j.lines.RunUntil(t, source.Executed(t))
	j.streaming.RunUntil(t, source.Executed(t))
	// A change from the log fills the job's rows of binraft.checkpoints.
	source.Exec(t, "UPDATE shop.orders SET state = 'paid' WHERE id = 2")
	j.lines.RunUntil(t, source.Executed(t))
	j.streaming.RunUntil(t, source.Executed(t))

	j.copying.Add(t, "limit: {rows_per_second: 200}")
	j.copying.Start(t)
	j.copying.Await(t, "a saved page", func() error {
		if len(target.Query(t, `SELECT 1 FROM binraft.documents WHERE job = 'copying' AND name = 'progress' AND body LIKE '%"read":%'`)) == 0 {
			return errors.New("the checkpoint counts no row")
		}
		return nil
	})
	j.copying.Kill()
	require.Empty(t, target.Query(t, fmt.Sprint("SELECT 1 FROM shop.numbers WHERE id = ", numbers)), "the copy has ended")
}

// submitClusterJob leaves a job whose definition and checkpoint only the cluster has.
func submitClusterJob(t *testing.T, c *testbed.Cluster, source *testbed.MySQL) {
	url := strings.Replace(source.URL(), source.Addr, testbed.StartProxyAt(t, clusterJobSource, source.Addr).Addr, 1)
	_, err := c.Leader(t).API.SubmitJob(t.Context(), clusterJob, fmt.Appendf(nil,
		`{"source": {"url": %q}, "tables": ["shop.orders"], "mode": "incremental", "target": {"url": "file:%s", "format": "maxwell"}}`, url, clusterJobOutput))
	require.NoError(t, err)
	runClusterJob(t, c, source)
}

// writePastJobs changes a table so that only the saved definitions can decode the first of its rows.
func writePastJobs(t *testing.T, source *testbed.MySQL) []change {
	source.Exec(t, "INSERT INTO shop.orders VALUES (3, 'crème', 'paid')",
		"ALTER TABLE shop.orders ADD quantity INT NOT NULL DEFAULT 1 AFTER id",
		"UPDATE shop.orders SET quantity = 5 WHERE id = 1",
		"DELETE FROM shop.orders WHERE id = 2",
		"DELETE FROM shop.numbers WHERE id = 2")
	return []change{
		{"insert", map[string]any{"id": 3, "item": "crème", "state": "paid"}},
		{"table-alter", nil},
		{"update", map[string]any{"id": 1, "quantity": 5, "item": "kettle", "state": "new"}},
		{"delete", map[string]any{"id": 2, "quantity": 1, "item": "teapot", "state": "paid"}},
	}
}

// purgeAndGoOn moves the state so far into the snapshot, and puts more into the log after it.
func purgeAndGoOn(t *testing.T, c *testbed.Cluster, source *testbed.MySQL) {
	api := c.Leader(t).API
	rotate := func(id int) {
		source.Exec(t, "FLUSH BINARY LOGS", fmt.Sprint("UPDATE shop.numbers SET digit = -digit WHERE id = ", id))
		c.WaitFor(t, source.Executed(t))
		awaitArchive(t, c, stagingArchive)
	}
	rotate(3)
	files := testbed.MustCall(t, c, (*apiclient.Client).BinlogFiles)
	_, err := api.Purge(t.Context(), types.PurgeRequest{To: files[len(files)-1].Name, Force: true})
	require.NoError(t, err)

	require.NoError(t, api.SetHold(t.Context(), "restore", source.Executed(t).String()))
	c.SetUser(t, legacyUser, types.UserRequest{Password: new(legacyPassword), AuthPlugin: new("mysql_native_password"), Passthrough: new(true)})
	_, err = api.SetRetention(t.Context(), types.RetentionRequest{RetainSize: new(units.Size(3 << 30)), HardCap: new(units.Size(5 << 30))})
	require.NoError(t, err)
	rotate(4)
}

func zipped(t *testing.T, dir string) []byte {
	var buffer bytes.Buffer
	writer := zip.NewWriter(&buffer)
	require.NoError(t, writer.AddFS(os.DirFS(dir)))
	require.NoError(t, writer.Close())
	return buffer.Bytes()
}

func requireNoLocalPath(t *testing.T, dirs ...string) {
	here, err := os.Getwd()
	require.NoError(t, err)
	local := []string{here, filepath.Dir(t.TempDir()), testbed.CacheDir(t)}
	for _, dir := range dirs {
		require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			for _, folder := range local {
				require.False(t, bytes.Contains(content, []byte(folder)), "%s names %s", path, folder)
			}
			return err
		}))
	}
}
