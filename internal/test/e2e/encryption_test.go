package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func TestWithOnlyATokenNothingCrossesTheNetworkInClear(t *testing.T) {
	t.Parallel()
	const token, readToken, password, row = "token-Secret-for-all", "token-Secret-for-reads", "password-Secret-2", "a-confidential-row"
	source := startSource(t)
	// Every address that a member announces is a relay's.
	type relays struct{ peer, rest, mysql *testbed.Recorder }
	before := map[*testbed.Member]relays{}
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 2, Token: token, Prepare: func(m *testbed.Member) {
		r := relays{testbed.StartRecorder(t, m.PeerAddr), testbed.StartRecorder(t, m.AdminAddr), testbed.StartRecorder(t, m.MySQLAddr)}
		before[m], m.PeerURL = r, "http://"+r.peer.Addr
		m.Flags = append(m.Flags, "--read-token", readToken, "--admin-url", "http://"+r.rest.Addr, "--listen-admin", m.AdminAddr,
			"--mysql-addr", r.mysql.Addr, "--listen-mysql", m.MySQLAddr)
	}})
	leader, follower := cluster.Leader(t), cluster.Follower(t)
	url := "http://" + before[follower].rest.Addr
	cli := func(t *testing.T, token string, args ...string) string {
		return testbed.MustRun(t, testbed.Command(t, append(args, "--admin-url", url, "--token", token)...))
	}
	authority := func(t *testing.T, token string) string {
		path := filepath.Join(t.TempDir(), "authority.pem")
		require.NoError(t, os.WriteFile(path, []byte(cli(t, token, "authority")), 0o600))
		return path
	}

	t.Run("relays see no token, password or row", func(t *testing.T) {
		cli(t, token, "source", "start", "--mysql-addr", source.Addr, "--mysql-user", testbed.User, "--mysql-password", testbed.Password)
		cli(t, token, "user", "set", "reader", "--password", password)
		require.Contains(t, cli(t, readToken, "status"), source.Addr)
		rows := strings.Repeat(row, 2000)
		written := source.Commit(t, "INSERT INTO app.notes (body) VALUES ('"+rows+"')")
		cluster.WaitFor(t, written)

		out := t.TempDir()
		cli(t, token, "binlog", "export", "--out", out)
		files, err := filepath.Glob(filepath.Join(out, "*"))
		require.NoError(t, err)
		exported, err := os.ReadFile(files[len(files)-1])
		require.NoError(t, err)
		require.True(t, bytes.Contains(exported, []byte(rows)), "the export lacks the row")
		require.Contains(t, cli(t, token, "tail", "--binlog", "mysql://reader:"+password+"@"+before[follower].mysql.Addr,
			"--start-from", "earliest", "--until", written.String()), "notes")

		joiner := cluster.NewMember(t)
		joiner.Flags = append(joiner.Flags, "--join", url, "--learner")
		joiner.Start(t)
		joiner.WaitFor(t, written)

		for _, carriesRows := range []*testbed.Recorder{before[follower].peer, before[follower].rest, before[follower].mysql} {
			require.Greater(t, len(carriesRows.Passed()), len(rows))
		}
		require.NotEmpty(t, before[leader].rest.Passed(), "nothing was forwarded")
		for m, r := range before {
			for port, relay := range map[string]*testbed.Recorder{"peer": r.peer, "REST": r.rest, "MySQL": r.mysql} {
				for _, secret := range []string{token, readToken, password, testbed.Password, row} {
					assert.False(t, bytes.Contains(relay.Passed(), []byte(secret)), "%q passed in clear at the %s port of %s", secret, port, m)
				}
			}
		}
	})

	t.Run("the printed authority verifies a member by its host", func(t *testing.T) {
		for _, token := range []string{token, readToken} {
			roots := x509.NewCertPool()
			require.True(t, roots.AppendCertsFromPEM([]byte(cli(t, token, "authority"))))
			for _, m := range []*testbed.Member{leader, follower} {
				conn, err := tls.Dial("tcp", m.AdminAddr, &tls.Config{RootCAs: roots})
				require.NoError(t, err)
				require.NoError(t, conn.Close())
			}
		}
		verified := fmt.Sprintf("mysql://reader:%s@%s?ssl-mode=verify_identity&ssl-ca=%s", password, follower.MySQLAddr, authority(t, token))
		cli(t, token, "tail", "--binlog", verified, "--start-from", "earliest", "--until", source.Commit(t, insertNote).String())
	})

	t.Run("a server without TLS gets no token unless the user allows it", func(t *testing.T) {
		old := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"message":"success","data":[]}`)
		}))
		defer old.Close()
		relay := testbed.StartRecorder(t, old.Listener.Addr().String())
		list := []string{"user", "list", "--admin-url", "http://" + relay.Addr, "--token", token}
		require.Contains(t, testbed.Run(t, testbed.Command(t, list...)).Stderr, "--plain-http-fallback")
		for _, flags := range []func(*testbed.Member) []string{
			func(*testbed.Member) []string { return []string{"--join", "http://" + relay.Addr} },
			func(m *testbed.Member) []string {
				return []string{"--initial-cluster", m.Name + "=" + m.PeerURL + ",old=http://" + relay.Addr}
			},
		} {
			m := testbed.NewCluster(testbed.ClusterOptions{Token: token}).NewMember(t)
			m.Flags = append(m.Flags, flags(m)...)
			requireFailsToStart(t, m, "--plain-http-fallback")
		}
		require.NotContains(t, string(relay.Passed()), token)

		testbed.MustRun(t, testbed.Command(t, append(list, "--plain-http-fallback")...))
		require.Contains(t, string(relay.Passed()), token)
	})

	t.Run("the peer port takes no plain text, and loopback REST does", func(t *testing.T) {
		status, body := request(t, "GET", "http://"+follower.PeerAddr+"/raft/membership", "", bearer(token))
		require.Equal(t, http.StatusUpgradeRequired, status, body)
		status, body = request(t, "GET", follower.AdminURL()+"/members", "", bearer(token))
		require.Equal(t, http.StatusOK, status, body)
	})

	t.Run("members give no token to what takes a member's place", func(t *testing.T) {
		follower.Kill()
		impostor := httptest.NewUnstartedServer(http.NotFoundHandler())
		require.NoError(t, impostor.Listener.Close())
		testbed.Eventually(t, "the peer port to be free", func() (err error) {
			impostor.Listener, err = net.Listen("tcp", follower.PeerAddr)
			return err
		})
		impostor.Start()
		defer impostor.Close()
		testbed.Eventually(t, "several attempts", func() error {
			passed := before[follower].peer.Passed()
			require.False(t, bytes.Contains(passed, []byte(token)))
			if attempts := bytes.Count(passed, []byte("HTTP/1.1 400")); attempts < 4 {
				return fmt.Errorf("%d so far", attempts)
			}
			return nil
		})
	})
}

func TestHTTPSURLsNeedOnlyAToken(t *testing.T) {
	t.Parallel()
	const token = "token-Secret-for-all"
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 2, Token: token, Prepare: func(m *testbed.Member) {
		m.PeerURL = "https://" + m.PeerAddr
		m.Flags = append(m.Flags, "--admin-url", "https://"+m.AdminAddr)
	}})
	m := cluster.Follower(t)
	testbed.MustRun(t, testbed.Command(t, "user", "set", "second", "--password", testbed.Password, "--admin-url", "https://"+m.AdminAddr, "--token", token))
	status, body := request(t, "GET", m.AdminURL()+"/members", "", bearer(token))
	require.Equal(t, http.StatusBadRequest, status, body)
}
