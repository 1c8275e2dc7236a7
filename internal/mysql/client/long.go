package client

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	// leastPacketBytes is the lowest max_allowed_packet that a server can have.
	leastPacketBytes = 1024
	// packetMargin is room for a packet's header, and for the SQL around a piece.
	packetMargin = 128
	// mostPieceBytes and mostPieces bound what is sent, and what is joined, at a time.
	mostPieceBytes, mostPieces = 4 << 20, 1000
)

// fits tells whether the session's max_allowed_packet lets a script of this size through.
func (b *Bulk) fits(bytes int) (bool, error) {
	if b.packetLimit == 0 && bytes+packetMargin > leastPacketBytes {
		text, err := b.Value("@@max_allowed_packet")
		if err != nil {
			return false, err
		}
		if b.packetLimit, err = strconv.Atoi(text); err != nil {
			return false, fmt.Errorf("%s has max_allowed_packet = %q", b.addr, text)
		}
	}
	return bytes+packetMargin <= max(b.packetLimit, leastPacketBytes), nil
}

// RunScript is Run for a script of any size. Its statements end at the given offsets, and a semicolon lies between them.
func (b *Bulk) RunScript(script []byte, ends []int) (results []Done, err error) {
	if fits, err := b.fits(len(script)); err != nil {
		return nil, err
	} else if fits {
		return b.Run(script)
	}
	start := 0
	for _, end := range ends {
		done, err := b.RunLong(script[start:end])
		if err != nil {
			return results, err
		}
		results, start = append(results, done), end+len(";")
	}
	return results, nil
}

// RunLong runs one statement of any size. One that exceeds max_allowed_packet is put together
// in a variable, and prepared from there. SHOW WARNINGS may follow.
func (b *Bulk) RunLong(statement []byte) (Done, error) {
	fits, err := b.fits(len(statement))
	if err != nil {
		return Done{}, err
	} else if fits {
		return last(b.Run(statement))
	}
	if err := b.assemble(statement); err != nil {
		return Done{}, err
	}
	if err := b.Exec("PREPARE binraft_long FROM @binraft_long", "SET @binraft_long = NULL"); ErrorCode(err) == mysql.ER_UNSUPPORTED_PS {
		return Done{}, b.tooLong(statement)
	} else if err != nil {
		return Done{}, err
	}
	done, err := last(b.Run([]byte("EXECUTE binraft_long")))
	if err == nil && done.Warnings == 0 {
		err = b.Exec("DEALLOCATE PREPARE binraft_long")
	}
	return done, err
}

func last(results []Done, err error) (Done, error) {
	if err != nil {
		return Done{}, err
	}
	return results[len(results)-1], nil
}

// assemble sets @binraft_long. Unlike CONCAT, GROUP_CONCAT has a limit that a session may raise.
// The pieces are in hexadecimal, which reads the same in every sql_mode.
func (b *Bulk) assemble(text []byte) error {
	if err := b.Exec("SET group_concat_max_len = 4294967295, @binraft_long = X''"); err != nil {
		return err
	}
	room := b.packetLimit - 2*packetMargin
	pieceBytes, pieces := min(room/2, mostPieceBytes), min(room/len(", @binraft_999 = NULL"), mostPieces)
	var sql []byte
	for round := range slices.Chunk(slices.Collect(slices.Chunk(text, pieceBytes)), pieces) {
		names := make([]string, len(round))
		for i, piece := range round {
			names[i] = fmt.Sprint("@binraft_", i)
			sql = append(hex.AppendEncode(fmt.Appendf(sql[:0], "SET %s = X'", names[i]), piece), '\'')
			if _, err := b.Run(sql); err != nil {
				return err
			}
		}
		if err := b.Exec("SET @binraft_long = (SELECT GROUP_CONCAT(@binraft_long, "+strings.Join(names, ", ")+"))",
			"SET "+strings.Join(names, " = NULL, ")+" = NULL"); err != nil {
			return err
		}
	}
	// The start of a statement may be a valid one with another effect.
	length, err := b.Value("LENGTH(@binraft_long)")
	if err == nil && length != strconv.Itoa(len(text)) {
		return b.tooLong(text)
	}
	return err
}

func (b *Bulk) tooLong(statement []byte) error {
	return fmt.Errorf("a statement of %d bytes is too large for %s: raise its max_allowed_packet from %d", len(statement), b.addr, b.packetLimit)
}
