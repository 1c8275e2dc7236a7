package testbed

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Instance is a server of a replica set. The test itself reaches it at Addr, whatever happens to its links.
type Instance struct {
	*MySQL
	Name string
	// ClusterAddr is the address that the cluster knows it by.
	ClusterAddr string
	// Link carries all that goes to ClusterAddr. It is nil without the Linked option.
	Link *Link

	memberLinks map[*Member]*Link
}

// LinkFrom returns the path of one of the first members to the instance.
func (i *Instance) LinkFrom(t testing.TB, m *Member) *Link {
	t.Helper()
	require.Contains(t, i.memberLinks, m, "the replica set needs the LinkPerMember option")
	return i.memberLinks[m]
}

// linkMembers puts a further proxy in front of the instance, which picks a link by the process that has connected.
func (i *Instance) linkMembers(t testing.TB, members []*Member) {
	t.Helper()
	i.memberLinks = map[*Member]*Link{}
	for _, m := range members {
		i.memberLinks[m] = &Link{}
	}
	target, others := i.ClusterAddr, &Link{}
	i.ClusterAddr = serve(t, anyPort, func(ctx context.Context, client net.Conn) {
		link, socket := others, callerSocket(client)
		for m, own := range i.memberLinks {
			if hasOpen(m.pid.Load(), socket) {
				link = own
			}
		}
		link.carry(ctx, client, client, target)
	})
}

// callerSocket returns the other end of an accepted loopback connection as /proc names it, or "" if that has closed.
func callerSocket(conn net.Conn) string {
	const localColumn, remoteColumn, inodeColumn = 1, 2, 9
	port := func(addr net.Addr) string { return fmt.Sprintf(":%04X", netip.MustParseAddrPort(addr.String()).Port()) }
	caller, callee := port(conn.RemoteAddr()), port(conn.LocalAddr())
	// The kernel writes the table page by page, and can skip a line when other sockets come and go.
	for range 3 {
		table, _ := os.ReadFile("/proc/net/tcp")
		for line := range strings.Lines(string(table)) {
			if !strings.Contains(line, caller) {
				continue
			}
			if f := strings.Fields(line); strings.HasSuffix(f[localColumn], caller) && strings.HasSuffix(f[remoteColumn], callee) && f[inodeColumn] != "0" {
				return "socket:[" + f[inodeColumn] + "]"
			}
		}
	}
	return ""
}

func hasOpen(pid int64, file string) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	return slices.ContainsFunc(descriptors, func(descriptor string) bool {
		target, err := os.Readlink(descriptor)
		return err == nil && target == file
	})
}
