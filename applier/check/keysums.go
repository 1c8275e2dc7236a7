package check

import (
	"encoding/gob"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"os"
	"sync"
)

const (
	keySumsBytes = 16 << 20
	spillFiles   = 32
	// entryBytes is what a map spends on an entry, besides its key's text.
	entryBytes = 64
)

// keySums adds up weights by key, to find the keys whose sum is not zero. A source row adds
// its weight and a target row takes it away, in any order. What has not cancelled
// out goes to temporary files once it outgrows the limit. It is safe for concurrent use.
type keySums struct {
	limit int
	seed  maphash.Seed

	mu       sync.Mutex
	sums     map[string]uint64
	bytes    int
	files    []*os.File
	encoders []*gob.Encoder
}

// spilledSum is an entry of the map in a temporary file.
type spilledSum struct {
	Key string
	Sum uint64
}

func newKeySums(limit int) *keySums {
	return &keySums{limit: limit, seed: maphash.MakeSeed(), sums: map[string]uint64{}}
}

func (l *keySums) add(key string, weight uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	sum, known := l.sums[key]
	if !known {
		l.bytes += entryBytes + len(key)
	}
	if sum += weight; sum == 0 {
		delete(l.sums, key)
		l.bytes -= entryBytes + len(key)
		return nil
	}
	l.sums[key] = sum
	// One key alone is never spilled, so draining ends.
	if l.bytes > l.limit && len(l.sums) > 1 {
		return l.spill()
	}
	return nil
}

func (l *keySums) spill() (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot keep unmatched keys in a temporary file (TMPDIR names the folder): %w", err)
		}
	}()
	for len(l.files) < spillFiles {
		file, err := os.CreateTemp("", "binraft-check-")
		if err != nil {
			return err
		}
		l.files, l.encoders = append(l.files, file), append(l.encoders, gob.NewEncoder(file))
		// Without a name, it goes away however the process ends.
		if err := os.Remove(file.Name()); err != nil {
			return err
		}
	}
	var parts [spillFiles][]spilledSum
	for key, sum := range l.sums {
		part := &parts[maphash.String(l.seed, key)%spillFiles]
		*part = append(*part, spilledSum{key, sum})
	}
	clear(l.sums)
	l.bytes = 0
	for i, part := range parts {
		if err := l.encoders[i].Encode(part); err != nil {
			return err
		}
	}
	return nil
}

// drain passes each key whose sum is not zero to visit, once. Nothing may be added afterwards.
func (l *keySums) drain(visit func(key string) error) error {
	if l.files == nil {
		for key := range l.sums {
			if err := visit(key); err != nil {
				return err
			}
		}
		return nil
	}
	if err := l.spill(); err != nil {
		return err
	}
	l.sums = nil
	for _, file := range l.files {
		// A new seed divides a part that is still too large.
		part := newKeySums(l.limit)
		err := part.load(file)
		if err == nil {
			err = part.drain(visit)
		}
		part.close()
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *keySums) load(file *os.File) error {
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return err
	}
	for decoder := gob.NewDecoder(file); ; {
		var part []spilledSum
		if err := decoder.Decode(&part); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, entry := range part {
			if err := l.add(entry.Key, entry.Sum); err != nil {
				return err
			}
		}
	}
}

func (l *keySums) close() {
	for _, file := range l.files {
		_ = file.Close()
	}
}
