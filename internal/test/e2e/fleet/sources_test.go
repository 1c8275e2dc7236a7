package fleet

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

// TestThreeSources has sources of three versions in one cluster. One fails over and one floods while a member dies.
func TestThreeSources(t *testing.T) {
	testbed.Long(t)
	t.Parallel()
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Token: rootToken, Flags: []string{"--archive", "file://" + t.TempDir(), "--binlog-file-size", "1MiB"}})
	set := testbed.StartReplicaSet(t, testbed.ReplicaSetOptions{In: cluster.AddChannel(t, "healing"), MySQL: testbed.MySQLOptions{Supervised: true}})
	var ports []string
	for _, m := range cluster.Members {
		ports = append(ports, testbed.FreeAddr(t))
		_, err := m.API.In("healing").SetRouter(t.Context(), types.RouterRequest{WriteAddr: &ports[len(ports)-1]})
		require.NoError(t, err)
	}
	first := set.Source(t)
	healing := testbed.StartWritersAt(t, first.MySQL, ports, 2, 10*time.Millisecond)

	type plain struct {
		channel         *testbed.Cluster
		source, replica *testbed.MySQL
		writers         *testbed.Writers
	}
	var others []plain
	target := testbed.StartMySQL(t, testbed.MySQLOptions{})
	for name, options := range map[string]testbed.MySQLOptions{
		"old": {Version: testbed.MySQL57, SemiSync: testbed.MasterPlugins()}, "new": {Version: testbed.MySQL96, SemiSync: testbed.SourcePlugins()},
	} {
		servers := testbed.StartMySQLs(t, 2, options)
		p := plain{channel: cluster.AddChannel(t, name), source: servers[0], replica: servers[1]}
		startLossless(t, p.channel, p.source)
		p.channel.Attach(t, p.replica, cluster.Members[len(others)])
		p.writers = testbed.StartWriters(t, p.source, 2, 10*time.Millisecond)
		p.source.Exec(t, "CREATE DATABASE bulk", "CREATE TABLE bulk.t (id INT AUTO_INCREMENT PRIMARY KEY, body LONGBLOB)")
		testbed.MustCall(t, p.channel, func(api *apiclient.Client, ctx context.Context) (types.Job, error) {
			return api.SubmitJob(ctx, "copy-"+name, fmt.Appendf(nil, `{"source": {"url": %q}, "tables": ["writers.written"], "target": {"url": "%s/from_%s"}}`, p.source.URL(), target.URL(), name))
		})
		others = append(others, p)
	}
	// This job copies from a replica, which outlives the source.
	testbed.MustCall(t, set.Cluster, func(api *apiclient.Client, ctx context.Context) (types.Job, error) {
		return api.SubmitJob(ctx, "copy", fmt.Appendf(nil, `{"source": {"url": %q}, "tables": ["writers.written"], "target": {"url": "%s/from_healing"}}`, set.Instances[2].URL(), target.URL()))
	})
	set.WaitUntilReady(t)

	flood := testbed.StartLoad(t, others[0].source, testbed.LoadOptions{Pause: 50 * time.Millisecond, Database: "bulk"}, func(*rand.Rand) []string {
		return []string{"INSERT INTO t (body) VALUES (REPEAT('x', 1000000))"}
	})
	flood.WaitForMore(t, 3)
	victim := cluster.Members[0]
	victim.Kill()
	first.Kill()
	second := set.WaitForNewSource(t, first)
	healing.WaitForCommitOn(t, second.MySQL)
	flood.WaitForMore(t, 3)
	others[1].writers.WaitForMore(t, 20)
	victim.Start(t)
	first.Start(t)
	flood.Stop()
	healing.Abort()

	requireCopied := func(name string, source *testbed.MySQL) {
		want := source.Checksums(t, "writers")["`writers`.`written`"]
		require.NotEmpty(t, want)
		testbed.Eventually(t, "the job of "+name, func() error {
			if got := target.Checksums(t, "from_"+name)["`from_"+name+"`.`written`"]; got != want {
				return fmt.Errorf("it has %s, not %s: %+v", got, want, testbed.MustCall(t, cluster.In(name), (*apiclient.Client).Jobs))
			}
			return nil
		})
	}
	healing.RequireOn(t, second.MySQL)
	testbed.RequireEqual(t, second.MySQL, set.Except(first, second)[0].MySQL)
	requireCopied("healing", second.MySQL)
	for _, p := range others {
		p.writers.Stop(t)
		testbed.RequireEqual(t, p.source, p.replica)
		require.Equal(t, "0", p.source.SemiSyncStatus(t, "no_tx"))
		name := p.channel.WaitUntilOn(t, cluster.Members...).Name
		requireCopied(name, p.source)

		secret := testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) (types.Token, error) {
			return api.Fleet().CreateToken(ctx, types.TokenRequest{Name: name, Role: types.RoleAdmin, Channel: name})
		}).Secret
		own := apiclient.New(cluster.Leader(t).AdminURL(), secret, nil)
		_, err := own.In(name).Jobs(t.Context())
		require.NoError(t, err)
		_, err = own.In("healing").Jobs(t.Context())
		require.Equal(t, http.StatusForbidden, types.StatusOf(err))
	}
	testbed.Eventually(t, "the flood's files to be archived", func() error {
		if files := testbed.MustCall(t, others[0].channel, (*apiclient.Client).BinlogFiles); !files[0].Archived {
			return fmt.Errorf("the first is %+v", files[0])
		}
		return nil
	})
}
