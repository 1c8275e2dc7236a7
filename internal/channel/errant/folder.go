package errant

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/durable"
)

const (
	// diskReserve stays free for the log. It is twice the room at which the cluster pauses ingest.
	diskReserve = 256 << 20
	// checksumBytes is how much of a file's SHA-256 its name has.
	checksumBytes    = 8
	unfinishedPrefix = ".unfinished-"
	writeBufferBytes = 256 << 10
)

var (
	namePattern    = regexp.MustCompile(`^\w[\w.-]*-\d{8}T\d{6}Z-[0-9a-f]{16}\.binlog$`)
	unsafeInName   = regexp.MustCompile(`^\W|[^\w.-]`)
	errWrongDigest = errors.New("the copy does not match the file's checksum")
)

// fileName is such as db1-20260131T120000Z-0123456789abcdef.binlog.
func fileName(instance string, saved time.Time, sum []byte) string {
	return fmt.Sprintf("%.64s-%s%s", unsafeInName.ReplaceAllString(instance, "_"), saved.UTC().Format("20060102T150405Z"), nameSuffix(sum))
}

func nameSuffix(sum []byte) string { return fmt.Sprintf("-%x.binlog", sum[:checksumBytes]) }

// folder is the files on this member's disk. It exists from the first file on.
type folder struct {
	path string
	free func(dir string) (int64, error)
}

func (f folder) pathOf(name string) string { return filepath.Join(f.path, name) }

// spare returns how many bytes the disk can give to new files.
func (f folder) spare() (int64, error) {
	free, err := f.free(filepath.Dir(f.path))
	return max(free-diskReserve, 0), err
}

// add durably stores what fill writes, under the name that name gives to its checksum and size. If either fails, nothing is left.
func (f folder) add(fill func(io.Writer) error, name func(sum []byte, size int64) (string, error)) (err error) {
	if err := durable.MkdirAll(f.path, 0o700); err != nil {
		return err
	}
	temporary, err := os.CreateTemp(f.path, unfinishedPrefix) // with mode 0600
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, temporary.Close()); err != nil {
			_ = os.Remove(temporary.Name()) // the first error is the cause
		}
	}()
	digest := sha256.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(temporary, digest), writeBufferBytes)
	if err := fill(buffered); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), temporary.Sync()); err != nil {
		return err
	}
	info, err := temporary.Stat()
	if err != nil {
		return err
	}
	final, err := name(digest.Sum(nil), info.Size())
	if err != nil {
		return err
	}
	return durable.Rename(temporary.Name(), f.pathOf(final))
}

// addCopy stores another member's copy of a file, if that is intact.
func (f folder) addCopy(file state.ErrantFile, content io.Reader) error {
	return f.add(func(w io.Writer) error {
		_, err := io.Copy(w, io.LimitReader(content, file.Size))
		return err
	}, func(sum []byte, _ int64) (string, error) { return file.Name, checkSum(file.Name, sum) })
}

// check reads a file, and fails unless it is there and intact.
func (f folder) check(name string) error {
	file, err := os.Open(f.pathOf(name))
	if err != nil {
		return err
	}
	defer file.Close()
	digest := sha256.New()
	if _, err := io.Copy(digest, file); err != nil {
		return err
	}
	return checkSum(name, digest.Sum(nil))
}

func checkSum(name string, sum []byte) error {
	if !strings.HasSuffix(name, nameSuffix(sum)) {
		return errWrongDigest
	}
	return nil
}

// list returns the names of the files, whole or unfinished, that a member has made. An operator's own are left out.
func (f folder) list() (names []string, err error) {
	entries, err := os.ReadDir(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if name := entry.Name(); namePattern.MatchString(name) || strings.HasPrefix(name, unfinishedPrefix) {
			names = append(names, name)
		}
	}
	return names, err
}
