package raftnode

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/storage"
	"binraft/storage/storagetest"
)

const (
	patience, poll = 20 * time.Second, 2 * time.Millisecond
)

// journal is a state machine that keeps the data of every entry.
type journal struct {
	mu       sync.Mutex
	lines    []string
	restored bool
	// observe, if set, sees each entry as it is applied.
	observe func(*raftpb.Entry)
}

func (j *journal) Apply(entries []*raftpb.Entry) (map[uint64]error, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for _, entry := range entries {
		if j.observe != nil {
			j.observe(entry)
		}
		if entry.GetType() == raftpb.EntryNormal && len(entry.Data) > 0 {
			j.lines = append(j.lines, string(entry.Data))
		}
	}
	return nil, nil
}

func (j *journal) Restore(_ uint64, data []byte) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.restored = true
	return json.Unmarshal(data, &j.lines)
}

func (j *journal) read() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.lines)
}

// gatedDisk holds back every file's fsync while its gate is locked.
type gatedDisk struct {
	*storagetest.FS
	gate    sync.RWMutex
	syncing atomic.Int32
}

type gatedFile struct {
	storage.File
	disk *gatedDisk
}

func (d *gatedDisk) Create(path string) (storage.File, error) {
	return d.gated(d.FS.Create(path))
}

func (d *gatedDisk) Open(path string) (storage.File, error) {
	return d.gated(d.FS.Open(path))
}

func (d *gatedDisk) gated(file storage.File, err error) (storage.File, error) {
	if err != nil {
		return nil, err
	}
	return gatedFile{file, d}, nil
}

func (f gatedFile) Sync() error {
	f.disk.syncing.Add(1)
	defer f.disk.syncing.Add(-1)
	f.disk.gate.RLock()
	defer f.disk.gate.RUnlock()
	return f.File.Sync()
}

// testMember keeps its URL and its disk across restarts.
type testMember struct {
	t         *testing.T
	name, url string
	handler   atomic.Pointer[http.Handler]
	disk      *gatedDisk
	// first is the membership that an empty disk starts from.
	first    Membership
	compress bool
	known    int // the cluster version; 0 for the latest

	log     *storage.Log
	journal *journal
	node    *Node
}

func newTestMember(t *testing.T, name string) *testMember {
	m := &testMember{t: t, name: name, disk: &gatedDisk{FS: storagetest.NewFS()}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if handler := m.handler.Load(); handler != nil {
			(*handler).ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	m.url = server.URL
	t.Cleanup(func() {
		_ = m.stop()
		server.Close()
	})
	return m
}

func (m *testMember) start() { require.NoError(m.t, m.tryStart()) }

func (m *testMember) tryStart() error {
	var err error
	m.log, err = storage.Open("/data", storage.Options{FS: m.disk, SegmentSize: 64 << 10})
	require.NoError(m.t, err)
	identity, err := LoadIdentity(m.log)
	if err != nil {
		identity, err = Claim(m.log, m.first, m.name)
	}
	require.NoError(m.t, err)
	m.journal = &journal{}
	snapshot := m.log.Snapshot()
	if snapshot.Index > 0 {
		require.NoError(m.t, m.journal.Restore(snapshot.Index, snapshot.Data))
	}
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	m.node, err = Start(Config{
		Log: m.log, Identity: identity, Machine: m.journal, Applied: snapshot.Index, PeerURL: m.url,
		HeartbeatInterval: 10 * time.Millisecond, ElectionTimeout: 300 * time.Millisecond, Logger: logrus.NewEntry(logger),
		Compress: m.compress, KnownVersion: m.known,
	})
	if err != nil {
		return errors.Join(err, m.log.Close())
	}
	m.handler.Store(new(m.node.Handler(nil)))
	return nil
}

// stop returns the failure that had ended the member, if any.
func (m *testMember) stop() error {
	if m.node == nil {
		return nil
	}
	m.handler.Store(nil)
	err := m.node.Stop()
	_ = m.log.Close() // fails after a crash
	m.node = nil
	return err
}

func (m *testMember) awaitFailure() error {
	select {
	case <-m.node.Done():
	case <-time.After(patience):
		require.Fail(m.t, m.name+" keeps running")
	}
	return m.stop()
}

type cluster []*testMember

// startCluster returns once every member knows every other's disk, so that no membership change is under way.
func startCluster(t *testing.T, size int) cluster {
	var c cluster
	var founders []Member
	for i := range size {
		m := newTestMember(t, fmt.Sprint("m", i))
		c, founders = append(c, m), append(founders, Member{Name: m.name, PeerURL: m.url})
	}
	for _, m := range c {
		m.first = Founding(founders)
		m.start()
	}
	for _, m := range c {
		require.Eventually(t, func() bool {
			return !slices.ContainsFunc(m.node.Status().Membership.Members, func(each Member) bool { return each.Disk == "" })
		}, patience, poll)
	}
	return c
}

// leader waits for a leader that has committed an entry of its term.
func (c cluster) leader() (leader *testMember, term uint64) {
	require.Eventually(c[0].t, func() bool {
		return slices.ContainsFunc(c, func(m *testMember) bool {
			if m.node == nil {
				return false
			}
			leader, term = m, m.node.Status().Leading
			_, err := m.node.Commit(m.t.Context(), term, nil)
			return err == nil
		})
	}, patience, poll)
	return leader, term
}

func (c cluster) without(left *testMember) cluster {
	return slices.DeleteFunc(slices.Clone(c), func(m *testMember) bool { return m == left })
}

func (c cluster) commit(lines ...string) (index uint64) {
	leader, term := c.leader()
	for _, line := range lines {
		var err error
		index, err = leader.node.Commit(leader.t.Context(), term, []byte(line))
		require.NoError(leader.t, err)
	}
	return index
}

func (c cluster) awaitLines(want ...string) {
	for _, m := range c {
		require.Eventually(m.t, func() bool { return len(m.journal.read()) >= len(want) }, patience, poll, m.name)
		require.Equal(m.t, want, m.journal.read(), m.name)
	}
}
