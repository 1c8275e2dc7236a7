package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// HAProxy is a real HAProxy in front of a replica set's instances.
type HAProxy struct{ WriteAddr, ReadAddr string }

// StartHAProxy runs the manual's configuration, which takes its addresses from the environment.
// The replica set must have three members and three instances.
func (s *ReplicaSet) StartHAProxy(t testing.TB) HAProxy {
	t.Helper()
	_, rest, found := strings.Cut(readText(t, filepath.Join(moduleRoot(t), "docs", "router.md")), "<!-- haproxy.cfg -->\n```\n")
	require.True(t, found, "the manual has no block after <!-- haproxy.cfg -->")
	text, _, _ := strings.Cut(rest, "```")
	path := filepath.Join(t.TempDir(), "haproxy.cfg")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))

	proxy := HAProxy{WriteAddr: FreeAddr(t), ReadAddr: FreeAddr(t)}
	_, checkPort := SplitAddr(t, FreeAddr(t))
	cmd := exec.Command(install(t, "haproxy"), "-db", "-f", path)
	cmd.Env = append(os.Environ(), "WRITE="+proxy.WriteAddr, "READ="+proxy.ReadAddr, "CHECK_PORT="+checkPort)
	// An address that is left out would be the manual's example, which is not this test's to dial.
	require.True(t, len(s.Members) == 3 && len(s.Instances) == 3)
	for i := range 3 {
		cmd.Env = append(cmd.Env, fmt.Sprint("N", i+1, "=", s.Members[i].AdminAddr), fmt.Sprint("DB", i+1, "=", s.Instances[i].Addr))
	}
	logPath := filepath.Join(t.TempDir(), "haproxy.log")
	process := spawnLogged(t, cmd, logPath)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			t.Log("HAProxy's log:\n" + readText(t, logPath))
		}
	})
	return proxy
}
