package statefile

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"binraft/internal/durable"
	"binraft/internal/mysql/fields"
)

// The file is, with little-endian numbers:
//
//	magic | version (1 byte) | epoch (8) | documents | CRC-32 of all before it (4)
//
// and each document is the size of its name (8), the name, the size of its bytes (8) and those.
// In version 2, a byte before the name tells a document whose bytes are the digest of a file beside this one.
// A file without such a document is written as version 1.
const (
	magic    = "binraft job state\n"
	version  = 2
	fileMode = 0o600
)

var errDamaged = errors.New("is damaged: restore it, or start the job over with `binraft job reset`")

type contents struct {
	epoch     int64
	documents map[string][]byte
	// beside has the documents that are in files of their own. One that is in both maps has been replaced, or read.
	beside map[string]digest
}

func empty(epoch int64) contents {
	return contents{epoch: epoch, documents: map[string][]byte{}, beside: map[string]digest{}}
}

// read takes a missing file for an empty one.
func read(path string) (contents, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return empty(0), nil
	} else if err != nil {
		return contents{}, err
	}
	c, err := decode(data)
	if err != nil {
		return contents{}, fmt.Errorf("the state file %s %w", path, err)
	}
	return c, nil
}

func decode(data []byte) (contents, error) {
	if !bytes.HasPrefix([]byte(magic), data[:min(len(data), len(magic))]) {
		return contents{}, errors.New("is some other file: remove it, or set state_file to another path")
	}
	end := len(data) - crc32.Size
	if end <= len(magic) || crc32.ChecksumIEEE(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return contents{}, errDamaged
	}
	in := fields.Reader{Rest: data[len(magic):end]}
	found := in.Fixed(1)
	if found == 0 || found > version {
		return contents{}, fmt.Errorf("has format %d, and this binraft reads up to %d: run the version that wrote it", found, version)
	}
	c := empty(int64(in.Fixed(8)))
	for len(in.Rest) > 0 && !in.Failed {
		isBeside := found > 1 && in.Fixed(1) != 0
		name, body := string(in.Take(in.Fixed(8))), in.Take(in.Fixed(8))
		if !isBeside {
			c.documents[name] = body
		} else if len(body) == len(digest{}) {
			c.beside[name] = digest(body)
		} else {
			return contents{}, errDamaged
		}
	}
	if in.Failed {
		return contents{}, errDamaged
	}
	return c, nil
}

func (c contents) encode() []byte {
	data := append([]byte(magic), 1)
	if len(c.beside) > 0 {
		data[len(magic)] = version
	}
	data = binary.LittleEndian.AppendUint64(data, uint64(c.epoch))
	add := func(isBeside byte, name string, body []byte) {
		if len(c.beside) > 0 {
			data = append(data, isBeside)
		}
		data = append(binary.LittleEndian.AppendUint64(data, uint64(len(name))), name...)
		data = append(binary.LittleEndian.AppendUint64(data, uint64(len(body))), body...)
	}
	for _, name := range slices.Sorted(maps.Keys(c.documents)) {
		add(0, name, c.documents[name])
	}
	for _, name := range slices.Sorted(maps.Keys(c.beside)) {
		sum := c.beside[name]
		add(1, name, sum[:])
	}
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// write replaces the state durably: a crash leaves the old contents or the new.
func write(path string, c contents) error {
	was := maps.Clone(c.beside)
	if err := c.writeLarge(path); err != nil {
		return err
	}
	if err := replace(path, path+".new", c.encode()); err != nil {
		return err
	}
	if len(c.documents) == 0 || !maps.Equal(was, c.beside) {
		c.removeUnused(path)
	}
	return nil
}

// replace writes path by way of the state file's one temporary file, which the caller's lock protects.
func replace(path, temporary string, data []byte) error {
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	return durable.Replace(path, file, func() error {
		_, err := file.Write(data)
		return err
	})
}

// largestInside bounds what every save writes again. A larger document, such as the definitions
// of many tables, has a file of its own beside the state file, which is written when it changes.
const largestInside = 16 << 10

// digest names a document's file, which never changes.
type digest [sha256.Size]byte

func (d digest) path(state string) string { return fmt.Sprintf("%s.%x.doc", state, d[:8]) }

// writeLarge writes the large documents to their own files. It comes before the state file that names them.
func (c *contents) writeLarge(path string) error {
	for name, body := range c.documents {
		was, had := c.beside[name]
		delete(c.beside, name)
		if len(body) <= largestInside {
			continue
		}
		sum := digest(sha256.Sum256(body))
		if !had || was != sum {
			if err := replace(sum.path(path), path+".new", body); err != nil {
				return err
			}
		}
		c.beside[name] = sum
		delete(c.documents, name)
	}
	return nil
}

// readLarge reads the wanted documents that have their own files.
func (c *contents) readLarge(path string, wanted func(name string) bool) error {
	for name, sum := range c.beside {
		if !wanted(name) {
			continue
		}
		body, err := os.ReadFile(sum.path(path))
		if errors.Is(err, fs.ErrNotExist) || err == nil && sha256.Sum256(body) != sum {
			return fmt.Errorf("the state file %s needs %s, which is missing or %w", path, filepath.Base(sum.path(path)), errDamaged)
		} else if err != nil {
			return err
		}
		c.documents[name] = body
	}
	return nil
}

// removeUnused removes the files of documents that the state file no longer names. One that stays only takes room.
func (c *contents) removeUnused(path string) {
	named := map[string]bool{}
	for _, sum := range c.beside {
		named[filepath.Base(sum.path(path))] = true
	}
	own := regexp.MustCompile(`^` + regexp.QuoteMeta(filepath.Base(path)) + `\.[0-9a-f]{16}\.doc$`)
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if own.MatchString(entry.Name()) && !named[entry.Name()] {
			_ = os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}
