package files

import (
	"bytes"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"
)

// DuckDB computes the deltas of an INT32 column in 64 bits, so one may take 33. The library decodes that
// to a wrong number, with no error. The encoding is the same for INT64, so such a chunk is read as that
// type, and each value is cut to 32 bits, which is right for any writer's deltas.

// isDeltaInt32 recognizes a chunk of INT32 that has nothing but deltas and levels.
func isDeltaInt32(chunk *format.ColumnMetaData) bool {
	return chunk.Type == format.Int32 && slices.Contains(chunk.Encoding, format.DeltaBinaryPacked) &&
		!slices.ContainsFunc(chunk.Encoding, func(e format.Encoding) bool {
			return e != format.DeltaBinaryPacked && e != format.RLE && e != format.BitPacked
		})
}

// chunksOf returns the column chunks of a row group, with INT64 values for those of isDeltaInt32.
func (f *parquetFile) chunksOf(group int) (chunks []parquet.ColumnChunk, err error) {
	chunks = slices.Clone(f.file.RowGroups()[group].ColumnChunks())
	for i := range chunks {
		if !isDeltaInt32(&f.file.Metadata().RowGroups[group].Columns[i].MetaData) {
			continue
		}
		if f.widened == nil {
			if f.widened, err = openWidened(f.file); err != nil {
				return nil, err
			}
		}
		chunks[i] = f.widened.RowGroups()[group].ColumnChunks()[i]
	}
	return chunks, nil
}

// openWidened opens a file again, as if it ended in a footer that has INT64 for each INT32.
func openWidened(file *parquet.File) (*parquet.File, error) {
	metadata := *file.Metadata()
	metadata.Schema = slices.Clone(metadata.Schema)
	for i, element := range metadata.Schema {
		if element.Type.Valid && element.Type.V == format.Int32 {
			metadata.Schema[i] = format.SchemaElement{Name: element.Name, RepetitionType: element.RepetitionType}
			metadata.Schema[i].Type.Set(format.Int64)
		}
	}
	footer, err := appendFooter(nil, &metadata)
	if err != nil {
		return nil, err
	}
	return parquet.OpenFile(refooted{file, bytes.NewReader(footer)}, file.Size()+int64(len(footer)), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
}

// refooted is a file with a second footer after its end. No read spans both.
type refooted struct {
	file   *parquet.File
	footer io.ReaderAt
}

func (r refooted) ReadAt(data []byte, offset int64) (int, error) {
	if offset < r.file.Size() {
		return r.file.ReadAt(data, offset)
	}
	return r.footer.ReadAt(data, offset-r.file.Size())
}
