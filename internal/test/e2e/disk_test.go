package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/config"
	"binraft/internal/mysql/gtid"
	"binraft/internal/node"
	"binraft/internal/test/testbed"
	"binraft/storage"
)

// smallDisk is the real file system, with a capacity for one directory and a switch that breaks it.
type smallDisk struct {
	storage.FS
	dir      string
	capacity atomic.Int64
	broken   atomic.Bool
}

func (d *smallDisk) Free(string) (int64, error) {
	return max(0, d.capacity.Load()-directorySize(d.dir)), nil
}

func (d *smallDisk) Create(path string) (storage.File, error) {
	if d.broken.Load() {
		return nil, &fs.PathError{Op: "open", Path: path, Err: syscall.EIO}
	}
	if free, _ := d.Free(d.dir); free == 0 {
		return nil, &fs.PathError{Op: "open", Path: path, Err: syscall.ENOSPC}
	}
	return d.FS.Create(path)
}

// diskMember runs inside the test, as mounting a small disk for the binary would need root.
type diskMember struct {
	*testbed.Member
	disk   *smallDisk
	exited chan error
}

func startOnSmallDisks(t *testing.T) []diskMember {
	t.Helper()
	var cluster testbed.Cluster
	var peers []string
	for range 3 {
		m := cluster.NewMember(t)
		peers = append(peers, m.Name+"="+m.PeerURL)
	}
	var members []diskMember
	for _, m := range cluster.Members {
		m.Flags = append(smallFiles(), "--initial-cluster", strings.Join(peers, ","))
		cfg, err := config.Parse(m.ServeCommand(t).Args[2:]...)
		require.NoError(t, err)
		logger := logrus.New()
		logger.SetOutput(t.Output())
		member := diskMember{Member: m, disk: &smallDisk{FS: storage.OSFS(), dir: m.DataDir}, exited: make(chan error, 1)}
		member.disk.capacity.Store(math.MaxInt64)
		go func() {
			member.exited <- node.RunOn(t.Context(), cfg, logger, member.disk)
			close(member.exited)
		}()
		t.Cleanup(func() { require.NoError(t, <-member.exited) })
		members = append(members, member)
	}
	return members
}

func (m diskMember) awaitReady(t *testing.T) {
	t.Helper()
	testbed.Eventually(t, m.String()+" to be ready", func() error { return m.API.Ready(t.Context()) })
}

func (m diskMember) lacks(ctx context.Context, want gtid.Set) error {
	status, err := m.API.ServerStatus(ctx)
	if held, _ := gtid.Parse(status.ExecutedGTIDSet); !held.ContainsSet(want) {
		return fmt.Errorf("%s holds %s (%v)", m, held, err)
	}
	return nil
}

func TestFullAndFailingDisks(t *testing.T) {
	t.Parallel()
	source := startSource(t)
	members := startOnSmallDisks(t)
	for _, m := range members {
		m.awaitReady(t)
	}
	api := members[0].API
	_, err := api.StartSyncer(t.Context(), testbed.SourceRequest(source.Addr))
	require.NoError(t, err)
	awaitAllBut := func(t *testing.T, out diskMember) {
		want := source.Executed(t)
		for _, m := range members {
			if m != out {
				testbed.Eventually(t, "the rows to arrive", func() error { return m.lacks(t.Context(), want) })
			}
		}
	}
	withRole := func(t *testing.T, role string) (found diskMember) {
		testbed.Eventually(t, "a "+role, func() error {
			for _, found = range members {
				if self, _ := found.Describe(t.Context()); self.Role == role {
					return nil
				}
			}
			return fmt.Errorf("no member is one")
		})
		return found
	}

	for _, role := range []string{types.RoleFollower, types.RoleLeader} {
		t.Run("a full "+role+" is out until there is space", func(t *testing.T) {
			full := withRole(t, role)
			full.disk.capacity.Store(0)
			written := insertMebibytes(t, source, 3)
			awaitAllBut(t, full)
			require.ErrorContains(t, full.API.Ready(t.Context()), "the disk is full")
			require.Contains(t, testbed.MustRun(t, withRole(t, types.RoleLeader).CLI(t, "status")), "the disk is full")
			require.Error(t, full.lacks(t.Context(), written))
			full.disk.capacity.Store(math.MaxInt64)
			awaitAllBut(t, diskMember{})
			full.awaitReady(t)
		})
	}

	t.Run("a purge frees a member that is full already", func(t *testing.T) {
		full := withRole(t, types.RoleFollower)
		full.disk.capacity.Store(directorySize(full.DataDir) + 8*mebibyte) // only the room for small files
		insertMebibytes(t, source, 2)
		awaitAllBut(t, full)
		require.ErrorContains(t, full.API.Ready(t.Context()), "the disk is full")
		files := runJSON[[]types.BinlogFile](t, full.Member, "binlog", "list")
		testbed.MustRun(t, withRole(t, types.RoleLeader).CLI(t, "binlog", "purge", "--to", files[len(files)-1].Name))
		awaitAllBut(t, diskMember{})
		full.disk.capacity.Store(math.MaxInt64)
		full.awaitReady(t)
	})

	t.Run("ingest pauses before a quorum is full, and a purge frees it", func(t *testing.T) {
		// Ingest pauses at 128 MiB of room, and the log keeps 8 MiB more for its small files.
		for _, m := range members {
			m.disk.capacity.Store(directorySize(m.DataDir) + (128+8+2)*mebibyte)
		}
		insertMebibytes(t, source, 4)
		testbed.Eventually(t, "ingest to pause", func() error {
			if status, err := api.SyncerStatus(t.Context()); !strings.Contains(fmt.Sprint(status.Warnings), "ingest is paused") {
				return fmt.Errorf("the status is %+v (%v)", status, err)
			}
			return nil
		})
		written := insertFew(t, source)
		files := runJSON[[]types.BinlogFile](t, members[0].Member, "binlog", "list")
		for _, m := range members {
			require.NoError(t, m.API.Ready(t.Context()))
			require.Error(t, m.lacks(t.Context(), written))
		}
		testbed.MustRun(t, members[0].CLI(t, "binlog", "purge", "--to", files[len(files)-1].Name))
		awaitAllBut(t, diskMember{})
	})

	t.Run("a failing disk stops its member", func(t *testing.T) {
		for _, m := range members {
			m.disk.capacity.Store(math.MaxInt64)
		}
		failing := withRole(t, types.RoleLeader)
		failing.disk.broken.Store(true)
		insertMebibytes(t, source, 2)
		require.ErrorContains(t, testbed.Receive(t, "the member to stop", failing.exited), "the disk failed")
		awaitAllBut(t, failing)
	})
}
