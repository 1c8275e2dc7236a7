// Package statefile keeps a job's checkpoint in a local file, for targets that cannot hold it.
//
// Beside the file PATH are PATH.lock, which is locked during each change,
// PATH.run, which runners keep locked, a PATH.HASH.doc for each large document, and for a moment PATH.new.
package statefile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"binraft/applier/endpoint"
	"binraft/internal/clock"
)

// Store is an endpoint.Store. It is safe for concurrent use, also with other processes.
type Store struct {
	path string

	mutex sync.Mutex
	// epoch is that of this store's claim, or 0.
	epoch   int64
	running *os.File
}

// Open returns the store at path. It touches no file yet.
func Open(path string) *Store { return &Store{path: path} }

// Claim makes the caller the job's only runner.
func (s *Store) Claim(ctx context.Context, had int64) (int64, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var epoch int64
	err := s.change(ctx, func(c *contents) (err error) {
		if had != 0 && had != c.epoch {
			return endpoint.ErrTakenOver
		}
		if s.running == nil {
			s.running, err = s.lock(ctx, ".run", syscall.LOCK_SH)
		}
		c.epoch = nextEpoch(c.epoch)
		epoch = c.epoch
		return err
	})
	if err != nil {
		return 0, err
	}
	s.epoch = epoch
	return epoch, nil
}

// nextEpoch follows the clock where it can, so that epochs also rise past those of a file that was deleted.
func nextEpoch(last int64) int64 { return max(last+1, time.Now().UnixMilli()) }

// Load returns the documents, or none for a new job.
func (s *Store) Load(context.Context) (map[string][]byte, error) {
	return s.load(func(name string) bool { return !isRequests(name) })
}

func isRequests(name string) bool { return name == endpoint.RequestsDocument }

// ReadRequests implements endpoint.RequestSlot.
func (s *Store) ReadRequests(context.Context) ([]byte, error) {
	documents, err := s.load(isRequests)
	return documents[endpoint.RequestsDocument], err
}

// SwapRequests implements endpoint.RequestSlot.
func (s *Store) SwapRequests(ctx context.Context, was, next []byte) (swapped bool, err error) {
	err = s.change(ctx, func(c *contents) error {
		err := c.readLarge(s.path, isRequests)
		if swapped = bytes.Equal(c.documents[endpoint.RequestsDocument], was); swapped {
			c.documents[endpoint.RequestsDocument] = next
		}
		return err
	})
	return swapped && err == nil, err
}

// load needs no lock, as files are only ever replaced whole.
func (s *Store) load(wanted func(name string) bool) (map[string][]byte, error) {
	c, err := read(s.path)
	for err == nil {
		if err = c.readLarge(s.path, wanted); err == nil {
			maps.DeleteFunc(c.documents, func(name string, _ []byte) bool { return !wanted(name) })
			return c.documents, nil
		}
		// A save may have removed a document's file since the state file was read.
		if again, failure := read(s.path); failure == nil && !maps.Equal(again.beside, c.beside) {
			c, err = again, nil
		}
	}
	return nil, err
}

// Save replaces the given documents. With none it only checks the claim.
func (s *Store) Save(ctx context.Context, documents map[string][]byte) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	update := func(c *contents) error {
		if s.epoch == 0 || c.epoch != s.epoch {
			return endpoint.ErrTakenOver
		}
		maps.Copy(c.documents, documents)
		return nil
	}
	if len(documents) > 0 {
		return s.change(ctx, update)
	}
	c, err := read(s.path)
	if err != nil {
		return err
	}
	return update(&c)
}

// Reset removes the documents and shuts out the runner. It also repairs a damaged file.
func (s *Store) Reset(ctx context.Context) error {
	if _, err := os.Stat(s.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	lock, err := s.lock(ctx, ".lock", syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	c, err := read(s.path)
	if err != nil && !errors.Is(err, errDamaged) {
		return err
	}
	return write(s.path, empty(nextEpoch(c.epoch)))
}

// Running tells whether a store that has claimed the job is still open, in any process.
func (s *Store) Running(ctx context.Context) (bool, error) {
	probe, err := os.Open(s.path + ".run")
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	// Without this, two probes would take each other for a runner.
	lock, err := s.lock(ctx, ".lock", syscall.LOCK_EX)
	if err != nil {
		return false, errors.Join(err, probe.Close())
	}
	defer lock.Close()
	defer probe.Close()
	return heldByOther(probe)
}

// heldByOther tries to lock a file exclusively, and tells whether another's lock was in the way.
func heldByOther(file *os.File) (bool, error) {
	err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// Alone is StoreParts.Alone.
func (s *Store) Alone(ctx context.Context) (bool, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	lock, err := s.lock(ctx, ".lock", syscall.LOCK_EX)
	if err != nil {
		return false, err
	}
	defer lock.Close()
	shared, err := heldByOther(s.running)
	// A failed upgrade may have dropped the shared lock, so it is taken again either way.
	return !shared && err == nil, errors.Join(err, syscall.Flock(int(s.running.Fd()), syscall.LOCK_SH))
}

// Close releases PATH.run, so that the runner no longer counts as running.
func (s *Store) Close() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.running != nil {
		_ = s.running.Close()
		s.running = nil
	}
}

// change rewrites the file under its lock, unless update fails.
func (s *Store) change(ctx context.Context, update func(*contents) error) error {
	lock, err := s.lock(ctx, ".lock", syscall.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	c, err := read(s.path)
	if err != nil {
		return err
	}
	if err := update(&c); err != nil {
		return err
	}
	return write(s.path, c)
}

// lock waits for the lock of a file beside the state. Closing the file releases it.
func (s *Store) lock(ctx context.Context, suffix string, how int) (*os.File, error) {
	const pause, timeout = 5 * time.Millisecond, 10 * time.Second
	var file *os.File
	err := os.MkdirAll(filepath.Dir(s.path), 0o700)
	if err == nil {
		file, err = os.OpenFile(s.path+suffix, os.O_RDWR|os.O_CREATE, fileMode)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep the checkpoint: %w; set state_file to a path that this user can write", err)
	}
	for began := time.Now(); ; {
		// A blocking flock could not be cancelled.
		if err = syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB); err == nil {
			return file, nil
		} else if errors.Is(err, syscall.EWOULDBLOCK) && time.Since(began) > timeout {
			err = endpoint.Retryable(errors.New("another process is in the middle of a save; if it is a runner that was paused, end or wake it"))
		} else if errors.Is(err, syscall.EWOULDBLOCK) {
			if err = clock.Sleep(ctx, pause); err == nil {
				continue
			}
		}
		return nil, errors.Join(fmt.Errorf("lock %s: %w", file.Name(), err), file.Close())
	}
}
