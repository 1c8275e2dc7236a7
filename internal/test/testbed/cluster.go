package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/trust"
)

// ClusterOptions describe a cluster. The zero value has three members with
// small segments.
type ClusterOptions struct {
	Size  int
	Flags []string // for every member
	Token string
	// Partitionable sends each member's messages to each other through a Link.
	// The peer URLs must then be plain HTTP, so there can be no Token.
	Partitionable bool
	// Stock keeps binraft's own segment size, for benchmarks.
	Stock bool
	// Ports gives each member a write port and a read port.
	Ports bool
	// Canal gives each member a port for Canal's clients.
	Canal bool
	// Prepare may change each member before its first start.
	Prepare func(*Member)
}

// Cluster is a set of real binraft processes, named n1, n2 and so on.
type Cluster struct {
	Members []*Member

	options ClusterOptions
	dialer  *trust.Dialer
	// channel is that of the calls on a source, in a view that In has made.
	channel string
	links   sync.Map // [2]string{from, to} to *Link
}

// NewCluster returns a cluster without members, for a test that starts them itself.
func NewCluster(options ClusterOptions) *Cluster {
	// The fallback is for tests that run a released binary.
	dialer := &trust.Dialer{Authority: trust.NewAuthority(options.Token), MayFallBack: func(string) bool { return true }}
	return &Cluster{options: options, dialer: dialer}
}

// StartCluster starts a cluster, and waits until every member accepts the
// replication account.
func StartCluster(t testing.TB, options ClusterOptions) *Cluster {
	t.Helper()
	c := NewCluster(options)
	var peers []string
	for range cmp.Or(options.Size, 3) {
		m := c.NewMember(t)
		peers = append(peers, m.Name+"="+m.PeerURL)
	}
	for _, m := range c.Members {
		m.Flags = append(m.Flags, "--initial-cluster", strings.Join(peers, ","))
	}
	c.Start(t)
	c.SetUser(t, User, types.UserRequest{Password: new(Password)})
	for _, m := range c.Members {
		m.WaitForLogin(t, Login{})
	}
	return c
}

// NewMember adds a member to Members, with its own addresses and folder, and
// does not start it.
func (c *Cluster) NewMember(t testing.TB) *Member {
	t.Helper()
	dir := t.TempDir()
	name := fmt.Sprint("n", len(c.Members)+1)
	m := &Member{
		Name:      name,
		DataDir:   filepath.Join(dir, "data"),
		AdminAddr: FreeAddr(t),
		PeerAddr:  FreeAddr(t),
		MySQLAddr: FreeAddr(t),
		token:     c.options.Token,
		logPath:   filepath.Join(dir, name+".log"),
	}
	m.PeerURL = "http://" + m.PeerAddr
	if c.options.Partitionable {
		m.PeerURL = "http://" + startPeerProxy(t, m.PeerAddr, func(sender string) *Link { return c.link(sender, name) })
	}
	if c.options.Ports {
		m.WriteAddr, m.ReadAddr = FreeAddr(t), FreeAddr(t)
	}
	if c.options.Canal {
		m.CanalAddr = FreeAddr(t)
	}
	if !c.options.Stock {
		m.Flags = []string{"--segment-size", "8MiB"}
	}
	m.Flags = append(m.Flags, c.options.Flags...)
	m.API = apiclient.New(m.AdminURL(), m.token, c.dialer)
	if c.options.Prepare != nil {
		c.options.Prepare(m)
	}
	t.Cleanup(func() { m.finish(t) })
	c.Members = append(c.Members, m)
	return m
}

// Join starts one more member with --join, and waits until it is ready.
func (c *Cluster) Join(t testing.TB, flags ...string) *Member {
	t.Helper()
	via := c.Leader(t)
	m := c.NewMember(t)
	m.Flags = slices.Concat(m.Flags, []string{"--join", via.AdminURL()}, flags)
	m.Start(t)
	m.WaitReady(t)
	return m
}

// Start starts every member that is not running, and waits for all to be ready.
func (c *Cluster) Start(t testing.TB) {
	t.Helper()
	for _, m := range c.Members {
		if !m.process.Running() {
			m.Launch(t)
		}
	}
	for _, m := range c.Live() {
		m.WaitReady(t)
	}
}

// Kill ends every member as kill -9 does.
func (c *Cluster) Kill() {
	for _, m := range c.Members {
		m.Kill()
	}
}

// Live returns the members that run and are not paused.
func (c *Cluster) Live() []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return !m.Live() })
}

// Others returns every member but one.
func (c *Cluster) Others(but *Member) []*Member {
	return slices.DeleteFunc(slices.Clone(c.Members), func(m *Member) bool { return m == but })
}

// Leader waits for a live member that says that it leads. One that was just cut
// off says so too: name the members that may be asked to leave it out.
func (c *Cluster) Leader(t testing.TB, among ...*Member) *Member {
	t.Helper()
	if len(among) == 0 {
		among = c.Members
	}
	var leader *Member
	Eventually(t, "a leader", func() error {
		problems := []error{errors.New("no member leads")}
		for _, m := range among {
			if !m.Live() {
				continue
			}
			self, err := m.Describe(t.Context())
			if self.IsLeader {
				leader = m
				return nil
			}
			problems = append(problems, err)
		}
		return errors.Join(problems...)
	})
	return leader
}

// Follower returns a member that does not lead.
func (c *Cluster) Follower(t testing.TB) *Member {
	t.Helper()
	return c.Others(c.Leader(t))[0]
}

// CrashLeader kills the leader, starts it again once another leads, and returns it.
func (c *Cluster) CrashLeader(t testing.TB) *Member {
	t.Helper()
	leader := c.Leader(t)
	leader.Kill()
	c.Leader(t)
	leader.Start(t)
	return leader
}

// WaitFor waits until every live member holds want.
func (c *Cluster) WaitFor(t testing.TB, want gtid.Set) {
	t.Helper()
	live := c.Live()
	require.NotEmpty(t, live, "no member is running")
	for _, m := range live {
		m.WaitFor(t, want)
	}
}
