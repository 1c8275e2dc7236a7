package files

import (
	"encoding/binary"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const parquetMagic = "PAR1"

// parquetSink passes on the row groups that the library writes, and ends the file with a footer of its own.
type parquetSink struct {
	out   io.Writer
	begun bool
}

func (s *parquetSink) Write(data []byte) (int, error) {
	s.begun = true
	return s.out.Write(data)
}

// finish closes a writer that has no buffer of its own.
func (s *parquetSink) finish(writer *parquet.GenericWriter[any]) error {
	if err := writer.Flush(); err != nil {
		return err
	}
	var end []byte
	if !s.begun {
		end = []byte(parquetMagic)
	}
	out := s.out
	s.out = io.Discard
	if err := writer.Close(); err != nil {
		return err
	}
	metadata := writer.File().Metadata()
	correctFooter(metadata, writer.Schema().Fields())
	end, err := appendFooter(end, metadata)
	if err == nil {
		_, err = out.Write(end)
	}
	return err
}

// appendFooter appends what ends a file: its metadata, their length, and the magic.
func appendFooter(end []byte, metadata *format.FileMetaData) ([]byte, error) {
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), metadata)
	return append(binary.LittleEndian.AppendUint32(append(end, footer...), uint32(len(footer))), parquetMagic...), err
}

// correctFooter mends what makes Spark or Hive fail on a file, or pass over rows that match a filter.
func correctFooter(metadata *format.FileMetaData, fields []parquet.Field) {
	metadata.Version = 1 // the file uses nothing of version 2
	// parquet-mr 1.8.1 must pass over the statistics of strings, or its filters fail. It does so for a writer
	// without a name, and also for the library's name, but then with a stack trace in its log for each column.
	metadata.CreatedBy = ""
	for i, element := range metadata.Schema {
		if element.Type.V != format.FixedLenByteArray {
			// Hive does not find a column of numbers that has a length.
			metadata.Schema[i].TypeLength.Reset()
		}
	}
	for _, group := range metadata.RowGroups {
		for i := range group.Columns {
			chunk := &group.Columns[i]
			// The file has no page index: the library's says that a column without bounds holds only empty strings.
			chunk.ColumnIndexOffset, chunk.ColumnIndexLength, chunk.OffsetIndexOffset, chunk.OffsetIndexLength = 0, 0, 0, 0
			if statistics := &chunk.MetaData.Statistics; isSignedNumber(fields[i].Type()) {
				// parquet-mr 1.8.1 knows only these older fields, which are in signed order, and takes 0 for a missing one.
				statistics.Min, statistics.Max = statistics.MinValue, statistics.MaxValue
			}
		}
	}
}

func isSignedNumber(t parquet.Type) bool {
	if integer, is := logicalType(t).(*format.IntType); is {
		return integer.IsSigned
	}
	kind := t.Kind()
	return kind == parquet.Int32 || kind == parquet.Int64 || kind == parquet.Float || kind == parquet.Double
}
