package disk

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
)

const (
	sectorSize       = 512
	recordHeaderSize = 3 * 8
)

// record is a file's size and some of its bytes before a change. Bytes past its end are zeros.
type record struct {
	fileSize, offset int64
	old              []byte
}

func (r record) encode() []byte {
	out := make([]byte, 0, recordHeaderSize+len(r.old))
	for _, field := range []int64{r.fileSize, r.offset, int64(len(r.old))} {
		out = binary.LittleEndian.AppendUint64(out, uint64(field))
	}
	return append(out, r.old...)
}

// decode returns the whole records and their length. The change of a torn one was never made.
func decode(log []byte) (records []record, length int64) {
	for len(log) >= recordHeaderSize {
		field := func(i int) uint64 { return binary.LittleEndian.Uint64(log[8*i:]) }
		if field(2) > uint64(len(log)-recordHeaderSize) {
			break
		}
		end := recordHeaderSize + int64(field(2))
		records = append(records, record{fileSize: int64(field(0)), offset: int64(field(1)), old: log[recordHeaderSize:end]})
		log, length = log[end:], length+end
	}
	return records, length
}

// openUndo continues the undo log of a killed process, whose writes are still not synced.
func (d Disk) openUndo(content *os.File) (*os.File, error) {
	info, err := content.Stat()
	if err != nil {
		return nil, err
	}
	undo, err := os.OpenFile(d.undoPath(info), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	log, err := io.ReadAll(undo)
	if err != nil {
		return undo, err
	}
	_, whole := decode(log)
	return undo, undo.Truncate(whole)
}

// LoseUnsynced does to a stopped member what a power cut may: each unsynced
// sector and size goes back to its synced state with a chance of percent in
// 100. The rest becomes durable. It returns how many sectors were lost.
func (d Disk) LoseUnsynced(random *rand.Rand, percent int) (sectors int, err error) {
	err = filepath.Walk(d.data, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		log, err := os.ReadFile(d.undoPath(info))
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		if records, _ := decode(log); len(records) > 0 {
			lost, err := revert(path, records, func() bool { return random.IntN(100) < percent })
			if sectors += lost; err != nil {
				return err
			}
		}
		return os.Remove(d.undoPath(info))
	})
	return sectors, errors.Join(err, os.RemoveAll(d.stalledPath()))
}

func revert(path string, records []record, lose func() bool) (sectors int, err error) {
	now, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	synced := make([]byte, max(int64(len(now)), records[0].fileSize))
	copy(synced, now)
	for _, r := range slices.Backward(records) {
		copy(synced[min(r.offset, int64(len(synced))):], r.old)
	}
	after := now
	if lose() {
		// A truncation that is lost brings back all that it cut.
		after = slices.Concat(now, synced[len(now):])[:records[0].fileSize]
	}
	for start := 0; start < len(after); start += sectorSize {
		end := min(start+sectorSize, len(after))
		if !slices.Equal(after[start:end], synced[start:end]) && lose() {
			copy(after[start:end], synced[start:end])
			sectors++
		}
	}
	return sectors, os.WriteFile(path, after, 0o600)
}
