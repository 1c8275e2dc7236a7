package statefile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"binraft/internal/fields"
)

// The file is, with little-endian numbers:
//
//	magic | version (1 byte) | epoch (8) | documents | CRC-32 of all before it (4)
//
// and each document is the size of its name (8), the name, the size of its bytes (8) and those.
const (
	magic    = "binraft job state\n"
	version  = 1
	fileMode = 0o600
)

var errDamaged = errors.New("is damaged: restore it, or start the job over with `binraft job reset`")

type contents struct {
	epoch     int64
	documents map[string][]byte
}

// read takes a missing file for an empty one.
func read(path string) (contents, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return contents{documents: map[string][]byte{}}, nil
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
	if found := in.Fixed(1); found != version {
		return contents{}, fmt.Errorf("has format %d, and this binraft reads %d: run the version that wrote it", found, version)
	}
	c := contents{epoch: int64(in.Fixed(8)), documents: map[string][]byte{}}
	for len(in.Rest) > 0 && !in.Failed {
		name := string(in.Take(in.Fixed(8)))
		c.documents[name] = in.Take(in.Fixed(8))
	}
	if in.Failed {
		return contents{}, errDamaged
	}
	return c, nil
}

func (c contents) encode() []byte {
	data := binary.LittleEndian.AppendUint64(append([]byte(magic), version), uint64(c.epoch))
	for _, name := range slices.Sorted(maps.Keys(c.documents)) {
		data = append(binary.LittleEndian.AppendUint64(data, uint64(len(name))), name...)
		data = append(binary.LittleEndian.AppendUint64(data, uint64(len(c.documents[name]))), c.documents[name]...)
	}
	return binary.LittleEndian.AppendUint32(data, crc32.ChecksumIEEE(data))
}

// write replaces the file durably: a crash leaves the old contents or the new.
func write(path string, c contents) error {
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	_, err = file.Write(c.encode())
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
