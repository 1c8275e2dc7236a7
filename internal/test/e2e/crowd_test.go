package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func TestIdleConnectionsNeitherStopAMemberNorShutAnyoneOut(t *testing.T) {
	t.Parallel()
	const descriptors = 200
	metricsAddr := testbed.FreeAddr(t)
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 2, Token: "token-Secret-for-all"})
	crowded, other := cluster.Members[0], cluster.Members[1]
	limited := filepath.Join(t.TempDir(), "limited")
	require.NoError(t, os.WriteFile(limited, fmt.Appendf(nil, "#!/bin/sh\nulimit -n %d\nexec '%s' \"$@\"\n", descriptors, testbed.Binary(t)), 0o700))
	crowded.Stop(t)
	crowded.Flags = append(crowded.Flags, "--metrics-addr", metricsAddr)
	crowded.LaunchProgram(t, limited)
	crowded.WaitReady(t)

	const unfinished = "POST /members HTTP/1.1\r\nHost: localhost\r\nContent-Length: 100\r\n\r\n"
	send := func(addr, text string) net.Conn {
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		_, _ = io.WriteString(conn, text) // the member may have closed it already
		return conn
	}
	for _, addr := range []string{crowded.AdminAddr, crowded.PeerAddr, metricsAddr, crowded.MySQLAddr} {
		for i := range descriptors {
			send(addr, []string{"", unfinished, "\x16\x03\x01"}[i%3])
		}
	}

	// The other member has to connect again, and the election makes the crowded one write new files.
	other.Restart(t)
	for i := range 3 {
		testbed.Eventually(t, "a change", func() error {
			require.True(t, crowded.Live(), "the member has exited")
			result := testbed.Run(t, crowded.CLI(t, "user", "set", fmt.Sprint("u", i), "--password", testbed.Password))
			if result.ExitCode != 0 {
				return errors.New(result.Stderr)
			}
			return nil
		})
	}
	conn, err := testbed.Dial(crowded.MySQLAddr, testbed.Login{})
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	require.NotContains(t, crowded.Log(t), "too many open files")

	for _, addr := range []string{crowded.AdminAddr, crowded.PeerAddr, metricsAddr} {
		conn := send(addr, unfinished)
		require.NoError(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
		answer, err := io.ReadAll(conn)
		require.NoError(t, err, "a request without its body was left open")
		require.Contains(t, string(answer), "401")
	}
}
