package files

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"binraft/applier/model"
)

var errHalfCharacter = errors.New("it has half of a UTF-16 surrogate pair, or the U+FFFD that stands for one: mend it, or save the file as UTF-8")

// textFile is what CSV and JSON Lines share.
type textFile struct {
	file    *os.File
	name    model.Name
	options *options
	definition
	decompress decompressor
	// needsNoDecoder is true for UTF-8. It starts at textStart, after any byte-order mark.
	needsNoDecoder bool
	textStart      int64
	// body is where the rows start.
	body span
	dialect
}

func openText(file *os.File, name model.Name, format string, options *options) (source, error) {
	f := &textFile{file: file, name: name, options: options, body: span{Line: 1}}
	_, f.decompress = cutCompression(file.Name())
	content, err := f.content()
	if err != nil {
		return nil, err
	}
	// The first bytes do not choose the decoder. They tell whether an offset in the text is one in the file too.
	start, err := io.ReadAll(io.LimitReader(content, int64(len("\uFEFF"))))
	if err != nil {
		return nil, err
	}
	if string(start) == "\uFEFF" {
		f.needsNoDecoder, f.textStart = true, int64(len(start))
	} else {
		f.needsNoDecoder = options.encoding == nil && (len(start) == 0 || start[0] < 0xFE)
	}
	if f.definition, err = readSidecar(file.Name(), name); err != nil {
		return nil, err
	}
	if format == formatJSONL {
		return jsonFile{f}, nil
	}
	return openCSV(f)
}

func (f *textFile) asText() *textFile { return f }

// seekable tells whether an offset in the text can be reached without reading what comes before it.
func (f *textFile) seekable() bool { return f.needsNoDecoder && f.decompress == nil }

// content returns the file's bytes from their start, decompressed.
func (f *textFile) content() (io.Reader, error) {
	stored := io.NewSectionReader(f.file, 0, math.MaxInt64)
	if f.decompress == nil {
		return stored, nil
	}
	content, err := f.decompress(bufio.NewReaderSize(stored, bufferBytes))
	if err != nil {
		return nil, fmt.Errorf("it is not compressed as its name says: %w", err)
	}
	return content, nil
}

// textFrom returns the file's text in UTF-8, from an offset in that text.
func (f *textFile) textFrom(offset int64) (io.Reader, error) {
	if f.seekable() {
		return io.NewSectionReader(f.file, f.textStart+offset, math.MaxInt64), nil
	}
	text, err := f.content()
	if err != nil {
		return nil, err
	}
	var decoder transform.Transformer = transform.Nop
	if f.options.encoding != nil {
		decoder = f.options.encoding.NewDecoder()
	}
	text = transform.NewReader(text, unicode.BOMOverride(decoder))
	_, err = io.CopyN(io.Discard, text, offset)
	return text, err
}

// scan calls each at every record of a span. An End of 0 is the file's.
func (f *textFile) scan(from span, each func(*scanner) error) error {
	text, err := f.textFrom(from.Start)
	if err != nil {
		return err
	}
	s := &scanner{in: bufio.NewReaderSize(text, bufferBytes), dialect: f.dialect, limit: maxRowBytes, offset: from.Start, line: from.Line}
	for from.End == 0 || s.offset < from.End {
		if err := s.next(); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := each(s); err != nil {
			return err
		}
	}
	return nil
}

// split reads the whole file, as only that tells a line end in quotes from one between rows.
func (f *textFile) split(ctx context.Context, bytes int64) (spans []span, rows int64, err error) {
	spans = []span{f.body}
	err = f.scan(f.body, func(s *scanner) error {
		if last := &spans[len(spans)-1]; f.seekable() && s.offset-last.Start >= bytes {
			last.End = s.offset
			spans = append(spans, span{Start: s.offset, Line: s.line})
		}
		rows++
		return ctx.Err()
	})
	return spans, rows, err
}

// record describes the scanner's latest record, with a problem if it is not text.
func (f *textFile) record(s *scanner, within span, cells []cell) record {
	clear(cells)
	r := record{cells: cells, number: s.first, rest: span{Start: s.offset, End: within.End, Line: s.line}, text: func() string { return string(s.text) }}
	if !utf8.Valid(s.text) {
		r.problem = errNotUTF8
	} else if !f.needsNoDecoder && bytes.ContainsRune(s.text, utf8.RuneError) {
		// The decoders put U+FFFD for what they cannot read.
		if r.problem = errHalfCharacter; f.options.encoding != nil {
			r.problem = errors.New("it has bytes that are no character of the URL's encoding")
		}
	}
	return r
}
