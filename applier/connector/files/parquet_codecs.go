package files

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
	"github.com/pierrec/lz4/v4"
)

// checkCodecs refuses a compression that the library lacks, before any row is copied.
func checkCodecs(metadata *format.FileMetaData) error {
	for _, group := range metadata.RowGroups {
		for i := range group.Columns {
			if codec := group.Columns[i].MetaData.Codec; codec == format.LZO || codec == format.Lz4 {
				return fmt.Errorf("it is compressed with Hadoop's %s, which is not supported: write it with Snappy, gzip, Zstandard, Brotli or LZ4_RAW", codec)
			}
		}
	}
	return nil
}

// checkLZ4 tries each LZ4 page of a row group. The library takes a damaged one for a
// large one, and doubles its buffer until the process is out of memory.
func checkLZ4(file *parquet.File, group *format.RowGroup) error {
	for i := range group.Columns {
		chunk := &group.Columns[i].MetaData
		if chunk.Codec != format.Lz4Raw {
			continue
		}
		in := bufio.NewReader(io.NewSectionReader(file, cmp.Or(chunk.DictionaryPageOffset, chunk.DataPageOffset), chunk.TotalCompressedSize))
		for _, err := in.Peek(1); !errors.Is(err, io.EOF); _, err = in.Peek(1) {
			if err := checkLZ4Page(in); err != nil {
				return fmt.Errorf("a page of column %.64q: %w", chunk.PathInSchema[0], err)
			}
		}
	}
	return nil
}

func checkLZ4Page(in *bufio.Reader) error {
	// One more byte of a match's length stands for 255 bytes.
	const maxRatio = 255
	var header format.PageHeader
	if err := thrift.NewDecoder(new(thrift.CompactProtocol).NewReader(in)).Decode(&header); err != nil {
		return err
	}
	page, err := io.ReadAll(io.LimitReader(in, int64(header.CompressedPageSize)))
	if err != nil {
		return err
	}
	if v2 := header.DataPageHeaderV2.V; header.Type == format.DataPageV2 {
		if v2.IsCompressed.Valid && !v2.IsCompressed.V {
			return nil
		}
		page = page[v2.RepetitionLevelsByteLength+v2.DefinitionLevelsByteLength:]
	}
	_, err = lz4.UncompressBlock(page, make([]byte, min(int(header.UncompressedPageSize), maxRatio*len(page))))
	return err
}
