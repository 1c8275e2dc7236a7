package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestBadInputLosesNothing(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Partitionable: true})
	cluster.Follow(t, source.Addr)
	member := cluster.Leader(t)

	t.Run("REST", func(t *testing.T) {
		const start = "/binlog/syncer/start"
		for name, c := range map[string]struct {
			method, path, body string
			status             int
			says               string
		}{
			"malformed JSON":  {"PUT", start, `{"mysql_addr": `, 400, "JSON"},
			"not an object":   {"PUT", start, `[1]`, 400, "object"},
			"a misspelt key":  {"PUT", start, `{"mysql_adr": "x"}`, 400, "mysql_adr"},
			"a wrong type":    {"PUT", start, `{"syncer_id": "seven"}`, 400, "syncer_id"},
			"a bad GTID set":  {"PUT", start, `{"accept_missing": "3-1"}`, 400, "accept_missing"},
			"a huge body":     {"PUT", start, `{"mysql_user": "` + strings.Repeat("x", 1<<20) + `"}`, 413, "limit"},
			"a wrong method":  {"DELETE", start, "", 405, "PUT"},
			"an unknown path": {"GET", "/binlog/nothing", "", 404, ""},
		} {
			t.Run(name, func(t *testing.T) {
				status, body := request(t, c.method, member.AdminURL()+c.path, c.body, nil)
				require.Equal(t, c.status, status, body)
				var reply struct{ Message string }
				require.NoError(t, json.Unmarshal([]byte(body), &reply))
				require.NotEmpty(t, reply.Message)
				require.Contains(t, reply.Message, c.says)
			})
		}
	})

	noise := make([]byte, 64<<10)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(noise) // never fails
	for port, addr := range map[string]string{"admin": member.AdminAddr, "peer": member.PeerAddr, "MySQL": member.MySQLAddr} {
		for name, data := range map[string][]byte{
			"nothing":                nil,
			"noise":                  noise,
			"half an HTTP header":    []byte("PUT /binlog/syncer/start HTTP/1.1\r\nHost: 127."),
			"half an HTTP body":      []byte("PUT /binlog/syncer/start HTTP/1.1\r\nHost: " + addr + "\r\nContent-Length: 90\r\n\r\n{"),
			"a huge HTTP header":     []byte("GET / HTTP/1.1\r\nX-Long: " + strings.Repeat("x", 2<<20)),
			"an empty MySQL packet":  {0, 0, 0, 1},
			"half a MySQL packet":    {90, 0, 0, 1, 0, 2},
			"a tiny MySQL login":     {2, 0, 0, 1, 0, 2},
			"a huge MySQL packet":    append([]byte{0xff, 0xff, 0xff, 1}, bytes.Repeat(noise, 32)...),
			"a MySQL login of noise": append([]byte{200, 0, 0, 1}, noise[:200]...),
		} {
			t.Run(name+" to the "+port+" port", func(t *testing.T) { requireHangsUp(t, addr, data) })
		}
	}

	t.Run("a stranger on the peer port", func(t *testing.T) {
		status, body := request(t, "POST", "http://"+member.PeerAddr+"/raft/stream", "", http.Header{"X-Binraft-From": {"n2"}})
		require.GreaterOrEqual(t, status, 400, body)
	})
	t.Run("a peer's stream breaks inside a message", func(t *testing.T) {
		leader := cluster.Leader(t)
		cut := cluster.Link(t, leader, cluster.Others(leader)[0]).CutAfter(testbed.ToServer, 100_000)
		before := source.Executed(t)
		// Random bytes, which compression between peers cannot shrink.
		source.Exec(t, "INSERT INTO app.notes (body) WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < 400) "+
			"SELECT RANDOM_BYTES(1000) FROM counted")
		testbed.Receive(t, "the cut", cut)
		testbed.RequireSameHistory(t, source, before, cluster.Members...)
	})

	t.Run("a bad query keeps the connection", func(t *testing.T) {
		conn := testbed.Connect(t, member.MySQLAddr, testbed.Login{})
		for _, query := range []string{"DROP TABLE app.notes", "SELECT FROM", "SELECT 'open", "SELECT @@no_such_variable", "\x00\xff", ""} {
			_, err := conn.Execute(query)
			require.NotZero(t, testbed.ErrorCode(err), "%q: %v", query, err)
			require.Equal(t, "ON", testbed.Value(t, conn, "SELECT @@GLOBAL.GTID_MODE"))
		}
	})
	for name, command := range map[string][]byte{
		"an empty command":       {},
		"an unknown command":     {0xEE},
		"half a dump request":    {mysql.COM_BINLOG_DUMP, 4},
		"half a GTID request":    {mysql.COM_BINLOG_DUMP_GTID, 0, 0, 1, 0},
		"half a registration":    {mysql.COM_REGISTER_SLAVE, 1},
		"a name past its packet": {mysql.COM_BINLOG_DUMP_GTID, 0, 0, 1, 0, 0, 0, 0xff, 0xff, 0xff, 0x7f},
		"a set of 2^40 servers":  {mysql.COM_BINLOG_DUMP_GTID, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 4, 0, 0, 0, 0, 0, 0, 0, 8, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0},
	} {
		t.Run(name+" gets an error", func(t *testing.T) {
			conn := testbed.Connect(t, member.MySQLAddr, testbed.Login{})
			conn.ResetSequence()
			require.NoError(t, conn.WritePacket(append(make([]byte, 4), command...)))
			reply, err := conn.ReadPacket()
			require.NoError(t, err)
			require.Equal(t, mysql.ERR_HEADER, reply[0], "%q", reply)
		})
	}
	t.Run("a huge query is refused", func(t *testing.T) {
		_, err := testbed.Connect(t, member.MySQLAddr, testbed.Login{}).Execute("SELECT 1 /*" + strings.Repeat("x", 20<<20) + "*/")
		require.Error(t, err)
	})

	requireFlowing(t, source, cluster)
	testbed.RequireSameHistory(t, source, gtid.Set{}, cluster.Members...)
}

// requireHangsUp sends data and then no more, and requires the other end to close.
func requireHangsUp(t *testing.T, addr string, data []byte) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	// The member may hang up before it has read everything, which fails these two.
	_, _ = conn.Write(data)
	_ = conn.(*net.TCPConn).CloseWrite()
	_, err = io.Copy(io.Discard, conn)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

// request makes a plain HTTP request, and returns the reply's status and body.
func request(t *testing.T, method, url, body string, header http.Header) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	for name, values := range header {
		req.Header[name] = values
	}
	if host := header.Get("Host"); host != "" {
		req.Host = host
	}
	client := http.Client{Timeout: testbed.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	reply, err := client.Do(req)
	require.NoError(t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(text)
}
