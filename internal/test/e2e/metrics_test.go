package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

const readToken = "only-for-reading"

func bearer(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }

// scraped has each metric's sum over its series, and the clusters that the series name. channels has the same sums for each channel.
type scraped struct {
	sums     map[string]float64
	clusters map[string]bool
	channels map[string]map[string]float64
}

func scrape(t *testing.T, baseURL string) scraped {
	t.Helper()
	status, text := request(t, "GET", baseURL+"/metrics", "", bearer(readToken))
	require.Equal(t, http.StatusOK, status, text)
	require.NotContains(t, text, testbed.Password)
	s := scraped{sums: map[string]float64{}, clusters: map[string]bool{}, channels: map[string]map[string]float64{}}
	channelLabel := regexp.MustCompile(`[{,]channel="([^"]+)"`)
	sample := regexp.MustCompile(`^(\w+)\{.*\bcluster="([^"]+)".*\bmember="n\d".*\} (\S+)\n`)
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		parts := sample.FindStringSubmatch(line)
		require.NotNil(t, parts, "no cluster and member in %s", line)
		value, err := strconv.ParseFloat(parts[3], 64)
		require.NoError(t, err)
		s.sums[parts[1]] += value
		s.clusters[parts[2]] = true
		channel := channelLabel.FindStringSubmatch(line)
		require.Equal(t, strings.HasPrefix(line, "binraft_"), channel != nil, "binraft's own series have a channel, and no other: %s", line)
		if channel != nil {
			if s.channels[channel[1]] == nil {
				s.channels[channel[1]] = map[string]float64{}
			}
			s.channels[channel[1]][parts[1]] += value
		}
	}
	return s
}

func awaitMetrics(t *testing.T, m *testbed.Member, want map[string]float64) (s scraped) {
	t.Helper()
	testbed.Eventually(t, "the metrics of "+m.Name, func() error {
		s = scrape(t, m.AdminURL())
		for name, value := range want {
			if got, exists := s.sums["binraft_"+name]; !exists || got != value {
				return fmt.Errorf("%s is %v (present: %v), not %v", name, got, exists, value)
			}
		}
		return nil
	})
	return s
}

func readProjectFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile("../../../" + path)
	require.NoError(t, err)
	return string(text)
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	metricsURLs := map[string]string{}
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{
		Token: "for-everything", Flags: []string{"--read-token", readToken, "--archive", "file://" + t.TempDir(), "--write-addr", "127.0.0.1:0"},
		Prepare: func(m *testbed.Member) {
			addr := testbed.FreeAddr(t)
			m.Flags, metricsURLs[m.Name] = append(m.Flags, "--metrics-addr", addr), "http://"+addr
		},
	})
	makeLossless(t, cluster, source)
	leader := cluster.Leader(t)
	_, err := leader.API.SetSubscription(t.Context(), "notes", types.SubscriptionRequest{Source: types.SubscriptionSource{URL: source.URL()}, Tables: []string{"app.notes"}})
	require.NoError(t, err)
	_, err = leader.API.SetInstance(t.Context(), "db1", types.InstanceRequest{MySQLAddr: source.Addr})
	require.NoError(t, err)
	source.Exec(t, "CREATE DATABASE copied")
	_, err = leader.API.SubmitJob(t.Context(), "copy", fmt.Appendf(nil,
		`{"name": "copy", "source": {"url": %q}, "tables": "app.notes", "target": {"url": %q}}`, source.URL(), source.URL()+"/copied"))
	require.NoError(t, err)
	testbed.Dump(t, leader.MySQLAddr, testbed.DumpOptions{}).ReadThrough(t, insertFew(t, source))

	t.Run("the leader's metrics follow the cluster", func(t *testing.T) {
		s := awaitMetrics(t, leader, map[string]float64{
			"channel_running": 1, "ready": 1, "scrape_complete": 1, "raft_is_leader": 1, "raft_voters": 3, "source_lossless": 1, "archive_failing": 0,
			"readers": 1, "reader_lag_bytes": 0, "job_state": 1, "subscription_failed": 0, "hold_broken": 0,
			"instance_state": 1, "instance_lag_seconds": 0, "failover_auto": 0, "failover_last_automatic_timestamp_seconds": 0, "router_open": 1,
		})
		for _, name := range []string{"fsync_seconds_sum", "ack_seconds_sum", "ingest_bytes_total", "ingest_transactions_total", "reader_sent_bytes_total", "disk_used_bytes", "retention_held_bytes"} {
			assert.Positive(t, s.sums["binraft_"+name], name)
		}
	})
	t.Run("the alerts and the dashboard name only metrics that exist, and the guide names all", func(t *testing.T) {
		s := awaitMetrics(t, leader, map[string]float64{"source_lag_seconds": 0, "job_lag_seconds": 0, "scrape_complete": 1})
		for _, file := range []string{"alerts.yml", "dashboard.json"} {
			named := regexp.MustCompile(`binraft_\w+`).FindAllString(readProjectFile(t, "scripts/monitoring/"+file), -1)
			require.NotEmpty(t, named)
			assert.Subset(t, slices.Collect(maps.Keys(s.sums)), named, file)
		}
		guide, ours := readProjectFile(t, "docs/monitoring.md"), regexp.MustCompile(`^binraft_(\w+?)(_bucket|_sum|_count)?$`)
		for name := range s.sums {
			if parts := ours.FindStringSubmatch(name); parts != nil {
				assert.True(t, strings.Contains(guide, "`"+parts[1]+"`"), "docs/monitoring.md lacks %s", name)
			}
		}
	})
	t.Run("all members name the same cluster on their metrics ports, and only the leader speaks for it", func(t *testing.T) {
		clusters := scrape(t, leader.AdminURL()).clusters
		require.Len(t, clusters, 1)
		for _, m := range cluster.Members {
			s := scrape(t, metricsURLs[m.Name])
			assert.Equal(t, clusters, s.clusters)
			assert.Contains(t, s.sums, "binraft_router_waiting_connections")
			_, speaks := s.sums["binraft_source_lossless"]
			assert.Equal(t, m == leader, speaks)
		}
	})
	t.Run("the read token reads statuses, and opens neither the binlog nor the peer port", func(t *testing.T) {
		member := cluster.Follower(t)
		require.Contains(t, testbed.MustRun(t, testbed.Command(t, "status", "--admin-url", member.AdminURL(), "--token", readToken)), source.Addr)
		files, err := member.API.BinlogFiles(t.Context())
		require.NoError(t, err)
		status, _ := request(t, "GET", member.AdminURL()+"/binlog/files/"+files[0].Name, "", bearer(readToken))
		assert.Equal(t, http.StatusForbidden, status)
		status, _ = request(t, "GET", member.PeerURL+"/member/report", "", bearer(readToken))
		assert.Equal(t, http.StatusUnauthorized, status)
	})
	t.Run("a second channel has series of its own, which raise no alert on its source", func(t *testing.T) {
		_, err := leader.API.Fleet().SetChannel(t.Context(), "unused", types.ChannelRequest{Members: &[]string{leader.Name}})
		require.NoError(t, err)
		s := awaitMetrics(t, leader, map[string]float64{"channel_running": 2, "raft_is_leader": 2, "ready": 2, "scrape_complete": 2})
		assert.Positive(t, s.channels[types.DefaultChannel]["binraft_ingest_transactions_total"])
		assert.Subset(t, s.channels["unused"], map[string]float64{
			"binraft_ingest_transactions_total": 0, "binraft_source_running": 0, "binraft_source_semi_sync": 0, "binraft_source_halted": 0, "binraft_source_paused": 0,
		})
		_, err = leader.API.Fleet().RemoveChannel(t.Context(), "unused", types.RemoveChannelRequest{Confirm: "unused"})
		require.NoError(t, err)
		awaitMetrics(t, leader, map[string]float64{"channel_running": 1})
	})
	t.Run("a member without a quorum answers, also under another cluster name", func(t *testing.T) {
		for _, m := range cluster.Others(leader) {
			m.Kill()
		}
		awaitMetrics(t, leader, map[string]float64{"raft_has_leader": 0, "ready": 0})
		leader.Flags = append(leader.Flags, "--cluster-name", "shop")
		leader.Kill()
		leader.Start(t)
		assert.Equal(t, map[string]bool{"shop": true}, scrape(t, leader.AdminURL()).clusters)
	})
}
