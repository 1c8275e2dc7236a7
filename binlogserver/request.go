package binlogserver

import (
	"errors"
	"fmt"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/fields"
	"binraft/internal/mysql/gtid"
)

const (
	dumpNonBlocking = 1
	dumpHeartbeatV2 = 2
)

func errIfCutShort(f fields.Reader) error {
	if f.Failed {
		return errors.New("the packet ends early")
	}
	return nil
}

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

func (r dumpRequest) describe() string {
	if r.byGTID {
		return fmt.Sprintf("a dump for server id %d, of all but %q", r.serverID, r.have)
	}
	return fmt.Sprintf("a dump for server id %d, from %s:%d", r.serverID, r.file, r.offset)
}

func parseDumpRequest(command byte, body []byte) (request dumpRequest, err error) {
	f := fields.Reader{Rest: body}
	if request.byGTID = command == mysql.COM_BINLOG_DUMP_GTID; request.byGTID {
		request.flags, request.serverID = uint16(f.Fixed(2)), uint32(f.Fixed(4))
		request.file, request.offset = string(f.Take(f.Fixed(4))), f.Fixed(8)
		// Some clients leave out an empty set.
		if len(f.Rest) > 0 {
			if set := f.Take(f.Fixed(4)); len(set) > 0 {
				request.have, err = gtid.Decode(set)
			}
		}
	} else {
		request.offset, request.flags, request.serverID = f.Fixed(4), uint16(f.Fixed(2)), uint32(f.Fixed(4))
		request.file = string(f.Rest)
	}
	// MySQL reads the name as a C string, and some clients send only NULs.
	request.file, _, _ = strings.Cut(request.file, "\x00")
	return request, errors.Join(errIfCutShort(f), err)
}

type registration struct {
	serverID uint32
	host     string
	user     string
	port     uint16
}

func parseRegistration(body []byte) (registration, error) {
	f := fields.Reader{Rest: body}
	replica := registration{serverID: uint32(f.Fixed(4)), host: string(f.Counted())}
	replica.user = string(f.Counted())
	f.Counted() // password
	replica.port = uint16(f.Fixed(2))
	return replica, errIfCutShort(f)
}
