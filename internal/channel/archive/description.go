package archive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/google/uuid"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

const (
	// wholeFormat repeats the file's header and its previous GTIDs. compactFormat leaves them to the file.
	wholeFormat, compactFormat = 1, 2
	// maxRepeatedHeader is the size up to which repeating a header is cheaper than a second request for it.
	maxRepeatedHeader   = 4 << 10
	maxDescriptionBytes = 64 << 20
	indexFolder         = "index"
)

var errDescription = errors.New("it describes another cluster's file, or is damaged")

// description is the object that makes an uploaded file part of the archive.
type description struct {
	Version int       `json:"version"`
	Cluster uuid.UUID `json:"cluster"`
	File    struct {
		state.Indexed
		// These two are only in wholeFormat.
		Header   []byte    `json:"header,omitempty"`
		Previous *gtid.Set `json:"previous,omitempty"`
	} `json:"file"`
}

func descriptionName(number uint64) string {
	return indexFolder + "/" + binlog.FileName(number) + ".json"
}

func (a *Archive) encodeDescription(file state.Indexed, mayCompact bool) ([]byte, error) {
	d := description{Version: compactFormat, Cluster: a.cluster}
	d.File.Indexed = file
	// A header without a checksum is repeated too, as damage to it in the file would go unnoticed.
	if !mayCompact || file.HeaderSize <= maxRepeatedHeader || !file.Format().Checksum() {
		d.Version, d.File.Header, d.File.Previous = wholeFormat, file.Header(), new(file.Previous.Set())
		d.File.Lead, d.File.HeaderSize = nil, 0
	}
	return json.Marshal(d)
}

// Describe returns what is known of an archived file, or state.ErrPurged if the archive lacks it.
func (a *Archive) Describe(ctx context.Context, number uint64) (state.Indexed, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	d, err := a.readDescription(ctx, number)
	if err != nil {
		return state.Indexed{}, err
	}
	file, header := d.File.Indexed, d.File.Header
	if d.Version == compactFormat {
		if header, err = a.readHeader(ctx, file.File); err != nil {
			return state.Indexed{}, err
		}
	}
	if file.File, err = file.WithHeader(header); err != nil {
		return state.Indexed{}, a.wrap(descriptionName(number), errors.Join(errDescription, err))
	}
	return file, nil
}

func (a *Archive) readDescription(ctx context.Context, number uint64) (d description, err error) {
	content, _, err := a.get(ctx, descriptionName(number), 0)
	if err != nil {
		return d, err
	}
	defer content.Close()
	switch err = json.NewDecoder(io.LimitReader(content, maxDescriptionBytes)).Decode(&d); {
	case err != nil:
	case d.Version != wholeFormat && d.Version != compactFormat:
		err = fmt.Errorf("it has format %d, and this binraft reads up to %d; upgrade it", d.Version, compactFormat)
	case d.Cluster != a.cluster || d.File.Number != number || !d.File.Closed():
		err = errDescription
	default:
		return d, nil
	}
	return d, a.wrap(descriptionName(number), err)
}

// readHeader returns an archived file's first two events, which must have checksums.
func (a *Archive) readHeader(ctx context.Context, file state.File) ([]byte, error) {
	content, err := a.Read(ctx, file, binlog.FirstOffset)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	header, err := io.ReadAll(io.LimitReader(content, int64(min(file.HeaderSize, maxDescriptionBytes))))
	if err != nil {
		return nil, a.wrap(file.Name(), err)
	}
	if len(header) >= binlog.HeaderSize {
		second := min(binlog.Event(header).Size(), len(header))
		if binlog.Event(header[:second]).Intact() && binlog.Event(header[second:]).Intact() {
			return header, nil
		}
	}
	return nil, a.wrap(file.Name(), errors.New("its first two events are damaged; restore it from another copy"))
}
