package upgrade

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// The parts of a fixture.
const (
	dataZip      = "data.zip" // the data directory, whose open segment is mostly zeros
	archiveDir   = "archive"
	targetDump   = "target.sql" // schema binraft, and the rows that the jobs had written at their checkpoints
	stateFile    = "lines.state"
	expectedFile = "expected.json"
)

const (
	subscription   = "orders"
	legacyUser     = "legacy"
	legacyPassword = "legacy-Secret-1"

	clusterJob       = "submitted"
	clusterJobOutput = "submitted.jsonl"
	// clusterJobSource is in the job's saved definition, which must run as it is. So a proxy
	// gives every source this address, which no other test uses, and it never changes.
	clusterJobSource = "127.0.0.1:19306"
)

// expected is what the version that saved a fixture found in it.
type expected struct {
	Member    memberView
	History   []testbed.Transaction // as the source sent it
	Checksums map[string]string     // of the source's tables
	// Changes are those that the subscription and the streaming jobs had yet to send.
	Changes []change
}

// change is part of a message in Maxwell's format.
type change struct {
	Type string         `json:"type"`
	Data map[string]any `json:"data,omitempty"`
}

// memberView has fields of its own, so that the REST API may grow without changing it.
type memberView struct {
	ServerUUID, Executed, Purged string
	Syncer, Retention            string
	Users, Holds, Subscriptions  []string
	Jobs                         []string
	Archived, OnDisk             []string
	// Digests has that of each file, from the archive and the disk.
	Digests map[string]string
}

func observe(t *testing.T, c *testbed.Cluster) memberView {
	t.Helper()
	m, syncer := c.Members[0], c.SyncerStatus(t)
	retention := testbed.MustCall(t, c, (*apiclient.Client).Retention)
	view := memberView{
		ServerUUID: testbed.Value(t, testbed.Connect(t, m.MySQLAddr, testbed.Login{}), "SELECT @@server_uuid"),
		Executed:   syncer.ExecutedGTIDSet,
		Purged:     syncer.PurgedGTIDSet,
		Syncer: fmt.Sprintf("%s, %s@%s (%s), id %d %s, %d bytes a second", syncer.Status, syncer.MySQLUser, syncer.MySQLAddr,
			syncer.SourceUUID, syncer.SyncerID, syncer.SyncerUUID, syncer.BytesPerSecond),
		Retention: fmt.Sprintf("size %d, age %d, cap %d", retention.RetainSize, retention.RetainAge, retention.HardCap),
		Digests:   map[string]string{},
	}
	for _, u := range testbed.MustCall(t, c, (*apiclient.Client).Users) {
		view.Users = append(view.Users, fmt.Sprintf("%s with %s, passthrough %t", u.Name, u.AuthPlugin, u.Passthrough))
	}
	for _, h := range testbed.MustCall(t, c, (*apiclient.Client).Holds) {
		view.Holds = append(view.Holds, h.Name+" at "+h.GTIDSet)
	}
	for _, s := range testbed.MustCall(t, c, (*apiclient.Client).Subscriptions) {
		view.Subscriptions = append(view.Subscriptions, fmt.Sprintf("%s of %s, %s, %s, at %s", s.Name, s.Tables, s.Mode, s.Format, s.ExecutedGTIDSet))
	}
	for _, j := range testbed.MustCall(t, c, (*apiclient.Client).Jobs) {
		view.Jobs = append(view.Jobs, fmt.Sprintf("%s from %s to %s on %s, %s, %s, at %s", j.Name, j.Sources, j.Targets, j.Members, j.State, j.Phase, j.ExecutedGTIDSet))
	}
	archived := func(api *apiclient.Client, ctx context.Context) ([]types.BinlogFile, error) {
		return api.ListFiles(ctx, true, nil)
	}
	for _, f := range testbed.MustCall(t, c, archived) {
		view.Archived = append(view.Archived, fmt.Sprintf("%s, %d bytes", f.Name, f.Size))
	}
	for _, f := range testbed.MustCall(t, c, (*apiclient.Client).BinlogFiles) {
		view.OnDisk = append(view.OnDisk, fmt.Sprintf("%s, %d bytes, from %s, with %s", f.Name, f.Size, f.SourceFile, f.GTIDSet))
	}
	export, err := m.API.PlanExport(t.Context(), url.Values{})
	require.NoError(t, err)
	for _, f := range export.Files {
		digest := sha256.New()
		require.NoError(t, m.API.Download(t.Context(), f, digest))
		view.Digests[f.Name] = fmt.Sprintf("%x", digest.Sum(nil))
	}
	return view
}

// awaitArchive waits until the archive at that URL has every closed file.
func awaitArchive(t *testing.T, c *testbed.Cluster, url string) {
	t.Helper()
	testbed.Eventually(t, "the archive", func() error {
		if a := testbed.MustCall(t, c, (*apiclient.Client).Retention).Archive; a == nil || a.URL != url || a.PendingFiles > 0 {
			return fmt.Errorf("it is %+v", a)
		}
		return nil
	})
}

func subscribe(t *testing.T, c *testbed.Cluster, source *testbed.MySQL) {
	t.Helper()
	_, err := c.Leader(t).API.SetSubscription(t.Context(), subscription, types.SubscriptionRequest{
		Source: types.SubscriptionSource{URL: source.URL()}, Tables: []string{"shop.orders"}, Mode: "incremental", Format: "maxwell",
		Options: json.RawMessage(`{"output_ddl": true}`)})
	require.NoError(t, err)
}

// runClusterJob returns once the job has sent all that the source has, and is paused.
// One that was left running would dial its source as soon as a fixture is opened.
func runClusterJob(t *testing.T, c *testbed.Cluster, source *testbed.MySQL) {
	t.Helper()
	api, end := c.Leader(t).API, source.Executed(t)
	_, err := api.ResumeJob(t.Context(), clusterJob)
	require.NoError(t, err)
	testbed.Eventually(t, "the cluster's job to catch up", func() error {
		job, err := api.Job(t.Context(), clusterJob)
		require.NoError(t, err)
		require.NotEqual(t, types.JobFailed, job.State, job.LastError)
		if job.State != types.JobRunning || !testbed.ParseSet(t, job.ExecutedGTIDSet).ContainsSet(end) {
			return fmt.Errorf("it is %+v", job)
		}
		return nil
	})
	_, err = api.PauseJob(t.Context(), clusterJob)
	require.NoError(t, err)
}

// jobs are the job files that the saved checkpoints belong to.
type jobs struct{ copying, streaming, lines *testbed.Job }

func newJobs(t *testing.T, c *testbed.Cluster, source, target *testbed.MySQL, statePath string) jobs {
	t.Helper()
	job := func(name, rest string) *testbed.Job {
		return testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\nworkers: 2\n%s\n", name, source.URL(), c.BinlogURL(), rest)
	}
	return jobs{
		copying: job("copying", fmt.Sprintf("tables: [shop.numbers]\ntarget: {url: %q}", target.URL())),
		// The rule is there for its digest in the checkpoint.
		streaming: job("streaming", fmt.Sprintf("tables: [shop.orders]\ntarget: {url: %q}\nrules: [{table: shop.orders, where: id > 0}]", target.URL())),
		lines:     job("lines", fmt.Sprintf("tables: [shop.orders]\nmode: incremental\ntarget: {url: 'stdout:', format: maxwell, output_ddl: true}\nstate_file: %q", statePath)),
	}
}
