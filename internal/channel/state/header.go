package state

import (
	"bytes"
	"errors"
	"slices"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

var errBadHeader = errors.New("the file's first two events are malformed")

// Header returns the file's format description and previous-GTIDs events.
func (f File) Header() []byte {
	if len(f.Lead) == f.HeaderSize {
		return f.Lead
	}
	header := slices.Concat(f.Lead, f.Previous.Set().Encode())
	if format := f.Format(); format.Checksum() {
		header = append(header, make([]byte, binlog.ChecksumSize)...)
		binlog.Event(header[len(format):]).Seal()
	}
	return header
}

// setHeader keeps of a header only what Previous does not give. parseHeader must have accepted it.
func (f *File) setHeader(header []byte) {
	f.Lead, f.HeaderSize = bytes.Clone(header[:binlog.Event(header).Size()+binlog.HeaderSize]), len(header)
	if !bytes.Equal(f.Header(), header) {
		f.Lead = header // a set has more than one encoding
	}
}

// parseHeader returns the previous GTIDs that a file's header states.
func parseHeader(header binlog.Event) (gtid.Set, error) {
	if len(header) < binlog.HeaderSize || header.Size() < binlog.HeaderSize || len(header) < header.Size()+binlog.HeaderSize {
		return gtid.Set{}, errBadHeader
	}
	format, err := binlog.ParseFormat(header[:header.Size()])
	if err != nil {
		return gtid.Set{}, err
	}
	return header[len(format):].PreviousSet(format.Checksum())
}

// WithHeader returns the file with the given header, and the Previous that this states.
func (f File) WithHeader(header []byte) (File, error) {
	previous, err := parseHeader(header)
	if err != nil {
		return File{}, err
	}
	f.Previous = gtid.Shared{}.With(previous)
	f.setHeader(header)
	return f, nil
}
