package clock

import (
	"io"
	"time"
)

// WatchedReader lets a timer run only while a read waits, so that it fires for a silent peer and not for a slow caller.
type WatchedReader struct {
	io.Reader
	Timer    *time.Timer
	Patience time.Duration
}

func (r WatchedReader) Read(p []byte) (int, error) {
	r.Timer.Reset(r.Patience)
	defer r.Timer.Stop()
	return r.Reader.Read(p)
}
