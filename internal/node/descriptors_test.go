package node

import (
	"io/fs"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"binraft/storage"
)

func TestThePortsLeaveDescriptorsForTheLog(t *testing.T) {
	for _, descriptors := range []int{minDescriptors, 100, 256, 1024, 4096, 65536, 1 << 30} {
		l := shareDescriptors(descriptors, 4096)
		assert.LessOrEqual(t, l.peer+2*l.rest+l.metrics+2*l.mysql, descriptors-32, descriptors)
		assert.GreaterOrEqual(t, min(l.peer, l.rest, l.metrics, l.mysql), 2, descriptors)
		for _, open := range []int{0, l.mysqlBesideRouter(), l.mysql} {
			clients := max(open, l.mysqlBesideRouter()) + l.relayed(open)
			assert.LessOrEqual(t, l.peer+2*l.rest+l.metrics+2*clients, descriptors-32, descriptors)
		}
		assert.Positive(t, l.relayed(0), descriptors)
	}
	assert.Equal(t, connectionLimits{peer: 7165, rest: 4096, metrics: 64, mysql: 4096, clients: 20949, channels: 819}, shareDescriptors(65536, 4096))
}

// scarceFS has no descriptor for every other call.
type scarceFS struct {
	storage.FS
	refused bool
}

func (s *scarceFS) refusal(path string) error {
	if s.refused = !s.refused; s.refused {
		return &fs.PathError{Op: "open", Path: path, Err: unix.EMFILE}
	}
	return nil
}

func (s *scarceFS) Create(path string) (storage.File, error) {
	if err := s.refusal(path); err != nil {
		return nil, err
	}
	return s.FS.Create(path)
}

func (s *scarceFS) SyncDir(dir string) error {
	if err := s.refusal(dir); err != nil {
		return err
	}
	return s.FS.SyncDir(dir)
}

func TestTheLogWaitsForADescriptor(t *testing.T) {
	logger, logged := test.NewNullLogger()
	disk := &waitingFS{FS: &scarceFS{FS: storage.OSFS()}, logger: logger.WithField("member", "n1")}
	log, err := storage.Open(t.TempDir(), storage.Options{FS: disk, SegmentSize: 1 << 20})
	require.NoError(t, err)
	require.NoError(t, log.SaveVote(2, 1))
	require.NoError(t, log.Close())
	require.Len(t, logged.AllEntries(), 1)
	assert.Contains(t, logged.LastEntry().Message, "ulimit -n")
}
