package binlogserver

import (
	"encoding/binary"
	"errors"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/gtid"
)

const (
	dumpNonBlocking = 1
	dumpHeartbeatV2 = 2
)

var errTruncated = errors.New("the packet ends early")

// dumpRequest starts at file and offset if it names a file or has no set, and leaves out the set's transactions.
type dumpRequest struct {
	flags    uint16
	serverID uint32
	file     string
	offset   uint64
	byGTID   bool
	have     gtid.Set
}

func (r dumpRequest) nonBlocking() bool { return r.flags&dumpNonBlocking != 0 || r.serverID == 0 }

func parseDumpRequest(command byte, body []byte) (request dumpRequest, err error) {
	f := fields{rest: body}
	if request.byGTID = command == mysql.COM_BINLOG_DUMP_GTID; request.byGTID {
		request.flags, request.serverID = uint16(f.number(2)), uint32(f.number(4))
		request.file, request.offset = string(f.take(f.number(4))), f.number(8)
		// Some clients leave out an empty set.
		if len(f.rest) > 0 {
			if set := f.take(f.number(4)); len(set) > 0 {
				request.have, err = gtid.Decode(set)
			}
		}
	} else {
		request.offset, request.flags, request.serverID = f.number(4), uint16(f.number(2)), uint32(f.number(4))
		request.file = string(f.rest)
	}
	// MySQL reads the name as a C string, and some clients send only NULs.
	request.file, _, _ = strings.Cut(request.file, "\x00")
	return request, errors.Join(f.err, err)
}

type registration struct {
	serverID uint32
	host     string
	port     uint16
}

func parseRegistration(body []byte) (registration, error) {
	f := fields{rest: body}
	replica := registration{serverID: uint32(f.number(4)), host: string(f.take(f.number(1)))}
	f.take(f.number(1)) // user
	f.take(f.number(1)) // password
	replica.port = uint16(f.number(2))
	return replica, f.err
}

// fields reads a command's body. Past the end it gives zeros and sets err.
type fields struct {
	rest []byte
	err  error
}

func (f *fields) take(size uint64) []byte {
	if size > uint64(len(f.rest)) {
		f.err = errTruncated
		return nil
	}
	taken := f.rest[:size]
	f.rest = f.rest[size:]
	return taken
}

func (f *fields) number(size uint64) uint64 {
	var padded [8]byte
	copy(padded[:], f.take(size))
	return binary.LittleEndian.Uint64(padded[:])
}
