package errant

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/gtid"
	"binraft/raftnode"
	"binraft/storage"
)

// cluster is three members without a network, of which the first leads.
type cluster struct {
	t       *testing.T
	members []*member

	mu  sync.Mutex // guards the rest, and the members' fields
	log []*raftpb.Entry
}

type member struct {
	group.Raft
	*Store
	cluster *cluster
	id      uint64
	// down members answer nothing, and those behind apply nothing.
	down, behind bool
	free         int64
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{t: t}
	quiet, _ := test.NewNullLogger()
	for id := range uint64(3) {
		m := &member{cluster: c, id: id + 1, free: 1 << 40}
		g := &group.Group{Raft: m, State: state.New(), Self: fmt.Sprint("n", m.id), ElectionTimeout: time.Second}
		m.Store = New(Config{Group: g, DataDir: t.TempDir(), Logger: logrus.NewEntry(quiet)})
		m.folder.free = func(string) (int64, error) { return m.free, nil }
		c.members = append(c.members, m)
	}
	go c.members[0].group.Lead(t.Context(), 1, func(ctx context.Context, _ uint64) { <-ctx.Done() })
	synctest.Wait()
	return c
}

func (m *member) Status() raftnode.Status {
	applied, _ := m.group.State.Applied()
	status := raftnode.Status{ID: m.id, Leader: 1, Applied: applied}
	for _, other := range m.cluster.members {
		status.Membership.Members = append(status.Membership.Members, raftnode.Member{ID: other.id, Name: other.group.Self, PeerURL: other.group.Self})
	}
	return status
}

func (m *member) Done() <-chan struct{} { return nil }

func (m *member) Commit(_ context.Context, _ uint64, data []byte) (uint64, error) {
	c := m.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	index := uint64(len(c.log) + 1)
	c.log = append(c.log, &raftpb.Entry{Index: &index, Data: data})
	for _, other := range c.members {
		if applied, _ := other.group.State.Applied(); !other.behind {
			if refused, err := other.group.State.Apply(c.log[applied:]); err != nil || refused != nil {
				return 0, errors.Join(err, refused[index])
			}
		}
	}
	return index, nil
}

func (m *member) send(ctx context.Context, method, peer, path string, body []byte) (io.ReadCloser, error) {
	other := m.cluster.members[peer[1]-'1']
	m.cluster.mu.Lock()
	down := other.down
	m.cluster.mu.Unlock()
	if down || path == group.SyncPath {
		return nil, errors.New("connection refused")
	}
	reply := httptest.NewRecorder()
	other.ServePeer(reply, httptest.NewRequestWithContext(ctx, method, path, bytes.NewReader(body)))
	if reply.Code != http.StatusOK {
		return nil, errors.New(reply.Body.String())
	}
	return io.NopCloser(reply.Body), nil
}

func (m *member) Download(ctx context.Context, peer, path string) (io.ReadCloser, error) {
	return m.send(ctx, http.MethodGet, peer, path, nil)
}

func (m *member) Get(ctx context.Context, peer, path string, reply any) error {
	content, err := m.Download(ctx, peer, path)
	if err != nil {
		return err
	}
	return json.NewDecoder(content).Decode(reply)
}

func (m *member) Post(ctx context.Context, peer, path string, request, reply any) error {
	body, _ := json.Marshal(request)
	content, err := m.send(ctx, http.MethodPost, peer, path, body)
	if err != nil {
		return err
	}
	return json.NewDecoder(content).Decode(reply)
}

func (m *member) setDown(down bool) {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	m.down = down
}

func (m *member) files() (names []string) {
	entries, _ := os.ReadDir(m.folder.path)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func (m *member) read(instance, file string) (string, error) {
	_, size, content, err := m.OpenErrantFile(m.cluster.t.Context(), instance, file)
	if err != nil {
		return "", err
	}
	defer content.Close()
	data, err := io.ReadAll(content)
	require.Len(m.cluster.t, data, int(size))
	return string(data), err
}

func numbered(numbers ...int64) (set gtid.Set) {
	for _, n := range numbers {
		set.Add(gtid.GTID{SID: gtid.SID{UUID: uuid.UUID{1}}, Number: n})
	}
	return set
}

func (c *cluster) trySave(instance, content string) (state.ErrantFile, error) {
	return c.members[0].save(c.t.Context(), instance, numbered(int64(len(content))), func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	})
}

func (c *cluster) save(instance, content string) state.ErrantFile {
	file, err := c.trySave(instance, content)
	require.NoError(c.t, err)
	return file
}

// list makes these the topology's files.
func (c *cluster) list(files ...state.ErrantFile) {
	leader := c.members[0].group
	topology := leader.State.Settings().Topology
	topology.ErrantFiles = files
	require.NoError(c.t, leader.Execute(c.t.Context(), 1, state.Command{SetTopology: &topology}))
	synctest.Wait()
}

func (c *cluster) run() {
	for _, m := range c.members {
		go m.Run(c.t.Context())
	}
	synctest.Wait()
}

// pass moves the bubble's clock.
func pass(duration time.Duration) {
	<-time.After(duration)
	synctest.Wait()
}

func withCluster(t *testing.T, run func(t *testing.T, c *cluster, n1, n2, n3 *member)) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t)
		run(t, c, c.members[0], c.members[1], c.members[2])
	})
}

func TestSaveNeedsAQuorum(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster, n1, n2, n3 *member) {
		n2.free, n3.down = diskReserve+3, true
		_, err := c.trySave("db1", "rows")
		require.ErrorContains(t, err, "could not be copied to a quorum")
		require.ErrorContains(t, err, "free on the disk of n2")
		require.ErrorContains(t, err, "n3: connection refused")
		require.Empty(t, n1.files())

		n2.free++
		file := c.save("db1", "rows")
		require.Regexp(t, `^db1-20000101T000000Z-[0-9a-f]{16}\.binlog$`, file.Name)
		require.Equal(t, state.ErrantFile{Instance: "db1", Name: file.Name, GTIDs: numbered(4), Size: 4, Saved: time.Now().UTC()}, file)
		for _, m := range []*member{n1, n2} {
			info, err := os.Stat(m.folder.pathOf(file.Name))
			require.NoError(t, err)
			require.Equal(t, os.FileMode(0o600), info.Mode())
		}

		n2.down = true
		_, err = c.trySave("db1", "rows")
		require.Error(t, err)
		require.Equal(t, []string{file.Name}, n1.files(), "a failure with the same content in the same second spares the earlier file")
	})
}

func TestFilesGoAheadOfAMove(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster, n1, _, n3 *member) {
		n3.setDown(true)
		file := c.save("db1", "rows")
		c.list(file)
		staying := raftnode.Membership{Members: n1.Status().Membership.Members[2:]}
		require.ErrorContains(t, n1.CopyTo(t.Context(), staying), "n3: connection refused")
		n3.setDown(false)
		require.NoError(t, n1.CopyTo(t.Context(), staying))
		require.Equal(t, []string{file.Name}, n3.files())
	})
}

func TestAFailedDumpLeavesNothing(t *testing.T) {
	withCluster(t, func(t *testing.T, _ *cluster, n1, _, _ *member) {
		_, err := n1.save(t.Context(), "db1", numbered(1), func(w io.Writer) error { return extract(newLog(t, true), numbered(1), w) })
		require.ErrorContains(t, err, "binraft instance rejoin db1 --clone")
		require.Empty(t, n1.files())
	})
}

func TestLimits(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster, n1, _, _ *member) {
		n1.limit = 10
		c.list(c.save("db1", "1234"))
		c.save("db2", "123") // counts before it is listed
		_, err := c.trySave("db3", "1234")
		require.ErrorContains(t, err, "the cluster keeps 10 B of such files, and has 7 B. Download and delete older ones")
		require.Len(t, n1.files(), 2)
		_, again := n1.save(t.Context(), "db3", numbered(4), func(io.Writer) error { return errors.New("it read the server again") })
		require.Equal(t, err, again)

		c.list()
		c.save("db3", "1234")
		n1.free = diskReserve + 1
		_, err = c.trySave("db4", "12")
		require.ErrorContains(t, err, "less than 256 MiB free on the disk of n1")
	})
}

func TestFoldersFollowTheList(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster, n1, n2, n3 *member) {
		c.run()
		n3.setDown(true)
		file := c.save("db1", "rows")
		require.Empty(t, n3.files())
		n1.setDown(true)
		c.list(file)
		require.Equal(t, []string{file.Name}, n3.files(), "any member that has it will do")

		require.NoError(t, os.Remove(n3.folder.pathOf(file.Name)))
		for _, name := range []string{"notes.txt", unfinishedPrefix + "1"} {
			require.NoError(t, os.WriteFile(n2.folder.pathOf(name), nil, 0o600))
		}
		pass(revisitAfter)
		c.list()
		require.Equal(t, []string{file.Name}, n3.files(), "nothing is deleted without the leader's word")
		n1.setDown(false)
		pass(revisitAfter)
		require.Empty(t, append(n1.files(), n3.files()...))
		require.Equal(t, []string{"notes.txt"}, n2.files())
	})
}

func TestUnlistedFilesAreKeptOnlyWhileTheyMayBeListed(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster, n1, n2, n3 *member) {
		n2.behind, n3.down = true, true
		c.run()
		kept, abandoned := c.save("db1", "rows"), c.save("db2", "rows")
		pass(listWithin - time.Second)
		for _, m := range []*member{n1, n2} {
			require.Equal(t, []string{kept.Name, abandoned.Name}, m.files())
		}
		c.list(kept)
		pass(time.Hour)
		require.Empty(t, n2.group.State.Settings().Topology.ErrantFiles)
		for _, m := range c.members {
			require.Equal(t, []string{kept.Name}, m.files())
		}
	})
}

func TestDownload(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster, n1, n2, n3 *member) {
		n3.down = true
		first, second := c.save("db1", "first"), c.save("db1", "second")
		c.list(first, second)
		for _, wrong := range [][2]string{{"db2", ""}, {"db2", first.Name}, {"db1", "../log"}} {
			_, err := n1.read(wrong[0], wrong[1])
			require.Equal(t, http.StatusNotFound, types.StatusOf(err), wrong)
		}

		// n3 lacks the file, passes over the leader's damaged copy, and later gives the leader its own.
		require.NoError(t, os.WriteFile(n1.folder.pathOf(second.Name), []byte("sekond"), 0o600))
		n3.down = false
		for _, m := range []*member{n3, n1} {
			content, err := m.read("db1", "")
			require.NoError(t, err)
			require.Equal(t, "second", content)
			n2.down = true
		}

		require.NoError(t, os.WriteFile(n1.folder.pathOf(first.Name), []byte("fir"), 0o600))
		_, err := n1.read("db1", first.Name)
		require.Equal(t, http.StatusServiceUnavailable, types.StatusOf(err))
		require.ErrorContains(t, err, "n1: the copy does not match the file's checksum")
		require.FileExists(t, n1.folder.pathOf(first.Name))
	})
}

func TestNamesStayInTheFolder(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster, n1, n2, _ *member) {
		for _, instance := range []string{"../up", "-flag", ".hidden", "a b\n\"é", "[::1]:3306", strings.Repeat("x", 300)} {
			require.Regexp(t, namePattern, c.save(instance, "rows").Name)
		}
		require.NoError(t, os.WriteFile(filepath.Join(n1.folder.path, "..", "other"), nil, 0o600))
		_, err := n2.Download(t.Context(), "n1", PeerPath+"?file=../other")
		require.ErrorContains(t, err, "404")
		require.ErrorContains(t, n1.Post(t.Context(), "n2", PeerPath, copyRequest{Name: "../other", From: "n1"}, new(any)), "is not the name of a file")
	})
}

func TestTheLogIgnoresTheFolder(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster, n1, _, _ *member) {
		file, dataDir := c.save("db1.meta", "rows"), filepath.Dir(n1.folder.path)
		for range 2 {
			log, err := storage.Open(dataDir, storage.Options{SegmentSize: 1 << 16})
			require.NoError(t, err)
			require.NoError(t, log.Close())
			_, err = storage.Verify(dataDir, storage.Options{})
			require.NoError(t, err)
		}
		require.NoError(t, n1.folder.check(file.Name))
	})
}
