package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/internal/channel"
	"binraft/internal/clock"
	"binraft/internal/config"
	"binraft/internal/jobs/child"
	"binraft/raftnode"
)

const firstRestart, longestRestart = 2 * time.Second, time.Minute

// errEmpty tells a directory that has never belonged to a group.
var errEmpty = errors.New("the channel's directory is empty")

// slot is a channel's directory on this member, and what runs on it. A channel that fails is started again, and stops no other.
type slot struct {
	name, id string
	fleet    *Fleet
	logger   *logrus.Entry
	began    time.Time
	stop     context.CancelFunc
	// done closes when run has returned.
	done chan struct{}
	// hosted is nil while the channel does not run, and failure then says why, if it has run.
	hosted  atomic.Pointer[Hosted]
	failure atomic.Pointer[error]
	// obstacle is why the latest step towards its placement has failed, or nil.
	obstacle atomic.Pointer[error]
	// busy is set while a task of the tender works on the slot.
	busy atomic.Bool
	// arriving is set for a channel that this member is getting from the others.
	arriving bool
}

func (s *slot) dir() string { return channel.Dir(s.fleet.config.Shared.DataDir, s.name, s.id) }

func (s *slot) failed() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// run runs the channel until ctx ends, or this member is no longer one of its members. joining is the membership for an empty directory, or nil.
func (s *slot) run(ctx context.Context, joining *raftnode.Membership, first bool) {
	defer s.fleet.wake()
	defer close(s.done)
	for pauses := clock.Backoff(firstRestart, longestRestart); ; joining, first = nil, false {
		err := s.host(ctx, joining, first)
		if ctx.Err() != nil {
			return
		}
		if s.failure.Store(&err); errors.Is(err, errEmpty) || errors.Is(err, raftnode.ErrRemoved) {
			return
		}
		if _, lost := errors.AsType[*raftnode.LostDataError](err); lost {
			s.failure.Store(new(fmt.Errorf("%s is an older copy; delete it, and this member fetches the channel again", s.dir())))
		}
		pause := pauses.NextBackOff()
		s.logger.WithError(s.failed()).Errorf("the channel has stopped on this member, and starts again in %s", pause)
		if clock.Sleep(ctx, pause) != nil {
			return
		}
	}
}

func (s *slot) host(ctx context.Context, joining *raftnode.Membership, first bool) (err error) {
	if err := s.fleet.opening.Acquire(ctx, 1); err != nil {
		return err
	}
	opened := sync.OnceFunc(func() { s.fleet.opening.Release(1) })
	defer opened()
	c, err := channel.Open(ctx, s.config())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Log.Close()) }()
	identity, err := s.identify(c, joining)
	if err == nil {
		err = c.Start(identity, first)
	}
	if opened(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Stop()) }()
	h := s.fleet.wire(c, map[string]http.HandlerFunc{})
	s.failure.Store(nil)
	s.hosted.Store(h)
	defer s.hosted.Store(nil)
	// Clients must not see less than this member served before it stopped.
	if c.Group.AwaitApplied(ctx, c.Log.HardState().Commit) != nil {
		return nil
	}
	defer h.Close()
	if err := h.Open(); err != nil {
		return err
	}
	h.open.Store(true)
	c.Run(ctx)
	return nil
}

func (s *slot) identify(c *channel.Channel, joining *raftnode.Membership) (raftnode.Identity, error) {
	identity, err := raftnode.LoadIdentity(c.Log)
	switch self := s.fleet.self(); {
	case err == nil && identity.Name != self:
		return identity, fmt.Errorf("%s belongs to the member %s; delete it, and this member fetches the channel itself", s.dir(), identity.Name)
	case !errors.Is(err, fs.ErrNotExist):
		return identity, err
	case c.Log.LastIndex() > 0:
		return identity, fmt.Errorf("%s holds a log but no identity; delete it, and this member fetches the channel again", s.dir())
	case joining == nil:
		return identity, errEmpty
	default:
		return raftnode.Claim(c.Log, *joining, self)
	}
}

// config gives the channel a place of its own in each of the member's folders, and in the archive.
func (s *slot) config() channel.Config {
	shared := s.fleet.config.Shared
	shared.DataDir, shared.WriteAddr, shared.ReadAddr = s.dir(), "", ""
	if shared.JobDir != "" {
		shared.JobDir = filepath.Join(shared.JobDir, child.ChannelsFolder, filepath.Base(s.dir()))
		if err := os.MkdirAll(shared.JobDir, 0o700); err != nil {
			s.logger.WithError(err).Warn("the channel's jobs can have no files on this member")
		}
	}
	return channel.Config{Shared: shared, Channel: s.name, ID: s.id, WantedArchive: s.archive, Logger: s.logger}
}

// archive returns the channel's place in the archive that --archive names, or else in the one that the default channel has now.
func (s *slot) archive() string {
	root := cmp.Or(s.fleet.config.Shared.Archive, s.fleet.home.State.Settings().Archive.URL)
	if root == "" || root == config.ArchiveOff {
		return root
	}
	own, _ := url.JoinPath(root, channel.Dir("", s.name, s.id)) // the member that was given the URL has parsed it
	return own
}

// discard stops the channel, and deletes its directory. A crash leaves all of that, or a name that the next start deletes.
func (s *slot) discard() error {
	s.stop()
	<-s.done
	doomed := s.dir() + channel.DiscardedSuffix
	err := cmp.Or(os.RemoveAll(doomed), os.Rename(s.dir(), doomed))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	disk := s.fleet.config.Shared.Disk
	if err := disk.SyncDir(filepath.Dir(doomed)); err != nil {
		return err
	}
	// The files go through the file system that made them, which in fault tests keeps records of each.
	_ = filepath.WalkDir(doomed, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			_ = disk.Remove(path)
		}
		return nil
	})
	return os.RemoveAll(doomed)
}
