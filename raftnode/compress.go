package raftnode

import (
	"fmt"
	"io"
	"net/http"

	"github.com/klauspost/compress/zstd"
)

// A compressed stream is the same frames inside one endless zstd frame. The
// dialler offers it, and the answer decides: yes if either member asks for it.
// A member that knows nothing of these headers gets and sends plain frames.
const (
	offerHeader    = "X-Binraft-Can-Compress"
	compressHeader = "X-Binraft-Compress"
	zstdName       = "zstd"
	// zstdWindowBytes is all the history that either end keeps. A stream that declares more is refused.
	zstdWindowBytes = 1 << 20
)

func offerCompression(request http.Header, wanted bool) {
	request.Set(offerHeader, zstdName)
	if wanted {
		request.Set(compressHeader, zstdName)
	}
}

func agreeToCompression(request http.Header, wanted bool) bool {
	return request.Get(offerHeader) == zstdName && (wanted || request.Get(compressHeader) == zstdName)
}

// compressingStream sends each write at once, so that no message waits for the next.
type compressingStream struct {
	io.ReadCloser
	encoder *zstd.Encoder
}

func compress(stream io.ReadWriteCloser) io.ReadWriteCloser {
	// Only a bad option fails. With a concurrency of 1 there is no goroutine to end.
	encoder, _ := zstd.NewWriter(stream, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(zstdWindowBytes), zstd.WithAllLitEntropyCompression(true), zstd.WithEncoderCRC(false))
	return &compressingStream{stream, encoder}
}

func (s *compressingStream) Write(p []byte) (int, error) {
	written, err := s.encoder.Write(p)
	if err != nil {
		return written, err
	}
	return written, s.encoder.Flush()
}

// expandingReader expands a block at a time, and only as it is read.
type expandingReader struct {
	source  watchedReader
	decoder *zstd.Decoder
}

func expand(stream io.Reader) io.Reader {
	r := &expandingReader{source: watchedReader{Reader: stream}}
	// As in compress, nothing can fail here or needs closing.
	r.decoder, _ = zstd.NewReader(&r.source, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(zstdWindowBytes),
		zstd.WithDecoderMaxMemory(zstdWindowBytes))
	return r
}

func (r *expandingReader) Read(p []byte) (int, error) {
	read, err := r.decoder.Read(p)
	if err != nil && !r.source.failed {
		err = fmt.Errorf("%w: %w", errMalformed, err)
	}
	return read, err
}

// watchedReader tells a broken connection from bad bytes.
type watchedReader struct {
	io.Reader
	failed bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	read, err := r.Reader.Read(p)
	r.failed = r.failed || err != nil
	return read, err
}
