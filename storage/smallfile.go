package storage

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
)

const (
	voteFile     = "vote"
	snapshotFile = "snapshot"
	metaExt      = ".meta"

	smallHeaderSize = 16
	maxMetaName     = 128
)

// replaceFile durably and atomically puts content at path, in a file of at least size bytes.
func replaceFile(fsys FS, path string, content []byte, size int64) error {
	temp := path + tempExt
	f, err := fsys.Create(temp)
	if err != nil {
		return err
	}
	if size > 0 {
		err = f.Allocate(size)
	}
	if err == nil {
		_, err = f.WriteAt(content, 0)
	}
	if err == nil {
		err = fatal(f.Sync())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(temp, path)
	}
	if err != nil {
		_ = fsys.Remove(temp) // If this fails too, Open removes it.
		return err
	}
	return fatal(fsys.SyncDir(filepath.Dir(path)))
}

// writeSmall replaces the small file name with fields followed by data.
func (l *Log) writeSmall(name string, data []byte, fields ...uint64) error {
	if err := l.failed(); err != nil {
		return err
	}
	b := le.AppendUint32([]byte(smallMagic), formatVersion)
	b = le.AppendUint32(b, 0)
	for _, field := range fields {
		b = le.AppendUint64(b, field)
	}
	b = append(b, data...)
	le.PutUint32(b[12:], checksum(b[smallHeaderSize:]))
	return l.poisonIfFatal(replaceFile(l.fs, filepath.Join(l.dir, name), b, 0))
}

// readSmall fills in fields from a small file, and returns the data after them.
func readSmall(fsys FS, path string, fields ...*uint64) ([]byte, error) {
	b, err := fsys.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseSmall(path, b, fields...)
}

func parseSmall(path string, b []byte, fields ...*uint64) ([]byte, error) {
	if err := checkMagic(path, b, smallMagic, smallHeaderSize); err != nil {
		return nil, err
	}
	body := b[smallHeaderSize:]
	if le.Uint32(b[12:]) != checksum(body) || len(body) < 8*len(fields) {
		return nil, &DamageError{File: path, Offset: smallHeaderSize, Reason: "the content fails its checksum"}
	}
	for _, field := range fields {
		*field, body = le.Uint64(body), body[8:]
	}
	return body, nil
}

func metaFile(name string) (string, error) {
	if name == "" || len(name) > maxMetaName || strings.ContainsAny(name, "/\x00") {
		return "", fmt.Errorf("%q cannot name a metadata file: use 1 to %d bytes and no slash", name, maxMetaName)
	}
	return name + metaExt, nil
}

// WriteMeta durably and atomically replaces the small file that another package keeps under name.
func (l *Log) WriteMeta(name string, data []byte) error {
	file, err := metaFile(name)
	if err != nil {
		return err
	}
	l.metaMu.Lock()
	defer l.metaMu.Unlock()
	return l.writeSmall(file, data)
}

// ReadMeta returns what WriteMeta saved under name, or an error that is fs.ErrNotExist.
func (l *Log) ReadMeta(name string) ([]byte, error) {
	file, err := metaFile(name)
	if err != nil {
		return nil, err
	}
	return readSmall(l.fs, filepath.Join(l.dir, file))
}

// WriteJSON is WriteMeta for a value.
func WriteJSON(l *Log, name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return l.WriteMeta(name, data)
}

// ReadJSON is ReadMeta for what WriteJSON saved.
func ReadJSON(l *Log, name string, into any) error {
	data, err := l.ReadMeta(name)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// RemoveMeta durably removes what WriteMeta saved under name, if anything.
func (l *Log) RemoveMeta(name string) error {
	file, err := metaFile(name)
	if err != nil {
		return err
	}
	l.metaMu.Lock()
	defer l.metaMu.Unlock()
	if err := l.failed(); err != nil {
		return err
	}
	if err := l.fs.Remove(filepath.Join(l.dir, file)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return l.poisonIfFatal(fatal(l.fs.SyncDir(l.dir)))
}
