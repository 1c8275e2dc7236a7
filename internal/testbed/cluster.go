package testbed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/admin"
	"binraft/internal/gtid"
)

// ClusterOptions describe a cluster. The zero value has three members with
// small segments.
type ClusterOptions struct {
	Size  int
	Flags []string // for every member
	Token string
	// Partitionable sends each member's messages to each other through a Link.
	// The peer URLs must then be plain HTTP.
	Partitionable bool
	// Stock keeps binraft's own segment size, for benchmarks.
	Stock bool
	// Prepare may change each member before its first start.
	Prepare func(*Member)
}

// Cluster is a set of real binraft processes, named n1, n2 and so on.
type Cluster struct {
	Members []*Member

	options ClusterOptions
	links   sync.Map // [2]string{from, to} to *Link
}

// StartCluster starts a cluster, and waits until every member accepts the
// replication account.
func StartCluster(t testing.TB, options ClusterOptions) *Cluster {
	t.Helper()
	c := &Cluster{options: options}
	var peers []string
	for range cmp.Or(options.Size, 3) {
		m := c.NewMember(t)
		peers = append(peers, m.Name+"="+m.PeerURL)
	}
	for _, m := range c.Members {
		m.Flags = append(m.Flags, "--initial-cluster", strings.Join(peers, ","))
	}
	c.Start(t)
	c.SetUser(t, User, admin.UserRequest{Password: new(Password)})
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
	if !c.options.Stock {
		m.Flags = []string{"--segment-size", "8MiB"}
	}
	m.Flags = append(m.Flags, c.options.Flags...)
	m.API = admin.NewClient(m.AdminURL(), m.token, nil)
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

// Describe returns the member's own entry of GET /cluster.
func (m *Member) Describe(ctx context.Context) (admin.ClusterMember, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	members, err := m.API.Cluster(ctx)
	for _, member := range members {
		if member.Name == m.Name {
			return member, nil
		}
	}
	return admin.ClusterMember{}, cmp.Or(err, fmt.Errorf("%s does not list itself", m))
}

// Call makes a call on the leader. It repeats it while the cluster is between
// leaders, and returns any other outcome.
func Call[T any](t testing.TB, c *Cluster, call func(context.Context, *admin.Client) (T, error)) (reply T, err error) {
	t.Helper()
	Eventually(t, "the cluster to answer", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), Patience)
		defer cancel()
		if reply, err = call(ctx, c.Leader(t).API); admin.StatusOf(err) == http.StatusServiceUnavailable {
			return err
		}
		return nil
	})
	return reply, err
}

// SetUser creates or changes an account.
func (c *Cluster) SetUser(t testing.TB, name string, request admin.UserRequest) {
	t.Helper()
	_, err := Call(t, c, func(ctx context.Context, api *admin.Client) (admin.User, error) {
		return api.SetUser(ctx, name, request)
	})
	require.NoError(t, err)
}

// SourceRequest asks the syncer to follow addr with the replication account.
func SourceRequest(addr string) admin.SyncerRequest {
	return admin.SyncerRequest{MySQLAddr: &addr, MySQLUser: new(User), MySQLPassword: new(Password)}
}

// TryStartSyncer starts, changes or repoints the syncer, or says why not.
func (c *Cluster) TryStartSyncer(t testing.TB, request admin.SyncerRequest) (admin.SyncerStatus, error) {
	t.Helper()
	return Call(t, c, func(ctx context.Context, api *admin.Client) (admin.SyncerStatus, error) {
		return api.StartSyncer(ctx, request)
	})
}

// StartSyncer starts, changes or repoints the syncer.
func (c *Cluster) StartSyncer(t testing.TB, request admin.SyncerRequest) admin.SyncerStatus {
	t.Helper()
	status, err := c.TryStartSyncer(t, request)
	require.NoError(t, err)
	return status
}

// Follow starts the syncer on the source at addr.
func (c *Cluster) Follow(t testing.TB, addr string) {
	t.Helper()
	c.StartSyncer(t, SourceRequest(addr))
}

// StopSyncer stops the syncer.
func (c *Cluster) StopSyncer(t testing.TB) {
	t.Helper()
	_, err := Call(t, c, func(ctx context.Context, api *admin.Client) (admin.SyncerStatus, error) {
		return api.StopSyncer(ctx)
	})
	require.NoError(t, err)
}

// SyncerStatus returns the syncer's settings and progress.
func (c *Cluster) SyncerStatus(t testing.TB) admin.SyncerStatus {
	t.Helper()
	status, err := Call(t, c, func(ctx context.Context, api *admin.Client) (admin.SyncerStatus, error) {
		return api.SyncerStatus(ctx)
	})
	require.NoError(t, err)
	return status
}

// WaitForSyncer waits for a status that satisfies ok, and returns it.
func (c *Cluster) WaitForSyncer(t testing.TB, what string, ok func(admin.SyncerStatus) bool) admin.SyncerStatus {
	t.Helper()
	var status admin.SyncerStatus
	Eventually(t, "the syncer "+what, func() error {
		if status = c.SyncerStatus(t); !ok(status) {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	return status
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

// Link returns the path of from's messages to to. They flow ToServer.
func (c *Cluster) Link(t testing.TB, from, to *Member) *Link {
	t.Helper()
	require.True(t, c.options.Partitionable, "the cluster needs the Partitionable option")
	return c.link(from.Name, to.Name)
}

func (c *Cluster) link(from, to string) *Link {
	link, _ := c.links.LoadOrStore([2]string{from, to}, &Link{})
	return link.(*Link)
}

// Isolate silently holds every message from and to m, until Heal.
func (c *Cluster) Isolate(t testing.TB, m *Member) {
	t.Helper()
	for _, other := range c.Others(m) {
		c.Link(t, m, other).Blackhole(ToServer)
		c.Link(t, other, m).Blackhole(ToServer)
	}
}

// Heal removes every fault between members.
func (c *Cluster) Heal() {
	for _, link := range c.links.Range {
		link.(*Link).Heal()
	}
}
