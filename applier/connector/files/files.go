// Package files reads and writes folders of CSV, JSON Lines or Parquet files, a file for each table.
// A Reader splits each file into spans that tasks read side by side. A Writer keeps chunks in a hidden
// staging folder, and joins them into a table's file once its copy is complete.
//
// A table's definition travels as a CREATE TABLE, beside a text file (its sidecar) or inside a Parquet file.
// Files are untrusted: that statement is only ever parsed, and a target gets one that is built anew.
package files

import (
	"compress/bzip2"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/klauspost/compress/zstd"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// The formats, as URL schemes and file extensions.
const (
	formatCSV     = "csv"
	formatJSONL   = "jsonl"
	formatParquet = "parquet"
)

const (
	// maxRowBytes bounds a row as its file has it. A blob takes twice its size in CSV.
	maxRowBytes = 256 << 20
	// maxDepth and maxColumns are MySQL's own limits for a document and a table.
	maxDepth   = 100
	maxColumns = 4096
	// taskBytes is about how much of a file one task reads.
	taskBytes   = 32 << 20
	bufferBytes = 256 << 10
	dirMode     = 0o750
)

var errRowTooLarge = fmt.Errorf("the row takes over %d MiB in the file, which is the limit", maxRowBytes>>20)

// escapeName writes a name in characters that mean nothing to a file system, and leaves no dot.
func escapeName(name string) string {
	var escaped strings.Builder
	for _, r := range name {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' || r == '-' && escaped.Len() > 0 {
			escaped.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}

// unescapeName leaves a name such as "100%" alone, which escapeName cannot have made.
func unescapeName(escaped string) string {
	if name, err := url.PathUnescape(escaped); err == nil {
		return name
	}
	return escaped
}

func fileName(name model.Name, format string) string {
	return escapeName(name.Schema) + "." + escapeName(name.Table) + "." + format
}

// splitFileName returns a file's name without its extensions, and the format that they tell, or "".
func splitFileName(file string) (stem, format string) {
	file, decompress := cutCompression(file)
	extension := filepath.Ext(file)
	switch strings.ToLower(extension) {
	case ".csv", ".tsv":
		format = formatCSV
	case ".jsonl", ".ndjson":
		format = formatJSONL
	case ".parquet":
		if decompress == nil {
			format = formatParquet
		}
	}
	return strings.TrimSuffix(file, extension), format
}

// describeNames says, for an error message, which file names belong to a format.
func describeNames(format string) string {
	if format == formatParquet {
		return "TABLE.parquet"
	}
	return "TABLE." + format + ", with .gz, .zst or .bz2 after that if it is compressed"
}

// tableName returns the table that the stem of a file's name stands for.
func tableName(stem, schema string) model.Name {
	first, rest, qualified := strings.Cut(stem, ".")
	if !qualified {
		return model.Name{Schema: schema, Table: unescapeName(first)}
	}
	return model.Name{Schema: unescapeName(first), Table: unescapeName(rest)}
}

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

// Connectors returns one for each format.
func Connectors() (all []endpoint.Connector) {
	for _, format := range []string{formatCSV, formatJSONL, formatParquet} {
		all = append(all, endpoint.Connector{
			Scheme: format,
			Syntax: endpoint.Syntax{Location: endpoint.LocalFolder},
			Can:    endpoint.Capabilities{Source: true},
			OpenReader: func(_ context.Context, settings endpoint.ReaderSettings) (endpoint.ReaderParts, error) {
				r, err := OpenReader(settings)
				if err != nil {
					return endpoint.ReaderParts{}, err
				}
				return endpoint.ReaderParts{Reader: r, Expect: r.Expect}, nil
			},
			OpenWriter: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
				w, err := Open(ctx, settings)
				return endpoint.WriterParts{Writer: w, Fencer: w}, err
			},
		})
	}
	return all
}
