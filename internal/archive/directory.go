package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// partialFolder holds uploads until they are whole.
const partialFolder = ".partial"

// directory is a folder that every member has mounted at the same path.
type directory string

func (d directory) put(ctx context.Context, name string, size int64, content io.Reader) error {
	path, partials := filepath.Join(string(d), name), filepath.Join(string(d), partialFolder)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.MkdirAll(partials, 0o700)); err != nil {
		return err
	}
	// What a killed leader left of this upload. If it is only deposed, its rename now fails.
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
	defer os.Remove(partial.Name())
	written, err := io.Copy(partial, content)
	if err == nil && written != size {
		err = fmt.Errorf("wrote %d bytes of %d", written, size)
	}
	if err = errors.Join(err, ctx.Err(), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	return errors.Join(syncFolder(filepath.Dir(path)), syncFolder(string(d)))
}

func syncFolder(path string) error {
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (d directory) get(_ context.Context, name string, offset int64) (io.ReadCloser, int64, error) {
	file, err := os.Open(filepath.Join(string(d), name))
	if err != nil {
		return nil, 0, err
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
	entries, err := os.ReadDir(string(d))
	sizes := map[string]int64{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			sizes[entry.Name()] = info.Size()
		}
	}
	return sizes, err
}
