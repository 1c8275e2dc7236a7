package files

import (
	"bufio"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

const bufferBytes = 256 << 10

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// makeDir durably creates a folder, and those above it.
func makeDir(path string) error {
	if found, err := exists(path); found || err != nil {
		return err
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o750); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func exists(path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// replaceFile writes a file under a temporary name, and renames it durably if approve then agrees.
func replaceFile(path, temporary string, fill func(*bufio.Writer) error, approve func() error) error {
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o640)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, bufferBytes)
	if err = fill(out); err == nil {
		err = errors.Join(out.Flush(), file.Sync())
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = approve()
	}
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary) // the next Fence sweeps up what this leaves
		return err
	}
	return syncDir(filepath.Dir(path))
}

func writeText(text string) func(*bufio.Writer) error {
	return func(out *bufio.Writer) error {
		_, err := out.WriteString(text)
		return err
	}
}
