//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

// trio is three instances, which serve one run after another.
type trio []*testbed.MySQL

// startTrios returns a pool of n trios.
func startTrios(t *testing.T, n int) chan trio {
	servers := testbed.StartMySQLs(t, 3*n, testbed.MySQLOptions{SemiSync: testbed.SourcePlugins(), Supervised: true, Flags: []string{
		// With the plugin loaded, a seed finds the same servers whether or not another has run on them.
		"--sync-binlog=0", "--innodb-redo-log-capacity=8M", "--plugin-load-add=mysql_clone.so", "--clone-max-concurrency=1",
	}})
	app := testbed.Account{User: testbed.AppUser, Password: testbed.AppPassword}
	for _, server := range servers {
		server.CreateAccount(t, testbed.Account{User: testbed.OperatorUser, Password: testbed.OperatorPassword, Grants: []string{"instances", "clone"}})
		server.CreateAccount(t, app)
		server.Exec(t, "SET sql_log_bin = 0", "GRANT ALL ON chaos.* TO "+app.Name(), "GRANT RELOAD ON *.* TO "+app.Name())
	}
	return poolOf[trio](3, servers)
}

// failoverRun is a cluster with automatic failover under one schedule. Nothing tells it how to recover.
type failoverRun struct {
	*faultyCluster
	load      *load
	instances []*testbed.Instance

	// source is the one at the last heal, and healedAt the ID of the last event then.
	source   *testbed.Instance
	healedAt uint64
	// lost are the instances that have a fault.
	lost []*testbed.Instance
	// locks are the sessions that block the replicas' appliers.
	locks []*client.Conn
	// events are the cluster's, as of the last heal.
	events []types.Event
}

// startFailoverRun returns a cluster that is ready for a failover, with a writer on each member's write port.
func startFailoverRun(t *testing.T, program string, seed uint64, servers trio) *failoverRun {
	// Fewer heartbeats and commits leave the processors to the servers that restart and clone.
	options := testbed.ClusterOptions{Ports: true, Flags: []string{"--heartbeat-interval", "60ms"}}
	r := &failoverRun{faultyCluster: startFaultyCluster(t, program, seed, options)}
	for i, server := range servers {
		proxy := testbed.StartProxy(t, server.Addr)
		r.instances = append(r.instances, &testbed.Instance{MySQL: server, Name: fmt.Sprint("db", i+1), ClusterAddr: proxy.Addr, Link: &proxy.Link})
	}
	t.Cleanup(r.logOnFailure)
	r.instances[0].RequireSemiSyncAcks(t)
	r.cluster.FollowSemiSync(t, r.instances[0].ClusterAddr)
	r.cluster.WaitUntilLossless(t)
	r.cluster.SetPolicy(t, types.PolicyRequest{AdminUser: new(testbed.OperatorUser), AdminPassword: new(testbed.OperatorPassword)})
	for _, instance := range r.instances {
		r.cluster.SetInstance(t, instance.Name, types.InstanceRequest{MySQLAddr: instance.ClusterAddr})
	}
	r.cluster.SetPolicy(t, types.PolicyRequest{
		Auto: new(true), DetectAfter: new(units.Duration(detectAfter)), Cooldown: new(units.Duration(0)), Rebuild: new(types.RebuildClone),
	})
	var ports [][]string
	for _, m := range r.members {
		ports = append(ports, []string{m.WriteAddr})
	}
	r.load = startLoad(t, seed, testbed.AppLogin(), 4*writerRest, ports)
	r.heal()
	return r
}

// play carries out a schedule that ends with a heal, and returns the record.
func (r *failoverRun) play(steps schedule) promise.History {
	r.follow(steps, r.do)
	r.load.stop(r.t)
	r.settle()
	h := promise.History{
		Executed: r.awaitExecuted(r.source.Executed(r.t)), Rows: rowsOn(r.t, r.source.MySQL), Succession: []string{r.instances[0].UUID},
	}
	h.Acknowledged, h.Logins = r.load.record(r.readWriters())
	for _, event := range r.events {
		if event.Kind == types.EventFailoverDone {
			h.Succession = append(h.Succession, r.instanceAt(event.NewSource).UUID)
		}
	}
	return h
}

// readWriters returns the transaction that wrote each row, from a member: a clone takes an old source's binlog with it.
func (r *failoverRun) readWriters() map[string]gtid.GTID {
	stream := testbed.Dump(r.t, r.members[0].MySQLAddr, testbed.DumpOptions{NonBlocking: true})
	file := []byte("\xfebin")
	for {
		event, err := stream.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(r.t, err)
		file = append(file, event.Raw...)
	}
	writerOf := map[string]gtid.GTID{}
	_, err := promise.ParseFile(file, noteWriters(writerOf))
	require.NoError(r.t, err)
	return writerOf
}

// heal ends every fault, finishes the operations under way, and waits until the cluster has mended all.
func (r *failoverRun) heal() {
	r.endFaults()
	r.returnInstances()
	r.finishOperations()
	r.load.awaitCommits(r.t, writers+1) // more than were on their way already
	r.settle()
	r.load.awaitCommits(r.t, writers+1)
}

// settle waits until every instance is ok, and the cluster is ready for the next failover.
func (r *failoverRun) settle() {
	testbed.Eventually(r.t, "the cluster to recover", func() error {
		for _, m := range r.members {
			r.requireNoCrash(m)
			if err := m.API.Ready(r.t.Context()); err != nil {
				return fmt.Errorf("%s is not ready: %w", m, err)
			}
		}
		if policy := testbed.MustCall(r.t, r.cluster, (*apiclient.Client).Policy); !policy.Ready {
			return errors.New(policy.ReadyReason)
		}
		for _, instance := range testbed.MustCall(r.t, r.cluster, (*apiclient.Client).Instances) {
			if instance.State != types.InstanceOK {
				return fmt.Errorf("%s is %s: %s", instance.Name, instance.State, instance.LastError)
			} else if instance.Role == types.RoleSource {
				r.source = r.instanceAt(instance.MySQLAddr)
			}
		}
		return nil
	})
	r.events = append(r.events, r.cluster.Events(r.t, r.healedAt)...)
	r.healedAt = r.events[len(r.events)-1].ID
	r.findLeader()
}

func (r *failoverRun) instanceAt(addr string) *testbed.Instance {
	at := slices.IndexFunc(r.instances, func(i *testbed.Instance) bool { return i.ClusterAddr == addr })
	require.GreaterOrEqual(r.t, at, 0, "%q is no instance", addr)
	return r.instances[at]
}

func (r *failoverRun) replicas() []*testbed.Instance {
	return slices.DeleteFunc(slices.Clone(r.instances), func(i *testbed.Instance) bool { return i == r.source })
}

// verify requires one writable source and equal instances, and checks the members' directories.
func (r *failoverRun) verify() {
	require.Equal(r.t, "0", r.source.Value(r.t, "SELECT @@read_only OR @@offline_mode"), "the source %s is closed", r.source.Name)
	for _, replica := range r.replicas() {
		require.Equal(r.t, "1", replica.Value(r.t, "SELECT @@super_read_only"), "the replica %s takes writes", replica.Name)
		testbed.RequireEqual(r.t, r.source.MySQL, replica.MySQL)
	}
	r.verifyMembers(types.DefaultChannel, r.source.Executed(r.t))
}

// logOnFailure adds the cluster's events to a failure's message.
func (r *failoverRun) logOnFailure() {
	if !r.t.Failed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for _, m := range r.cluster.Live() {
		if newer, err := m.API.Events(ctx, r.healedAt, 0); err == nil {
			slices.Reverse(newer)
			r.events = append(r.events, newer...)
			break
		}
	}
	var text strings.Builder
	for _, i := range r.instances {
		fmt.Fprintf(&text, "%s is %s, with the UUID %s, behind %s\n", i.Name, i.MySQL, i.UUID, i.ClusterAddr)
	}
	for _, event := range r.events {
		fmt.Fprintln(&text, event.Time.Local().Format("15:04:05.000"), event.Member, event.Kind, event.Message, event.Evidence)
	}
	r.t.Logf("the instances and the events:\n%s", &text)
}
