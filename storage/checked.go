package storage

import (
	"sync/atomic"
	"time"
)

const (
	// sharedCheckBytes is the least payload whose check is worth sharing.
	sharedCheckBytes = 64 << 10
	// sharedCheckTime is far less than a slow reader may itself take between a frame's check and its use.
	sharedCheckTime = time.Second
)

// recentChecks lets cursors that pass a frame at about the same time share one check of its CRC.
// A slot holds the latest frame that fell on it.
type recentChecks [4096]atomic.Pointer[passedCheck]

type passedCheck struct {
	salt   uint64 // with offset, names bytes that never change
	offset int64
	at     time.Time
}

// payload is f.payload, without the checksum if the frame has just passed it.
func (r *recentChecks) payload(s *segment, f *frame) ([]byte, error) {
	if f.length < sharedCheckBytes {
		return f.payload(s.data)
	}
	slot := &r[(s.salt+uint64(f.offset/sharedCheckBytes))%uint64(len(r))]
	if last := slot.Load(); last != nil && last.salt == s.salt && last.offset == f.offset && time.Since(last.at) < sharedCheckTime {
		return f.records(s.data), nil
	}
	records, err := f.payload(s.data)
	if err == nil {
		slot.Store(&passedCheck{s.salt, f.offset, time.Now()})
	}
	return records, err
}
