// Package archive keeps closed binlog files in a directory or an S3 bucket, as
// standard files, each with a small description under index/. The leader's
// Archiver uploads them in order, and any member reads them through an Archive.
package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

const (
	// requestTimeout bounds all but the transfer of a binlog file.
	requestTimeout = 30 * time.Second
	listingLife    = 10 * time.Second
)

// store is a place for objects. One that is missing is fs.ErrNotExist.
type store interface {
	// put makes the object appear whole and durable, or not at all.
	put(ctx context.Context, name string, size int64, content io.Reader) error
	// get returns the object from offset on, and its whole size.
	get(ctx context.Context, name string, offset int64) (io.ReadCloser, int64, error)
	// list returns the size of each object at the top level, by name.
	list(ctx context.Context) (map[string]int64, error)
}

// Archive is one cluster's archive.
type Archive struct {
	url     string
	used    bool
	cluster uuid.UUID
	store   store

	mu          sync.Mutex
	listing     []Entry
	listedBelow uint64
	listedAt    time.Time
}

// Opener keeps the archive that the settings name. The zero value is ready.
type Opener struct {
	mu   sync.Mutex
	last *Archive
}

// For returns the archive of the given settings, or nil if they have none.
func (o *Opener) For(settings *state.Settings) (*Archive, error) {
	url, used := settings.Archive.URL, settings.Archive.Through > 0
	if url == "" {
		return nil, nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.last == nil || o.last.url != url || o.last.used != used {
		opened, err := openStore(url, used)
		if err != nil {
			return nil, err
		}
		o.last = &Archive{url: url, used: used, cluster: settings.Identity.UUID, store: opened}
	}
	return o.last, nil
}

func (a *Archive) wrap(name string, err error) error {
	return fmt.Errorf("%s in the archive %s: %w", name, a.url, err)
}

// Add uploads a closed file, whose bytes write gives, unless an earlier leader has. It never replaces a file.
// mayCompact tells that every member can read a description of compactFormat.
func (a *Archive) Add(ctx context.Context, file state.Indexed, mayCompact bool, write func(io.Writer) error) error {
	err := a.checkPresent(ctx, file)
	if errors.Is(err, fs.ErrNotExist) {
		content, pipe := io.Pipe()
		var writing sync.WaitGroup
		writing.Go(func() { pipe.CloseWithError(write(pipe)) })
		err = a.store.put(ctx, file.Name(), int64(file.Size), content)
		content.CloseWithError(err)
		writing.Wait()
	}
	if err != nil {
		return a.wrap(file.Name(), err)
	}
	described, err := a.encodeDescription(file, mayCompact)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := a.store.put(ctx, descriptionName(file.Number), int64(len(described)), bytes.NewReader(described)); err != nil {
		return a.wrap(descriptionName(file.Number), err)
	}
	return nil
}

// checkPresent returns nil if the archive has this very file. It compares the size and the header, which holds the cluster's server id and the file's time.
func (a *Archive) checkPresent(ctx context.Context, file state.Indexed) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	content, size, err := a.store.get(ctx, file.Name(), 0)
	if err != nil {
		return err
	}
	defer content.Close()
	want := append([]byte(binlog.Magic), file.Header()...)
	start, err := io.ReadAll(io.LimitReader(content, int64(len(want))))
	if err == nil && (uint64(size) != file.Size || !bytes.Equal(start, want)) {
		err = errors.New("another file of that name is there, from another cluster or from before `binraft recover`; give each cluster an archive of its own, or move that file aside")
	}
	return err
}

// Read returns an archived file from offset on, or state.ErrPurged if the archive lacks it.
func (a *Archive) Read(ctx context.Context, file state.File, offset uint64) (io.ReadCloser, error) {
	content, size, err := a.get(ctx, file.Name(), int64(offset))
	if err == nil && uint64(size) != file.Size {
		return nil, errors.Join(a.wrap(file.Name(), fmt.Errorf("it has %d bytes, and should have %d", size, file.Size)), content.Close())
	}
	return content, err
}

func (a *Archive) get(ctx context.Context, name string, offset int64) (io.ReadCloser, int64, error) {
	content, size, err := a.store.get(ctx, name, offset)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, state.ErrPurged
	} else if err != nil {
		return nil, 0, a.wrap(name, err)
	}
	return content, size, nil
}

// Entry is a file in a listing.
type Entry struct{ Number, Size uint64 }

// Before lists the archived files that lead up to the given one without a gap, oldest first.
// Operators may delete the oldest, so the answer is kept only briefly.
func (a *Archive) Before(ctx context.Context, number uint64) ([]Entry, error) {
	a.mu.Lock()
	listing, fresh := a.listing, a.listedBelow == number && time.Since(a.listedAt) < listingLife
	a.mu.Unlock()
	if fresh {
		return listing, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sizes, err := a.store.list(ctx)
	if err != nil {
		return nil, a.wrap("the list of files", err)
	}
	listing = nil
	for earlier := number - 1; sizes[binlog.FileName(earlier)] > 0; earlier-- {
		listing = append(listing, Entry{Number: earlier, Size: uint64(sizes[binlog.FileName(earlier)])})
	}
	slices.Reverse(listing)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.listing, a.listedBelow, a.listedAt = listing, number, time.Now()
	return listing, nil
}
