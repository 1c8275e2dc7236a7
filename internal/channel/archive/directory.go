package archive

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"binraft/internal/durable"
)

// partialFolder holds uploads until they are whole.
const partialFolder = ".partial"

// directory is a folder that every member has mounted at the same path.
type directory struct {
	path string
	// used tells that files were archived there before, so an empty place is not the archive.
	used bool
}

// checkMounted keeps an absent mount from being filled as a new archive, or read as an expired one.
func (d directory) checkMounted() error {
	if _, err := os.Stat(filepath.Join(d.path, indexFolder)); d.used && err != nil {
		return fmt.Errorf("the folder is not the one that the cluster has archived to; mount it on every member (%v)", err)
	}
	return nil
}

func (d directory) put(ctx context.Context, name string, size int64, content io.Reader) error {
	if err := d.checkMounted(); err != nil {
		return err
	}
	path, partials := filepath.Join(d.path, name), filepath.Join(d.path, partialFolder)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.MkdirAll(partials, 0o700)); err != nil {
		return err
	}
	// Remove what an earlier leader left of this upload. If that one still runs, its rename now fails.
	prefix := filepath.Base(name) + "-"
	leftovers, _ := os.ReadDir(partials)
	for _, leftover := range leftovers {
		if strings.HasPrefix(leftover.Name(), prefix) {
			_ = os.Remove(filepath.Join(partials, leftover.Name()))
		}
	}
	partial, err := os.CreateTemp(partials, prefix)
	if err != nil {
		return err
	}
	err = durable.Replace(path, partial, func() error {
		written, err := io.Copy(partial, content)
		if err == nil && written != size {
			err = fmt.Errorf("wrote %d bytes of %d", written, size)
		}
		return errors.Join(err, ctx.Err())
	})
	if err != nil {
		return err
	}
	return durable.SyncDir(d.path) // the folder of the descriptions may be new
}

func (d directory) get(_ context.Context, name string, offset int64) (io.ReadCloser, int64, error) {
	file, err := os.Open(filepath.Join(d.path, name))
	if err != nil {
		return nil, 0, cmp.Or(d.checkMounted(), err)
	}
	info, err := file.Stat()
	if err == nil {
		_, err = file.Seek(offset, io.SeekStart)
	}
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

func (d directory) list(context.Context) (map[string]int64, error) {
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil // nothing is archived yet
	}
	sizes := map[string]int64{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			sizes[entry.Name()] = info.Size()
		}
	}
	return sizes, cmp.Or(d.checkMounted(), err)
}

// withProbe puts a new, empty file into a directory archive, for as long as check runs with its
// name. Other members can look for it with hasProbe. A bucket is the same for all, and is not checked.
func (a *Archive) withProbe(check func(probe string) error) error {
	d, isDirectory := a.store.(directory)
	if !isDirectory {
		return nil
	}
	probe := rand.Text()
	path := d.probePath(probe)
	err := os.MkdirAll(filepath.Dir(path), 0o700)
	if err == nil {
		err = os.WriteFile(path, nil, 0o600)
	}
	if err != nil {
		return a.wrap(partialFolder, err)
	}
	defer os.Remove(path)
	return check(probe)
}

// hasProbe tells whether this member sees the file of another's withProbe.
func (a *Archive) hasProbe(probe string) bool {
	d, isDirectory := a.store.(directory)
	if !isDirectory {
		return false
	}
	_, err := os.Stat(d.probePath(probe))
	return err == nil
}

func (d directory) probePath(probe string) string {
	return filepath.Join(d.path, partialFolder, "probe-"+filepath.Base(probe))
}
