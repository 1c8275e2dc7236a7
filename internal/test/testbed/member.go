package testbed

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
)

// probeTimeout bounds one poll, so that a member without a quorum or a paused
// one does not use up a whole wait.
const probeTimeout = 10 * time.Second

// Member is one binraft process. Its exported fields take effect at its next start.
type Member struct {
	Name      string
	DataDir   string
	AdminAddr string
	PeerAddr  string // what it binds
	PeerURL   string // what its peers dial
	MySQLAddr string
	// WriteAddr and ReadAddr are its write port and read port, or "".
	WriteAddr, ReadAddr string
	// CanalAddr is its port for Canal's clients, or "".
	CanalAddr string
	// Flags go last on the command line, so they override the test bed's.
	Flags []string
	Env   []string
	// TokenFile, if set, takes the place of --token.
	TokenFile string
	API       *apiclient.Client

	token   string
	logPath string
	process *Process
	pid     atomic.Int64 // the process's, for other goroutines
	paused  bool
}

func (m *Member) String() string { return "member " + m.Name }

// AdminURL returns the base URL of the member's REST API.
func (m *Member) AdminURL() string { return "http://" + m.AdminAddr }

// Process returns the member's latest process.
func (m *Member) Process() *Process { return m.process }

// Live reports whether the member runs and is not paused.
func (m *Member) Live() bool { return m.process.Running() && !m.paused }

// ServeCommand returns the command that starts the member.
func (m *Member) ServeCommand(t testing.TB) *exec.Cmd {
	t.Helper()
	cmd := Command(t, slices.Concat([]string{
		"serve", "--name", m.Name, "--data-dir", m.DataDir, "--admin-url", m.AdminURL(),
		"--peer-url", m.PeerURL, "--listen-peer", m.PeerAddr, "--mysql-addr", m.MySQLAddr,
	}, m.tokenFlag(), m.portFlags(), m.Flags)...)
	cmd.Env = append(cmd.Env, m.Env...)
	return cmd
}

// CLI returns a binraft command aimed at this member.
func (m *Member) CLI(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	return Command(t, slices.Concat(args, []string{"--admin-url", m.AdminURL()}, m.tokenFlag())...)
}

func (m *Member) tokenFlag() []string {
	if m.TokenFile != "" {
		return []string{"--token-file", m.TokenFile}
	} else if m.token == "" {
		return nil
	}
	return []string{"--token", m.token}
}

func (m *Member) portFlags() (flags []string) {
	if m.WriteAddr != "" {
		flags = append(flags, "--write-addr", m.WriteAddr)
	}
	if m.ReadAddr != "" {
		flags = append(flags, "--read-addr", m.ReadAddr)
	}
	if m.CanalAddr != "" {
		flags = append(flags, "--canal-addr", m.CanalAddr)
	}
	return flags
}

// Launch starts the member's process and does not wait for it.
func (m *Member) Launch(t testing.TB) {
	t.Helper()
	m.LaunchProgram(t, Binary(t))
}

// LaunchProgram is Launch with another program that takes binraft's command line.
func (m *Member) LaunchProgram(t testing.TB, path string) {
	t.Helper()
	require.False(t, m.process.Running(), "%s is already running", m)
	cmd := m.ServeCommand(t)
	cmd.Path = path
	m.process, m.paused = spawnLogged(t, cmd, m.logPath), false
	m.pid.Store(int64(m.process.PID()))
}

// Start starts the member and waits until it answers, which needs no quorum.
func (m *Member) Start(t testing.TB) {
	t.Helper()
	m.Launch(t)
	m.await(t, "to start", m.API.Healthy)
}

// Stop asks the member to shut down, and requires a clean exit.
func (m *Member) Stop(t testing.TB) {
	t.Helper()
	m.process.stop(t, m)
}

// Kill ends the member as kill -9 does.
func (m *Member) Kill() { m.process.Kill() }

// Restart stops the member cleanly and starts it again.
func (m *Member) Restart(t testing.TB) {
	t.Helper()
	m.Stop(t)
	m.Start(t)
}

// Pause freezes the member with its connections open.
func (m *Member) Pause(t testing.TB) {
	t.Helper()
	m.process.Signal(t, syscall.SIGSTOP)
	m.paused = true
}

// Resume thaws a paused member.
func (m *Member) Resume(t testing.TB) {
	t.Helper()
	m.process.Signal(t, syscall.SIGCONT)
	m.paused = false
}

// Log returns all that the member has written, over all its starts.
func (m *Member) Log(t testing.TB) string {
	t.Helper()
	return readText(t, m.logPath)
}

// Status returns the member's own progress and readers.
func (m *Member) Status(t testing.TB) types.ServerStatus {
	t.Helper()
	return m.WaitForStatus(t, "to give its status", func(types.ServerStatus) bool { return true })
}

// Describe returns the member's own entry of GET /cluster.
func (m *Member) Describe(ctx context.Context) (types.ClusterMember, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	members, err := m.API.Cluster(ctx)
	for _, member := range members {
		if member.Name == m.Name {
			return member, nil
		}
	}
	return types.ClusterMember{}, cmp.Or(err, fmt.Errorf("%s does not list itself", m))
}

// Executed returns the transactions that the member can serve or has purged.
func (m *Member) Executed(t testing.TB) gtid.Set {
	t.Helper()
	return ParseSet(t, m.Status(t).ExecutedGTIDSet)
}

// WaitFor waits until the member holds want.
func (m *Member) WaitFor(t testing.TB, want gtid.Set) {
	t.Helper()
	m.WaitForStatus(t, "to hold "+want.String(), func(status types.ServerStatus) bool {
		return ParseSet(t, status.ExecutedGTIDSet).ContainsSet(want)
	})
}

// WaitForStatus waits for a status that satisfies ok, and returns it.
func (m *Member) WaitForStatus(t testing.TB, what string, ok func(types.ServerStatus) bool) types.ServerStatus {
	t.Helper()
	var status types.ServerStatus
	m.await(t, what, func(ctx context.Context) (err error) {
		if status, err = m.API.ServerStatus(ctx); err == nil && !ok(status) {
			err = fmt.Errorf("its status is %+v", status)
		}
		return err
	})
	return status
}

// WaitReady waits until the member says that it is ready.
func (m *Member) WaitReady(t testing.TB) {
	t.Helper()
	m.await(t, "to be ready", m.API.Ready)
}

// WaitForLogin waits until the member accepts a login.
func (m *Member) WaitForLogin(t testing.TB, login Login) {
	t.Helper()
	m.await(t, "to accept a login", func(context.Context) error {
		conn, err := Dial(m.MySQLAddr, login)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

// await is Eventually, but fails at once if the member has exited.
func (m *Member) await(t testing.TB, what string, check func(context.Context) error) {
	t.Helper()
	Eventually(t, m.String()+" "+what, func() error {
		require.True(t, m.process.Running(), "waited for %s %s, but it has exited", m, what)
		ctx, cancel := context.WithTimeout(t.Context(), probeTimeout)
		defer cancel()
		return check(ctx)
	})
}

// finish ends the member, and fails the test on what no log may hold.
func (m *Member) finish(t testing.TB) {
	t.Helper()
	if m.process == nil {
		return
	}
	m.process.Kill()
	log := m.Log(t)
	if at := regexp.MustCompile(`DATA RACE|fatal error:|(?i:\bpanic)`).FindStringIndex(log); at != nil {
		t.Errorf("%s crashed or raced:\n%.8000s", m, log[at[0]:])
	}
	for _, secret := range []string{Password, AdminPassword, OperatorPassword, m.token} {
		if secret != "" && strings.Contains(log, secret) {
			t.Errorf("%s logged the secret %q", m, secret)
		}
	}
	if t.Failed() {
		t.Logf("the log of %s ends:\n%s", m, logTail(m.logPath, 40))
	}
}
