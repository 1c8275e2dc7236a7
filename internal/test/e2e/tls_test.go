package e2e

import (
	"crypto/tls"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
	"binraft/internal/trust"
)

func TestTLSOnEveryLink(t *testing.T) {
	t.Parallel()
	ours, foreign := testbed.NewAuthority(t), testbed.NewAuthority(t)
	source := testbed.StartMySQL(t, testbed.MySQLOptions{Flags: []string{
		"--ssl-ca=" + ours.CA, "--ssl-cert=" + ours.Cert, "--ssl-key=" + ours.Key,
	}})
	source.Exec(t, "CREATE DATABASE app", createNotes, "ALTER USER repl@'127.0.0.1' REQUIRE X509")
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Prepare: func(m *testbed.Member) {
		m.PeerURL = "https://" + m.PeerAddr
		m.Flags = append(m.Flags, "--admin-url", "https://"+m.AdminAddr, "--tls-cert", ours.Cert, "--tls-key", ours.Key, "--tls-ca", ours.CA)
		m.API = apiclient.New("https://"+m.AdminAddr, "", &trust.Dialer{TLS: ours.Trust(t)})
	}})
	// A follower has to forward, over TLS too.
	m := cluster.Follower(t)
	cli := func(t *testing.T, trusted testbed.Authority, args ...string) testbed.Result {
		return testbed.Run(t, testbed.Command(t, append(args, "--admin-url", m.API.URL(), "--tls-ca", trusted.CA)...))
	}

	t.Run("REST", func(t *testing.T) {
		require.Contains(t, cli(t, ours, "status").Stdout, "leader")
		require.Contains(t, cli(t, foreign, "status").Stderr, "certificate")
		require.Error(t, apiclient.New(m.AdminURL(), "", nil).Healthy(t.Context()), "plain HTTP is served")
	})

	t.Run("a peer needs a certificate of the authority", func(t *testing.T) {
		get := func(shown ...tls.Certificate) error {
			config := ours.Trust(t)
			config.Certificates = shown
			client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
			reply, err := client.Get(m.PeerURL + "/raft/membership")
			if err != nil {
				return err
			}
			require.Equal(t, http.StatusOK, reply.StatusCode)
			return reply.Body.Close()
		}
		require.NoError(t, get(ours.KeyPair(t)))
		require.Error(t, get())
		require.Error(t, get(foreign.KeyPair(t)))
	})

	t.Run("the source is verified", func(t *testing.T) {
		start := func(flags ...string) testbed.Result {
			return cli(t, ours, append([]string{
				"source", "start", "--mysql-addr", source.Addr, "--mysql-user", testbed.User, "--mysql-password", testbed.Password,
				"--mysql-tls-cert", ours.Cert, "--mysql-tls-key", ours.Key, "--json",
			}, flags...)...)
		}
		require.Contains(t, start("--tls", "verify_ca", "--mysql-tls-ca", foreign.CA).Stderr, "unknown authority")
		require.Contains(t, start("--tls", "verify_identity", "--mysql-tls-ca", foreign.CA).Stderr, "unknown authority")
		require.Contains(t, start("--tls", "verify_identity", "--mysql-tls-ca", ours.CA, "--mysql-tls-server-name", "other.invalid").Stderr,
			"other.invalid; give the certificate's name")
		require.Equal(t, types.StatusStopped, cluster.SyncerStatus(t).Status)

		result := start("--tls", "verify_identity", "--mysql-tls-ca", ours.CA)
		require.Zero(t, result.ExitCode, result.Stderr)
		require.NotContains(t, result.Stdout, "PRIVATE KEY")
		requireFlowing(t, source, cluster)
		cluster.Leader(t).Kill()
		requireFlowing(t, source, cluster)
	})
}
