package console

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

const (
	fullToken = "the-full-token"
	readToken = "the-token-that-reads"
	markup    = `<img src=x onerror="alert(1)"><b id=made>`
)

// scene is a cluster, and a browser at the console of the member home.
type scene struct {
	*browser
	cluster           *testbed.Cluster
	home              *testbed.Member
	source, candidate *testbed.MySQL
	writers           *testbed.Writers
}

func TestConsole(t *testing.T) {
	s := &scene{browser: startBrowser(t)}
	s.source = testbed.StartMySQL(t, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins()})
	s.candidate = testbed.StartMySQL(t, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins(), Flags: []string{"--report-host=db2"}, Supervised: true})
	s.cluster = testbed.StartCluster(t, testbed.ClusterOptions{Token: fullToken, Flags: []string{"--read-token", readToken}})
	s.home = s.cluster.Follower(t)
	s.writers = testbed.StartWriters(t, s.source, 2, 20*time.Millisecond)
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer webhook.Close()

	// Each step starts from where the one before ended.
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"asks for the token", s.signIn},
		{"follows a source until it is lossless", s.followSource},
		{"pauses and resumes a job", func(t *testing.T) { s.steerJob(t, webhook.URL) }},
		{"asks a job for a resync", s.resyncJob},
		{"offers nothing for a finished job", func(t *testing.T) { s.finishJob(t, webhook.URL) }},
		{"draws a copy and an outage of a job", s.drawJobStates},
		{"claims only what it knows of a replica", s.stopApplier},
		{"fits a narrow and dark window", s.narrowAndDark},
		{"shows markup as text, and ends a session", s.showMarkup},
		{"searches", s.search},
		{"adds and removes a member", s.changeMembers},
		{"sees every MySQL port close", s.closePorts},
		{"tells of its own member's removal", s.removeOwnMember},
		{"sees the leader die", s.loseLeader},
		{"refuses a risk that is new since the dry run", s.refuseANewRisk},
		{"aborts a failover", s.abortFailover},
		{"fails over", s.failOver},
		{"sets the policy and adds instances", s.addInstances},
		{"says whether it is ready, and who would be promoted", s.turnAutoOn},
		{"opens the write port", s.openWritePort},
		{"watches an automatic failover", s.watchAutomaticFailover},
		{"sees the old source rejoin, diverge and be cloned", s.rejoin},
		{"shows the read token all but the actions", s.showToReadToken},
		{"removes an instance and its file", s.removeInstance},
		{"sees the quorum and then its own member go", s.loseAll},
	} {
		if !t.Run(step.name, step.run) {
			s.screenshot(t, "failed")
			return
		}
	}
}

func (s *scene) signIn(t *testing.T) {
	s.expectFailedRequests("401")
	s.do(t, chromedp.Navigate(s.home.AdminURL()))
	s.typeIn(t, "#sign-in input", "wrong\r")
	s.see(t, "#sign-in", "does not accept that token")
	s.screenshot(t, "sign-in")

	s.typeIn(t, "#sign-in input", readToken+"\r")
	s.see(t, "#verdict", "No source yet", "source start --mysql-addr HOST:3306 --mysql-user USER --mysql-password PASSWORD --admin-url "+s.home.AdminURL()+" --token TOKEN")
	s.see(t, "#readers", "No reader is connected", "binraft user set repl", "SOURCE_HOST = '127.0.0.1'")
	s.see(t, "#jobs", "runs no job")
	s.see(t, "#instances", "binraft instance add")
	s.requireNoActions(t)

	s.press(t, "#sign-out")
	s.see(t, "#sign-in", "needs its token")
	s.typeIn(t, "#sign-in input", fullToken+"\r")
	s.see(t, "#tiles", "3 of 3 up")
	s.do(t, chromedp.Reload())
	s.see(t, "#freshness", s.home.Name+", live")
	require.True(t, s.holds(t, "localStorage.length === 0 && document.cookie === ''"), "the token outlasts the tab")
	s.screenshot(t, "empty")
	s.expectFailedRequests()
}

func (s *scene) requireNoActions(t *testing.T) {
	t.Helper()
	s.see(t, "#freshness", "read-only")
	shown := run(t, s.browser, chromedp.Evaluate[[]string]("[...document.querySelectorAll('button')].filter((b) => b.checkVisibility()).map((b) => b.textContent)"))
	require.Equal(t, []string{"Sign out", "Find"}, shown)
}

func (s *scene) followSource(t *testing.T) {
	s.cluster.FollowSemiSync(t, s.source.Addr)
	s.see(t, "#verdict", "could be lost", "rpl_semi_sync_source_enabled=OFF")
	s.source.RequireSemiSyncAcks(t)
	s.candidate.ReplicateFrom(t, s.cluster.Others(s.home)[1].MySQLAddr)
	s.see(t, "#verdict", "Your data is safe", "2 of 3 voters")
	s.see(t, "#topology .source", s.source.Addr)
	s.see(t, "#history", "binraft-bin.000001")
	s.see(t, "#topology .replica", "db2")
	s.await(t, `/Stored [1-9].*Served [1-9]/.test(document.querySelector('#charts').textContent)`)
}

func (s *scene) steerJob(t *testing.T, webhookURL string) {
	file := fmt.Sprintf(`{"name": "orders-feed", "source": {"url": %q}, "tables": ["writers.*"], "target": {"url": %q}}`,
		s.source.URL(), webhookURL)
	_, err := testbed.Call(t, s.cluster, func(ctx context.Context, api *apiclient.Client) (types.Job, error) {
		return api.SubmitJob(ctx, "orders-feed", json.RawMessage(file))
	})
	require.NoError(t, err)
	s.see(t, "#jobs .badge", "running")
	s.await(t, `/[1-9]\d* changes? applied/.test(document.querySelector('#jobs').textContent)`)
	s.see(t, "#topology .job", "orders-feed")
	s.await(t, "document.querySelectorAll('#topology .node:is(.job, .replica, .reader)').length === 2 && document.querySelectorAll('#readers tbody tr').length === 1")
	s.screenshot(t, "no-instances")

	s.press(t, "#jobs [data-verb=pause]")
	s.see(t, "#jobs .badge", "paused")
	s.press(t, "#jobs [data-verb=resume]")
	s.see(t, "#jobs .badge", "running")
	// The button has kept the focus through every refresh.
	s.do(t, chromedp.KeyEvent("\r"))
	s.see(t, "#jobs .badge", "paused")
	job, err := s.home.API.Job(t.Context(), "orders-feed")
	require.NoError(t, err)
	require.Equal(t, types.JobPaused, job.State)
}

// resyncJob finds the job paused, and leaves it so.
func (s *scene) resyncJob(t *testing.T) {
	s.expectFailedRequests("400")
	defer s.expectFailedRequests()
	s.press(t, "#jobs [data-action=open-resync]")
	s.see(t, "#resync", "Resync tables of orders-feed?", "gets a truncate")
	s.typeIn(t, "#resync [name=tables]", "writers.chian\r")
	s.see(t, "#resync .outcome", "did you mean writers.chain?")
	s.typeIn(t, "#resync [name=tables]", "chain, writers.chain\r")
	s.see(t, "#jobs-outcome", "resync writers.chain is kept", "paused")
	s.press(t, "#jobs [data-verb=resume]")
	s.see(t, "#jobs", "1 resync done")
	s.press(t, "#jobs [data-verb=pause]")
	s.see(t, "#jobs .badge", "paused")
}

func (s *scene) finishJob(t *testing.T, webhookURL string) {
	file := fmt.Sprintf(`{"name": "one-copy", "mode": "full", "source": {"url": %q}, "tables": ["writers.chain"], "target": {"url": %q}}`, s.source.URL(), webhookURL)
	_, err := testbed.Call(t, s.cluster, func(ctx context.Context, api *apiclient.Client) (types.Job, error) {
		return api.SubmitJob(ctx, "one-copy", json.RawMessage(file))
	})
	require.NoError(t, err)
	s.see(t, "#jobs .badge", "done")
	require.True(t, s.holds(t, "document.querySelector('#jobs [data-name=one-copy]') === null"))
}

// drawJobStates gives the view states that a real job passes too quickly to be seen in.
func (s *scene) drawJobStates(t *testing.T) {
	for want, progress := range map[string]types.JobProgress{
		"40%, ":          {Phase: "copying", CopyPercent: new(40.0), Tables: []types.JobTable{{Rows: 9, Estimate: 10}}},
		"retrying, 45 s": {Phase: "streaming", LagSeconds: new(45.0), LastError: "the target is down", Tables: []types.JobTable{}},
		"Resync of shop.t: copying, 7 rows": {Phase: "resyncing", LagSeconds: new(45.0), StreamLagSeconds: new(0.0), Tables: []types.JobTable{},
			ResyncingTables: 1, Resyncs: []types.JobResync{{Name: "shop.t", State: "copying", Rows: 7, Estimate: 10}}},
		"lag unknown": {Phase: "streaming", Tables: []types.JobTable{}},
	} {
		job, err := json.Marshal(types.Job{State: types.JobRunning, Sources: []string{}, Targets: []string{}, JobProgress: progress})
		require.NoError(t, err)
		s.do(t, chromedp.Evaluate[chromedp.Void](fmt.Sprintf(
			"void import('./console/jobs.js').then(({ jobsView }) => { window.drawn = jobsView({ jobs: [%s], errors: {} }).textContent; })", job)))
		s.await(t, fmt.Sprintf("window.drawn?.includes(%q) === true", want))
	}
}

func (s *scene) stopApplier(t *testing.T) {
	s.candidate.Control(t, "STOP REPLICA SQL_THREAD")
	s.writers.WaitForMore(t, 5)
	s.see(t, "#readers .badge", "all sent")
	s.see(t, "#tiles", "what they have applied is not known")
	s.candidate.Control(t, "START REPLICA SQL_THREAD")
}

func (s *scene) closePorts(t *testing.T) {
	for _, m := range s.cluster.Members {
		_, err := m.API.StopServer(t.Context())
		require.NoError(t, err)
	}
	s.see(t, "#verdict .warn", "Every MySQL port is closed")
	s.see(t, "#readers", "binraft server start")
	for _, m := range s.cluster.Members {
		_, err := m.API.StartServer(t.Context(), types.ServerRequest{})
		require.NoError(t, err)
	}
	s.see(t, "#verdict .ok", "Your data is safe")
}

func (s *scene) removeOwnMember(t *testing.T) {
	leaving := s.cluster.Join(t, "--learner")
	s.cluster.Members = s.cluster.Others(leaving)
	s.expectFailedRequests("401", "410", "503", "net::ERR_")
	s.do(t, chromedp.Navigate(leaving.AdminURL()))
	s.typeIn(t, "#sign-in input", fullToken+"\r")
	s.see(t, "#freshness", leaving.Name+", live")
	testbed.MustRun(t, s.home.CLI(t, "member", "remove", leaving.Name))
	require.Zero(t, leaving.Process().Wait(t))
	s.see(t, "#verdict .idle", "This member was removed")
	s.screenshot(t, "removed")
	s.press(t, fmt.Sprintf("#verdict [href=%q]", s.home.AdminURL()))
	s.see(t, "#freshness", s.home.Name+", live")
	s.expectFailedRequests()
}

func (s *scene) narrowAndDark(t *testing.T) {
	s.setColorScheme(t, "dark")
	s.await(t, "getComputedStyle(document.body).backgroundColor.match(/\\d+/g).every((level) => level < 64)")
	s.fitsNarrowWindow(t, "narrow")
}

func (s *scene) fitsNarrowWindow(t *testing.T, screenshot string) {
	t.Helper()
	s.do(t, chromedp.EmulateViewport(375, 800))
	s.see(t, "#topology .stacked", "db2")
	s.await(t, "document.documentElement.scrollWidth <= 375")
	s.await(t, "[...document.querySelectorAll('button')].every((button) => button.getBoundingClientRect().right <= 375)")
	s.screenshot(t, screenshot)
	s.do(t, chromedp.EmulateViewport(1280, 900))
}

func (s *scene) showMarkup(t *testing.T) {
	addr := netip.MustParseAddrPort(s.home.MySQLAddr)
	reader := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
		ServerID: 77, Host: addr.Addr().String(), Port: addr.Port(), User: testbed.User, Password: testbed.Password,
		Localhost: markup, Logger: slog.New(slog.DiscardHandler),
	})
	defer reader.Close()
	has, err := mysql.ParseMysqlGTIDSet(s.home.Executed(t).String())
	require.NoError(t, err)
	_, err = reader.StartSyncGTID(has)
	require.NoError(t, err)

	s.see(t, "#readers", markup)
	s.see(t, "#topology", markup)
	require.True(t, s.holds(t, "document.querySelector('main img, #made') === null"))

	id := run(t, s.browser, chromedp.Evaluate[string]("document.querySelector('#readers [data-reader*=onerror]').dataset.name"))
	button := fmt.Sprintf("#readers [data-name='%s']", id)
	s.press(t, button)
	s.see(t, "#end-session", "End the session of "+markup)
	s.submit(t, "#end-session")
	s.await(t, fmt.Sprintf("document.querySelector(%q) === null", button))
}

func (s *scene) search(t *testing.T) {
	first := s.source.UUID + ":1"
	s.typeIn(t, "#search input", first+"\r")
	s.see(t, "#search .outcome", first, "Committed")
	s.typeIn(t, "#search input", "2999-01-01 00:00:00+01:00\r")
	s.see(t, "#search .outcome", "the end of the log")
	s.typeIn(t, "#search input", "2001-01-01T00:00:00Z\r")
	s.see(t, "#search .outcome", first)

	s.expectFailedRequests("400")
	s.typeIn(t, "#search input", "2001-01-01\r")
	s.see(t, "#search .outcome", "a time with its zone")
}

func (s *scene) changeMembers(t *testing.T) {
	s.press(t, "[data-action=open-add-member]")
	s.typeIn(t, "#add-member [name=name]", "n4")
	s.toggle(t, "#add-member [name=learner]")
	s.typeIn(t, "#add-member [name=peer_url]", "nowhere\r")
	s.see(t, "#add-member .outcome", "“Peer URL”: ")
	s.see(t, "#add-member code", "binraft serve --name n4 ", "--join "+s.home.AdminURL()+" --learner")
	s.typeIn(t, "#add-member [name=peer_url]", "http://"+testbed.FreeAddr(t)+"\r")
	s.see(t, "#topology .learner", "n4")
	s.see(t, "#verdict", "Member n4 is unreachable")
	s.expectFailedRequests()

	s.press(t, "#members [data-name=n4]")
	s.see(t, "#remove-member", "Remove n4?", "3 voters, with 3 up")
	s.press(t, "#remove-member .danger")
	s.await(t, "document.querySelector('#members [data-name=n4]') === null")
	members, err := s.home.API.Members(t.Context())
	require.NoError(t, err)
	require.Len(t, members, 3)
}

func (s *scene) loseLeader(t *testing.T) {
	if s.cluster.Leader(t) == s.home {
		_, err := s.home.API.TransferLeader(t.Context(), s.cluster.Others(s.home)[0].Name)
		require.NoError(t, err)
	}
	old := s.cluster.Leader(t, s.cluster.Others(s.home)...)
	s.see(t, "#topology .leader .name", old.Name)
	old.Kill()
	s.candidate.ReplicateFrom(t, s.home.MySQLAddr)
	s.see(t, "#topology .leader .name", s.cluster.Leader(t).Name)
	s.see(t, "#tiles", "2 of 3 up", "No voter may fail")
	s.see(t, "#verdict", "safe, but", "Member "+old.Name+" is unreachable")
	s.screenshot(t, "degraded")
	s.setColorScheme(t, "light")
}

// planFailover ends with a plan on the screen.
func (s *scene) planFailover(t *testing.T) {
	s.press(t, "#open-failover")
	s.typeIn(t, "#failover [name=mysql_addr]", s.candidate.Addr)
	s.typeIn(t, "#failover [name=admin_user]", testbed.AdminUser)
	s.typeIn(t, "#failover [name=admin_password]", testbed.AdminPassword)
	require.True(t, s.holds(t, "document.querySelector('#confirm-failover').disabled"), "no dry run has passed")
	s.press(t, "#dry-run")
	s.see(t, "#failover .outcome", "Nothing has changed yet")
	s.see(t, "#failover li", s.candidate.Addr)
}

// refuseANewRisk has a risk arise between the dry run and its confirmation.
func (s *scene) refuseANewRisk(t *testing.T) {
	s.expectFailedRequests("400", "409", "502")
	s.press(t, "#open-failover")
	s.typeIn(t, "#failover [name=mysql_addr]", s.candidate.Addr)
	s.typeIn(t, "#failover [name=admin_user]", testbed.AdminUser)
	s.typeIn(t, "#failover [name=admin_password]", "wrong\r")
	s.see(t, "#failover .outcome", "Access denied")
	require.False(t, s.holds(t, "/force|admin_|--admin/i.test(document.querySelector('#failover .outcome').textContent)"))
	s.press(t, "#failover [data-action=close]")
	s.expectFailedRequests()

	s.planFailover(t)
	s.press(t, "#failover-options summary")
	s.toggle(t, "#failover [name=force]")
	s.press(t, "#dry-run")
	s.see(t, "#failover .outcome", "Nothing has changed yet")
	errant := []string{"SET gtid_next = 'aaaaaaaa-0000-0000-0000-000000000000:1'", "BEGIN", "COMMIT"}
	s.candidate.Exec(t, errant...)
	s.press(t, "#confirm-failover")
	s.see(t, "#failover .outcome", "nothing was done")
	require.Equal(t, s.source.Addr, s.cluster.SyncerStatus(t).MySQLAddr)
	s.press(t, "#failover [data-action=close]")
	s.source.Exec(t, errant...) // and so it is errant no longer
	s.cluster.WaitFor(t, s.source.Executed(t))
}

func (s *scene) abortFailover(t *testing.T) {
	s.planFailover(t)
	// The candidate cannot catch up while the lock lasts.
	lock := s.candidate.Connect(t)
	_, err := lock.Execute("LOCK TABLES writers.written READ")
	require.NoError(t, err)
	s.writers.WaitForMore(t, 5)
	s.expectFailedRequests("409")
	s.press(t, "#confirm-failover")
	s.see(t, "#failover-steps", "Fence the old source")
	s.screenshot(t, "steps")
	s.press(t, "#failover [data-action=close]")
	s.see(t, "#verdict", "A failover is under way")
	s.screenshot(t, "failing-over")
	s.press(t, "[data-action=open-abort]")
	s.press(t, "#abort .danger")
	s.see(t, "#failover-status .badge", "abort")
	require.NoError(t, lock.Close())
	s.see(t, "#failover-status .badge", "aborted")
	s.see(t, "#failover .outcome", "aborted")
	s.press(t, "#failover [data-action=close]")
	require.Equal(t, s.source.Addr, s.cluster.SyncerStatus(t).MySQLAddr)
}

func (s *scene) failOver(t *testing.T) {
	s.planFailover(t)
	s.expectFailedRequests()
	s.screenshot(t, "plan")
	s.typeIn(t, "#failover [name=admin_user]", testbed.AdminUser)
	require.True(t, s.holds(t, "document.querySelector('#confirm-failover').disabled"), "an edit keeps the dry run")
	s.press(t, "#dry-run")
	s.press(t, "#confirm-failover")

	s.see(t, "#failover-status .badge", "done")
	s.see(t, "#topology .source", s.candidate.Addr)
	s.see(t, "#verdict", "Your data is safe")
	s.await(t, "document.querySelector('#failover [name=admin_password]').value === ''")
	s.writers.Abort()
	s.writers.RequireOn(t, s.candidate)
	s.cluster.WaitFor(t, s.candidate.Commit(t, "CREATE DATABASE moved"))
}

func (s *scene) loseAll(t *testing.T) {
	for _, other := range s.cluster.Others(s.home) {
		other.Kill()
	}
	s.see(t, "#verdict", "the quorum is lost", "1 of 3 voters")
	s.screenshot(t, "no-quorum")

	s.expectFailedRequests("net::ERR_")
	s.home.Kill()
	s.see(t, "#verdict", "This member is unreachable", "stale")
	s.see(t, "body.stale #freshness", "stale for")
	s.screenshot(t, "stale")
}
