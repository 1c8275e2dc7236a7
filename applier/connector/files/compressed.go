package files

import (
	"compress/bzip2"
	"compress/gzip"
	"io"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// decompressor returns a stream's content. It holds nothing that needs closing.
type decompressor func(io.Reader) (io.Reader, error)

// cutCompression returns a file's name without a compressor's extension. The decompressor is nil if it has none.
func cutCompression(file string) (string, decompressor) {
	extension := filepath.Ext(file)
	inner := strings.TrimSuffix(file, extension)
	switch strings.ToLower(extension) {
	case ".gz", ".gzip":
		return inner, func(in io.Reader) (io.Reader, error) { return gzip.NewReader(in) }
	case ".zst", ".zstd":
		// With a concurrency of 1, the decoder starts no goroutine.
		return inner, func(in io.Reader) (io.Reader, error) { return zstd.NewReader(in, zstd.WithDecoderConcurrency(1)) }
	case ".bz2":
		return inner, func(in io.Reader) (io.Reader, error) { return bzip2.NewReader(in), nil }
	}
	return file, nil
}
