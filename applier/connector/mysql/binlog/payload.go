package binlog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/fields"
)

// The fields that open a payload event, and the values of payloadMethod.
const (
	payloadFieldsEnd = 0
	payloadSize      = 1
	payloadMethod    = 2
	payloadPlainSize = 3

	methodZstd = 0
	methodNone = 255
)

const (
	// mostPayloadFieldBytes is far more than the three numbers that MySQL writes.
	mostPayloadFieldBytes = 512
	// mostWindowBytes is what zstd's highest level uses.
	mostWindowBytes = 128 << 20
)

// unpacker opens compressed transactions, one event at a time. The zero value is ready.
type unpacker struct {
	packed bufio.Reader
	zstd   *zstd.Decoder
	header [binlog.HeaderSize]byte
	body   bytes.Buffer
}

// unpack passes the events in the body of a payload event to visit. It may leave the end of body unread.
func (u *unpacker) unpack(body io.Reader, visit func(header binlog.Event, body []byte) error) error {
	plain, err := u.open(body)
	if err != nil {
		return err
	}
	defer func() {
		if u.body.Cap() > spoolBytes {
			u.body = bytes.Buffer{}
		}
	}()
	header, event := binlog.Event(u.header[:]), &io.LimitedReader{R: plain}
	for {
		if _, err := io.ReadFull(plain, header); errors.Is(err, io.EOF) && plain.N <= 0 {
			return nil
		} else if err != nil {
			return fmt.Errorf("its compressed events are damaged: %v", err)
		}
		event.N = int64(header.Size() - binlog.HeaderSize)
		if event.N < 0 || event.N > min(plain.N, binlog.MaxEventSize) {
			return fmt.Errorf("it has a compressed event whose length, %d, is impossible", header.Size())
		}
		// The buffer grows with what arrives, not with what the header claims.
		u.body.Reset()
		if _, err := u.body.ReadFrom(event); err != nil {
			return fmt.Errorf("its compressed events are damaged: %v", err)
		} else if event.N > 0 {
			return errors.New("its compressed events are cut short")
		}
		if err := visit(header, u.body.Bytes()); err != nil {
			return err
		}
	}
}

// open reads the fields, and returns the events that follow them.
func (u *unpacker) open(body io.Reader) (_ *io.LimitedReader, err error) {
	u.packed.Reset(body)
	start, _ := u.packed.Peek(mostPayloadFieldBytes) // less of it is no error
	in := fields.Reader{Rest: start}
	method, packedSize, plainSize := uint64(methodNone), uint64(0), uint64(0)
	for field := in.Packed(); field != payloadFieldsEnd; field = in.Packed() {
		switch value := (fields.Reader{Rest: in.Take(in.Packed())}); field {
		case payloadSize:
			packedSize = value.Packed()
		case payloadMethod:
			method = value.Packed()
		case payloadPlainSize:
			plainSize = value.Packed()
		}
	}
	if method == methodNone {
		plainSize = packedSize
	}
	if in.Failed || int64(plainSize) <= 0 {
		return nil, errors.New("the header of its compressed events is malformed")
	}
	_, _ = u.packed.Discard(len(start) - len(in.Rest))
	if method == methodNone {
		return &io.LimitedReader{R: &u.packed, N: int64(plainSize)}, nil
	} else if method != methodZstd {
		return nil, fmt.Errorf("it is compressed by method %d, which this version of binraft does not know; upgrade binraft", method)
	}
	if u.zstd == nil {
		// With one thread the decoder starts no goroutine, and needs no Close.
		if u.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(mostWindowBytes)); err != nil {
			return nil, err
		}
	}
	return &io.LimitedReader{R: u.zstd, N: int64(plainSize)}, u.zstd.Reset(&u.packed)
}
