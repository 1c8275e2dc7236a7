package console

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// These steps follow the planned failover, so db2 is the source, and db1 is the one before it.

func (s *scene) seeInstance(t *testing.T, name string, texts ...string) {
	t.Helper()
	s.see(t, fmt.Sprintf("#instances tr:has([data-name=%s])", name), texts...)
}

// submit ends a dialog by its last button, and waits for the change to be accepted.
func (s *scene) submit(t *testing.T, dialog string) {
	t.Helper()
	s.press(t, dialog+" footer button:last-child")
	s.await(t, fmt.Sprintf("!document.querySelector(%q).open", dialog))
}

func (s *scene) setPriority(t *testing.T, name, priority string) {
	t.Helper()
	s.press(t, "[data-action=open-edit-instance][data-name="+name+"]")
	s.typeIn(t, "#edit-instance [name=priority]", priority)
	s.submit(t, "#edit-instance")
}

func (s *scene) toggleMaintenance(t *testing.T, name string) {
	t.Helper()
	s.press(t, "[data-action=open-edit-instance][data-name="+name+"]")
	s.toggle(t, "#edit-instance [name=maintenance]")
	s.submit(t, "#edit-instance")
}

func (s *scene) addInstances(t *testing.T) {
	s.expectFailedRequests("400")
	s.press(t, "#instances [data-action=open-policy]")
	s.typeIn(t, "#edit-policy [name=admin_user]", testbed.AdminUser)
	s.typeIn(t, "#edit-policy [name=admin_password]", testbed.AdminPassword)
	s.typeIn(t, "#edit-policy [name=max_lag]", "1ms\r")
	s.see(t, "#edit-policy .outcome", "“Lag limit”: want 1s")
	s.screenshot(t, "policy")
	s.typeIn(t, "#edit-policy [name=max_lag]", "1m")
	s.submit(t, "#edit-policy")
	s.see(t, "#policy", "Off", testbed.AdminUser, "1m")
	s.expectFailedRequests()

	// The dialog has the source's address already.
	s.press(t, "[data-action=open-add-instance]")
	s.typeIn(t, "#add-instance [name=name]", "db2")
	s.submit(t, "#add-instance")
	s.see(t, "#topology .source", "db2")
	s.press(t, "[data-action=open-add-instance]")
	s.typeIn(t, "#add-instance [name=mysql_addr]", s.source.Addr)
	s.typeIn(t, "#add-instance [name=priority]", "0")
	s.typeIn(t, "#add-instance [name=name]", "db2\r")
	s.see(t, "#add-instance .outcome", "already an instance named db2")
	s.screenshot(t, "add-instance")
	s.typeIn(t, "#add-instance [name=name]", "db1")
	s.submit(t, "#add-instance")
	s.see(t, "#topology .replica.ok", "db1")
	s.see(t, "#topology .link", "all applied")
	require.True(t, s.holds(t, "document.querySelectorAll('#topology .node:is(.replica, .reader)').length === 1"), "db1 is drawn twice")
}

func (s *scene) turnAutoOn(t *testing.T) {
	// The password's field is left empty, and the later failover shows that the password was kept.
	s.press(t, "#policy [data-action=open-policy]")
	s.toggle(t, "#edit-policy [name=auto]")
	s.submit(t, "#edit-policy")
	s.see(t, "#verdict .warn", "Automatic failover is not ready", "db1: its priority is 0")
	s.press(t, "#open-failover")
	s.see(t, "#candidates label:has(:disabled)", "db1", "its priority is 0")
	s.see(t, "#failover label", "Candidate’s address")
	s.screenshot(t, "no-candidate")
	s.press(t, "#failover [data-action=close]")

	s.setPriority(t, "db1", "70")
	s.see(t, "#policy .note", "db1 would replace a dead source")
	s.seeInstance(t, "db1", "70", "first candidate")
	s.press(t, "#open-failover")
	s.see(t, "#candidates label:has(:checked)", "db1", "best", "catch up", "priority 70")
	s.press(t, "#dry-run")
	s.see(t, "#failover .outcome", "to "+s.source.Addr+". Nothing has changed yet")
	s.screenshot(t, "candidates")
	s.press(t, "#failover [data-action=close]")
}

func (s *scene) openWritePort(t *testing.T) {
	s.home.WriteAddr = testbed.FreeAddr(t)
	s.expectFailedRequests("400")
	s.press(t, "#ports [data-action=open-ports]")
	s.typeIn(t, "#edit-ports [name=write_addr]", "nowhere\r")
	s.see(t, "#edit-ports .outcome", "“Write port”: ")
	s.typeIn(t, "#edit-ports [name=write_addr]", s.home.WriteAddr)
	s.submit(t, "#edit-ports")
	s.expectFailedRequests()
	s.see(t, "#ports tbody tr:first-child", s.home.WriteAddr, "db2")
	if os.Getenv(screenshotsVariable) != "" {
		s.portray(t)
	}
}

// portray takes the manual's picture, of a healthy cluster under steady traffic.
func (s *scene) portray(t *testing.T) {
	for _, m := range s.cluster.Members {
		if !m.Live() {
			m.Start(t)
			defer m.Kill()
		}
	}
	_, err := s.home.API.DeleteJob(t.Context(), "one-copy")
	require.NoError(t, err)
	s.press(t, "#jobs [data-verb=resume]")
	writers := testbed.StartWriters(t, s.candidate, 2, 20*time.Millisecond)
	s.do(t, chromedp.Reload())
	s.await(t, `document.querySelector('.curve')?.getBBox().width > 100`)
	s.do(t, chromedp.Evaluate[chromedp.Void]("document.querySelector('#failover-status').style.display = 'none'"))
	s.screenshot(t, "lively")
	s.do(t, chromedp.Reload())
	writers.Stop(t)
	s.press(t, "#jobs [data-verb=pause]")
}

func (s *scene) watchAutomaticFailover(t *testing.T) {
	// db1 cannot catch up while the lock lasts, which keeps the failover on the screen.
	lock := s.source.Connect(t)
	_, err := lock.Execute("LOCK TABLES writers.written READ")
	require.NoError(t, err)
	last := s.candidate.Commit(t, "INSERT INTO writers.written VALUES ('the last')")
	s.seeInstance(t, "db1", "1 transaction")
	s.cluster.WaitUntilReady(t)

	s.candidate.Kill()
	s.see(t, "#verdict", "The source db2 is dead, and db1 is taking over")
	s.see(t, "#failover-status", "Automatic failover", "1 left")
	s.see(t, "#failover-status [aria-current]", "Catch up")
	s.see(t, "#tiles", "Under way")
	s.see(t, "#ports", "New connections to the write port wait")
	s.screenshot(t, "automatic")
	require.NoError(t, lock.Close())

	s.see(t, "#failover-status .badge", "done")
	s.see(t, "#topology .source.ok", "db1")
	s.see(t, "#topology .replica.bad", "db2", "unreachable")
	s.see(t, "#ports tbody tr:first-child", "db1")
	s.see(t, "#verdict .warn", "Instance db2 is unreachable", "cooldown")
	s.see(t, "#events", "is dead: a quorum", s.home.Name+": connection refused", "failover done")
	require.True(t, s.holds(t, `[...document.querySelectorAll('#events time')].map((time) => Date.parse(time.dateTime))
		.every((time, i, all) => i === 0 || time <= all[i - 1] + 1000)`), "the events are newest first")
	require.Zero(t, last.Subtract(s.source.Executed(t)).Count(), "the last commit is lost")
	s.screenshot(t, "failed-over")
}

// rejoin is one step, as the server needs the files of the test that started it to restart after its clone.
func (s *scene) rejoin(t *testing.T) {
	s.candidate.Start(t)
	s.see(t, "#topology .replica.ok", "db2")
	s.see(t, "#events .badge", "instance attached")

	s.toggleMaintenance(t, "db2")
	s.seeInstance(t, "db2", "maintenance")
	s.candidate.Exec(t, "SET GLOBAL super_read_only = OFF", "CREATE DATABASE stray")
	s.toggleMaintenance(t, "db2")
	s.seeInstance(t, "db2", "diverged", "transactions that the cluster never had")
	s.see(t, "#verdict", "Instance db2 has diverged")
	s.expectFailedRequests("409")
	s.press(t, "[data-action=rejoin][data-name=db2]")
	s.see(t, "#instances-outcome", "Cannot rejoin db2", "has diverged")
	s.see(t, "#errant", s.candidate.UUID)
	s.screenshot(t, "diverged")
	s.fitsNarrowWindow(t, "diverged-narrow")

	downloads := s.saveDownloads(t)
	s.press(t, "[data-action=download-errant]")
	file := run(t, s.browser, chromedp.Evaluate[string]("document.activeElement.dataset.file"))
	testbed.Eventually(t, "the download", func() error {
		_, err := os.Stat(filepath.Join(downloads, file))
		return err
	})
	content, err := os.ReadFile(filepath.Join(downloads, file))
	require.NoError(t, err)
	require.Equal(t, "\xfebin", string(content[:4]))
	require.Contains(t, string(content), "CREATE DATABASE stray")

	s.press(t, "[data-action=open-clone][data-name=db2]")
	s.see(t, "#clone", "All the data on db2", "is replaced")
	s.screenshot(t, "clone")
	s.submit(t, "#clone")
	s.expectFailedRequests()
	s.see(t, "#events .badge", "clone done")
	s.see(t, "#topology .replica.ok", "db2")
	require.Empty(t, s.candidate.Query(t, "SHOW DATABASES LIKE 'stray'"))
}

func (s *scene) showToReadToken(t *testing.T) {
	s.expectFailedRequests("401")
	s.pressAndReload(t, "#sign-out")
	s.typeIn(t, "#sign-in input", readToken+"\r")
	s.see(t, "#instances", "db1", "db2")
	s.see(t, "#errant", s.candidate.UUID)
	s.see(t, "#policy", "cooldown")
	s.see(t, "#ports", s.home.WriteAddr)
	s.see(t, "#events", "clone done")
	s.requireNoActions(t)
	s.screenshot(t, "read-only")
	s.pressAndReload(t, "#sign-out")
	s.typeIn(t, "#sign-in input", fullToken+"\r")
	s.see(t, "#open-failover", "Fail over")
	s.expectFailedRequests()
}

func (s *scene) removeInstance(t *testing.T) {
	s.press(t, "[data-action=open-delete-errant]")
	s.see(t, "#delete-errant", "the only copy")
	s.submit(t, "#delete-errant")
	s.await(t, "document.querySelector('#errant table') === null")

	s.press(t, "[data-action=open-remove-instance][data-name=db2]")
	s.see(t, "#remove-instance", "Remove db2?")
	s.submit(t, "#remove-instance")
	s.await(t, "document.querySelector('#instances [data-name=db2]') === null")
}
