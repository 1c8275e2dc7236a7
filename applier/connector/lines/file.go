package lines

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/internal/durable"
)

// file appends to a file that it has locked.
type file struct {
	stream
	handle   *os.File
	opened   os.FileInfo
	unsynced bool
}

func openFile(path string, log logrus.FieldLogger) (*file, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, classify(err)
	}
	handle, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return nil, classify(err)
	}
	f := &file{stream: stream{out: handle}, handle: handle}
	if err := f.claim(log); err != nil {
		f.Close()
		return nil, classify(err)
	}
	return f, nil
}

// claim locks the file, cuts what a crash left of its last line, and makes its name durable.
func (f *file) claim(log logrus.FieldLogger) (err error) {
	path := f.handle.Name()
	if err := unix.Flock(int(f.handle.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		// A runner that has just been taken over lets go by itself.
		return endpoint.Retryable(fmt.Errorf("another job is writing to %s: stop it, or give each job its own file", path))
	} else if err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	if f.opened, err = f.handle.Stat(); err != nil {
		return err
	} else if !f.opened.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file: use the target stdout: for a pipe", path)
	}
	end, err := lastLineEnd(f.handle, f.opened.Size())
	if err != nil {
		return err
	}
	if torn := f.opened.Size() - end; torn > 0 {
		var first [1]byte
		if _, err := f.handle.ReadAt(first[:], end); err != nil {
			return err
		} else if first[0] != '{' && first[0] != 0 { // a power cut may leave zeros
			return fmt.Errorf("%s ends in something other than a message: name another file", path)
		}
		log.Warnf("cutting an unfinished line of %d bytes from %s; its message will be written again", torn, path)
		if err := f.handle.Truncate(end); err != nil {
			return err
		}
	}
	return durable.SyncDir(filepath.Dir(path))
}

// lastLineEnd returns the offset after the last line break.
func lastLineEnd(handle *os.File, size int64) (int64, error) {
	block := make([]byte, 64<<10)
	for end := size; end > 0; {
		start := max(0, end-int64(len(block)))
		if _, err := handle.ReadAt(block[:end-start], start); err != nil {
			return 0, err
		}
		if i := bytes.LastIndexByte(block[:end-start], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
		end = start
	}
	return 0, nil
}

func (f *file) Send(ctx context.Context, messages []message.Message) error {
	f.unsynced = true
	return classify(f.stream.Send(ctx, messages))
}

func (f *file) Confirm(ctx context.Context) error {
	if !f.unsynced {
		return nil
	}
	f.unsynced = false
	if err := await(ctx, f.handle.Sync); err != nil {
		return classify(err)
	}
	// Lines in a file that has been deleted or rotated away may never be read.
	if named, err := os.Stat(f.handle.Name()); err != nil || !os.SameFile(named, f.opened) {
		return endpoint.Retryable(fmt.Errorf("%s was moved or deleted, and will be made anew", f.handle.Name()))
	}
	return nil
}

func (f *file) Close() { _ = f.handle.Close() }

// classify lets a job wait for room on a full disk.
func classify(err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return endpoint.Retryable(err)
	}
	return err
}
