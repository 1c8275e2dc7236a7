package files

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/durable"
)

// stage is the hidden staging folder where a job keeps chunks until their table is complete:
//
//	epoch                  the runner that may write
//	new/                   files that are being written
//	parts/FILE/TASK/PAGE   a chunk
//	done/FILE              empty; the table's file is in its place, and its parts are no longer needed
//
// A part is a hash of the table's columns, a mark for each column, the cells, and a CRC-32 of all that.
// A cell is a uvarint, which is 0 for NULL and else one more than the length of the text that follows.
type stage struct {
	dir   string
	epoch int64
}

// A column's mark is a byte of these flags. The marks of all parts decide which fields the file gets, and their types.
const (
	needsTypes = 1 << iota // a document has inner types
	needsText              // Parquet's own type does not hold a value
)

func (s *stage) path(names ...string) string {
	return filepath.Join(append([]string{s.dir}, names...)...)
}

func (s *stage) readEpoch() (int64, error) {
	text, err := os.ReadFile(s.path("epoch"))
	if errors.Is(err, fs.ErrNotExist) {
		return -1, nil
	} else if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(text), 10, 64)
}

func (s *stage) claim(epoch int64) error {
	unclaimed := func() error {
		latest, err := s.readEpoch()
		if latest > epoch {
			return endpoint.ErrTakenOver
		}
		return err
	}
	if err := unclaimed(); err != nil {
		return err
	}
	s.epoch = epoch
	if err := errors.Join(os.RemoveAll(s.path("new")), durable.MkdirAll(s.path("new"), dirMode), durable.MkdirAll(s.path("done"), dirMode)); err != nil {
		return err
	}
	return s.replace(s.path("epoch"), writeBytes(strconv.AppendInt(nil, epoch, 10)), unclaimed)
}

func (s *stage) checkClaim() error {
	latest, err := s.readEpoch()
	if err == nil && latest != s.epoch {
		return endpoint.ErrTakenOver
	}
	return err
}

// put writes a file whole or not at all.
func (s *stage) put(path string, fill func(*bufio.Writer) error) error {
	return s.replace(path, fill, s.checkClaim)
}

// numbered returns the paths in a folder of tasks or pages, in order, from a number on.
func numbered(dir string, from int) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil && number >= from {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	paths := make([]string, len(numbers))
	for i, number := range numbers {
		paths[i] = filepath.Join(dir, strconv.Itoa(number))
	}
	return paths, nil
}

func (s *stage) parts(file string) (parts []string, err error) {
	tasks, err := numbered(s.path("parts", file), 0)
	for _, task := range tasks {
		pages, err := numbered(task, 0)
		if err != nil {
			return nil, err
		}
		parts = append(parts, pages...)
	}
	return parts, err
}

// newPart returns the head of a part, and so its marks start at sha256.Size.
func newPart(table *model.Table) []byte {
	hash := sha256.New()
	for _, c := range table.Columns {
		fmt.Fprintf(hash, "%q %q %q\n", c.Name, c.SQLType(), c.Charset)
	}
	return append(hash.Sum(nil), make([]byte, len(table.Columns))...)
}

func partMarks(part []byte, table *model.Table) []byte {
	return part[sha256.Size:][:len(table.Columns)]
}

func appendCells(part []byte, cells []cell) []byte {
	for _, c := range cells {
		if c.present {
			part = append(binary.AppendUvarint(part, uint64(len(c.text))+1), c.text...)
		} else {
			part = append(part, 0)
		}
	}
	return part
}

func sealPart(part []byte) []byte {
	return binary.LittleEndian.AppendUint32(part, crc32.ChecksumIEEE(part))
}

func damaged(part string) error {
	return fmt.Errorf("%s is damaged: start over with `binraft job reset`", part)
}

// readMarks returns the marks of all the parts together.
func readMarks(parts []string, table *model.Table) ([]byte, error) {
	all, head := newPart(table), newPart(table)
	for _, part := range parts {
		file, err := os.Open(part)
		if err != nil {
			return nil, err
		}
		_, err = io.ReadFull(file, head)
		if err = errors.Join(err, file.Close()); err != nil {
			return nil, fmt.Errorf("%w: %w", damaged(part), err)
		} else if !slices.Equal(head[:sha256.Size], all[:sha256.Size]) {
			return nil, errors.New("its rows came with different columns, and a file has one set: give them the same types with a rule, then `binraft job reset`")
		}
		for i := sha256.Size; i < len(head); i++ {
			all[i] |= head[i]
		}
	}
	return partMarks(all, table), nil
}

// readPart passes each row's cells to take, which must not keep the slice.
func readPart(path string, table *model.Table, take func([]cell) error) error {
	part, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	at, end := sha256.Size+len(table.Columns), len(part)-crc32.Size
	if end < at || crc32.ChecksumIEEE(part[:end]) != binary.LittleEndian.Uint32(part[end:]) {
		return damaged(path)
	}
	for cells := make([]cell, 2*len(table.Columns)); at < end; {
		for i := range cells {
			length, size := binary.Uvarint(part[at:end])
			if at += size; size <= 0 || length > uint64(end-at)+1 {
				return damaged(path)
			}
			if cells[i] = (cell{}); length > 0 {
				cells[i] = cell{string(part[at:][:length-1]), true}
				at += len(cells[i].text)
			}
		}
		if err := take(cells); err != nil {
			return err
		}
	}
	return nil
}

func exists(path string) (bool, error) {
	_, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// replace writes a file under a temporary name, and renames it durably if approve then agrees.
// Approve comes after the sync, which may take long, so that a takeover during the sync is still noticed.
func (s *stage) replace(path string, fill func(*bufio.Writer) error, approve func() error) error {
	temporary := s.path("new", rand.Text())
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
		err = durable.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary) // the next Fence removes the file if this fails
	}
	return err
}

func writeBytes(data []byte) func(*bufio.Writer) error {
	return func(out *bufio.Writer) error {
		_, err := out.Write(data)
		return err
	}
}
