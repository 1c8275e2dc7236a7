// Package errant keeps the transactions that only a diverged instance has, as binlog files in each member's data
// directory. The leader fetches a file from the instance and has a quorum copy it. Only then is it listed in the
// replicated topology, which every member's folder follows. A file never changes, and its name carries its checksum.
package errant

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/storage"
)

// Config is what a Store needs.
type Config struct {
	Group   *group.Group
	DataDir string
	Logger  *logrus.Entry
}

// Store is one member's folder of such files.
type Store struct {
	group  *group.Group
	logger *logrus.Entry
	folder folder
	// limit is for all of the cluster's files together.
	limit int64
	// turn is held to add or delete a file. So its holder knows that any unfinished file is left over from a crash.
	turn chan struct{}

	mu sync.Mutex
	// unlisted has the files that this member has saved, until it sees them listed.
	unlisted map[string]unlistedFile
	// tooLarge has, by instance, the last transactions that did not fit.
	tooLarge map[string]overflow
}

// New returns the store in a data directory.
func New(config Config) *Store {
	return &Store{
		group: config.Group, logger: config.Logger, limit: maxTotalBytes, turn: make(chan struct{}, 1),
		folder:   folder{path: filepath.Join(config.DataDir, "errant"), free: storage.OSFS().Free},
		unlisted: map[string]unlistedFile{}, tooLarge: map[string]overflow{},
	}
}

// inTurn runs change as the only one that changes the folder.
func (s *Store) inTurn(ctx context.Context, change func() error) error {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
		return change()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ErrantFiles lists the files that this member knows of.
func (s *Store) ErrantFiles(context.Context) ([]types.ErrantFile, error) {
	listed := []types.ErrantFile{}
	for _, file := range s.group.State.Settings().Topology.ErrantFiles {
		listed = append(listed, file.Describe())
	}
	return listed, nil
}

// OpenErrantFile serves the download of a listed file on any member. The file "" is the instance's latest.
func (s *Store) OpenErrantFile(ctx context.Context, instance, file string) (name string, size int64, content io.ReadCloser, err error) {
	_ = s.group.Sync(ctx) // without a quorum, what this member knows has to do
	files := s.group.State.Settings().Topology.ErrantFilesOf(instance)
	i := len(files) - 1
	if i < 0 {
		return "", 0, nil, types.NotFound("no errant transactions are saved for an instance named %.80q", instance)
	}
	if file != "" {
		if i = slices.IndexFunc(files, func(f state.ErrantFile) bool { return f.Name == file }); i < 0 {
			return "", 0, nil, types.NotFound("%s has no saved file named %.160q; leave the name out to get its latest", instance, file)
		}
	}
	listed := files[i]
	if err := s.obtain(ctx, listed, s.others()); err != nil {
		return "", 0, nil, types.Unavailable("%v; ask another member, or start those that are down", err)
	}
	opened, err := os.Open(s.folder.pathOf(listed.Name))
	if err != nil {
		return "", 0, nil, types.Unavailable("%v; ask another member", err)
	}
	return listed.Name, listed.Size, opened, nil
}

// unlistedFile is a file that Save has made, and its caller is about to list.
type unlistedFile struct {
	size int64
	// expires is zero until Save returns.
	expires time.Time
}

// wanted returns the sizes of the files that are listed, or that this member is about to list, by their names.
func (s *Store) wanted() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	sizes := map[string]int64{}
	for _, file := range s.group.State.Settings().Topology.ErrantFiles {
		sizes[file.Name] = file.Size
		delete(s.unlisted, file.Name)
	}
	for name, file := range s.unlisted {
		if file.expires.IsZero() || time.Now().Before(file.expires) {
			sizes[name] = file.size
		} else {
			delete(s.unlisted, name)
		}
	}
	return sizes
}
