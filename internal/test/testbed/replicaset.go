package testbed

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

// The accounts of a replica set, besides the syncer's and the test's own.
const (
	// OperatorUser is the policy's admin, with the manual's grants.
	OperatorUser     = "operator"
	OperatorPassword = "operator-Secret-1"
	// AppUser may use the schemas writers and app, and has no privilege that overrides read_only.
	AppUser     = "app"
	AppPassword = "app-Secret-1"
)

// AppLogin returns the application's login.
func AppLogin() Login { return Login{User: AppUser, Password: AppPassword} }

// ReplicaSetOptions describe a replica set. The zero value has three members,
// three instances of MySQL 8.4, and automatic failover with the default policy.
type ReplicaSetOptions struct {
	Size int // how many instances
	// MySQL describes every instance. Without SemiSync, each gets the plugins of its version.
	MySQL MySQLOptions
	// Versions gives each instance its own version, in place of Size and MySQL.Version.
	Versions []string
	Cluster  ClusterOptions
	// In, if set, is the channel to use in place of a new cluster.
	In *Cluster
	// Policy is automatic, and has the operator's login, unless it says otherwise.
	Policy types.PolicyRequest
	// Linked has the cluster reach each instance through its Link.
	Linked bool
	// LinkPerMember is Linked, with a further link from each member: see Instance.LinkFrom. It needs Linux.
	LinkPerMember bool
}

// ReplicaSet is a cluster with write and read ports, and the MySQL servers that it looks after, named db1, db2 and so on.
type ReplicaSet struct {
	*Cluster
	Instances []*Instance

	options ReplicaSetOptions
}

// StartReplicaSet starts a replica set whose source is db1. It waits until every
// instance is ok and, if failover is automatic, until the cluster is ready for one.
func StartReplicaSet(t testing.TB, options ReplicaSetOptions) *ReplicaSet {
	t.Helper()
	s := NewReplicaSet(t, options)
	policy := options.Policy
	policy.Auto = cmp.Or(policy.Auto, new(true))
	policy.AdminUser, policy.AdminPassword = cmp.Or(policy.AdminUser, new(OperatorUser)), cmp.Or(policy.AdminPassword, new(OperatorPassword))
	s.SetPolicy(t, types.PolicyRequest{AdminUser: policy.AdminUser, AdminPassword: policy.AdminPassword})
	for _, instance := range s.Instances {
		s.Add(t, instance)
	}
	s.SetPolicy(t, policy)
	s.WaitForState(t, types.InstanceOK, s.Instances...)
	if *policy.Auto {
		s.WaitUntilReady(t)
	}
	return s
}

// NewReplicaSet starts the servers, with db1 as the lossless source. It sets no policy and adds no instance.
func NewReplicaSet(t testing.TB, options ReplicaSetOptions) *ReplicaSet {
	t.Helper()
	options.Cluster.Ports = true
	s := &ReplicaSet{options: options}
	versions := options.Versions
	if len(versions) == 0 {
		versions = slices.Repeat([]string{options.MySQL.Version}, cmp.Or(options.Size, 3))
	}
	var servers []*MySQL
	for _, version := range versions {
		servers = append(servers, launchMySQL(t, s.serverOptions(version)))
	}
	if s.Cluster = options.In; s.Cluster == nil {
		s.Cluster = StartCluster(t, options.Cluster)
	}
	for _, server := range servers {
		s.adopt(t, server)
	}
	t.Cleanup(func() { s.logOnFailure(t) })

	source, app := s.Instances[0], Account{User: AppUser}.Name()
	source.Exec(t, "CREATE USER "+app+" IDENTIFIED BY "+quote(AppPassword), "CREATE DATABASE app",
		"GRANT ALL ON app.* TO "+app, "GRANT ALL ON writers.* TO "+app)
	source.RequireSemiSyncAcks(t)
	s.FollowSemiSync(t, source.ClusterAddr)
	s.WaitUntilLossless(t)
	return s
}

// NewInstance starts one more empty server and puts it in Instances. It does not Add it.
func (s *ReplicaSet) NewInstance(t testing.TB) *Instance {
	t.Helper()
	return s.adopt(t, launchMySQL(t, s.serverOptions(s.Instances[0].Options.Version)))
}

func (s *ReplicaSet) serverOptions(version string) MySQLOptions {
	options, plugins := s.options.MySQL, SourcePlugins()
	if version == MySQL57 {
		plugins = MasterPlugins()
	}
	options.Version, options.SemiSync = version, cmp.Or(options.SemiSync, plugins)
	return options
}

// adopt gives a server its name, the operator's account and its links.
func (s *ReplicaSet) adopt(t testing.TB, server *MySQL) *Instance {
	t.Helper()
	server.waitUntilUp(t)
	server.CreateAccount(t, Account{User: OperatorUser, Password: OperatorPassword, Grants: []string{"instances", "clone"}})
	instance := &Instance{MySQL: server, Name: fmt.Sprint("db", len(s.Instances)+1), ClusterAddr: server.Addr}
	if s.options.Linked || s.options.LinkPerMember {
		proxy := StartProxy(t, server.Addr)
		instance.Link, instance.ClusterAddr = &proxy.Link, proxy.Addr
	}
	if s.options.LinkPerMember {
		instance.linkMembers(t, s.Members)
	}
	s.Instances = append(s.Instances, instance)
	return instance
}

// Add makes a server an instance of the cluster.
func (s *ReplicaSet) Add(t testing.TB, instance *Instance) {
	t.Helper()
	s.SetInstance(t, instance.Name, types.InstanceRequest{MySQLAddr: instance.ClusterAddr})
}

// Source waits until no failover is under way, and returns the instance that the syncer is pointed at.
func (s *ReplicaSet) Source(t testing.TB) *Instance {
	t.Helper()
	Eventually(t, "the failover to end", func() error {
		if status := MustCall(t, s.Cluster, (*apiclient.Client).FailoverStatus); status.State == types.FailoverRunning || status.State == types.FailoverAborting {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	addr := s.SyncerStatus(t).MySQLAddr
	at := slices.IndexFunc(s.Instances, func(i *Instance) bool { return i.ClusterAddr == addr })
	require.GreaterOrEqual(t, at, 0, "the source %s is none of the test's servers", addr)
	return s.Instances[at]
}

// WaitForNewSource waits until a failover has replaced old, and returns the new source.
func (s *ReplicaSet) WaitForNewSource(t testing.TB, old *Instance) *Instance {
	t.Helper()
	s.WaitForSyncer(t, "to leave "+old.Name, func(status types.SyncerStatus) bool { return status.MySQLAddr != old.ClusterAddr })
	return s.Source(t)
}

// Except returns the instances but those given.
func (s *ReplicaSet) Except(but ...*Instance) []*Instance {
	return slices.DeleteFunc(slices.Clone(s.Instances), func(i *Instance) bool { return slices.Contains(but, i) })
}

// WaitForState waits until the cluster reports that state for each of the instances.
func (s *ReplicaSet) WaitForState(t testing.TB, state string, instances ...*Instance) {
	t.Helper()
	for _, instance := range instances {
		s.WaitForInstance(t, instance.Name, "to be "+state, func(i types.Instance) bool { return i.State == state })
	}
}

// RequireEqual waits until every instance is ok, and requires the source's GTIDs and rows on all. Writers must have stopped.
func (s *ReplicaSet) RequireEqual(t testing.TB) {
	t.Helper()
	s.WaitForState(t, types.InstanceOK, s.Instances...)
	source := s.Source(t)
	for _, replica := range s.Except(source) {
		RequireEqual(t, source.MySQL, replica.MySQL)
	}
}

// logOnFailure adds what a live member knows of the instances to a failure's message.
func (s *ReplicaSet) logOnFailure(t testing.TB) {
	t.Helper()
	live := s.Live()
	if !t.Failed() || len(live) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	instances, err := live[0].API.Instances(ctx)
	report := fmt.Sprintf("the instances (%v):\n", err)
	for _, i := range instances {
		report += fmt.Sprintln(i.Name, i.MySQLAddr, i.Role, i.State, i.LastError)
	}
	events, err := live[0].API.Events(ctx, 0, 0)
	report += fmt.Sprintf("the events (%v):\n", err)
	for _, event := range slices.Backward(events) {
		report += fmt.Sprintln(event.Time.Format("15:04:05.000"), event.Member, event.Kind, event.Message, event.Evidence)
	}
	t.Log(report)
}
