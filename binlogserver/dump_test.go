package binlogserver

import (
	"io"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// writeFive leaves 1 to 3 in the first file around an abandoned try, the second empty, and 4, 5 and part of 6 in the third.
func (m *member) writeFive() {
	m.write(1)
	m.commit(m.transaction(2)[:2]...)
	m.startRun()
	m.write(2, 3)
	m.openFile(gtid.Set{})
	m.openFile(gtid.Set{})
	m.write(4, 5)
	m.commit(m.transaction(6)[:2]...)
}

func require1236(t *testing.T, err error, naming string) {
	t.Helper()
	require.EqualValues(t, mysql.ER_MASTER_FATAL_ERROR_READING_BINLOG, client.ErrorCode(err), "%v", err)
	require.ErrorContains(t, err, naming)
}

func TestEverySetGetsExactlyWhatItLacks(t *testing.T) {
	m := startMember(t, peers{})
	m.writeFive()
	for subset := range 1 << 5 {
		var have, want []int64
		for number := int64(1); number <= 5; number++ {
			if subset>>(number-1)&1 == 1 {
				have = append(have, number)
			} else {
				want = append(want, number)
			}
		}
		// A client may be ahead of this member.
		r := m.connect(client.DumpRequest{Have: numbered(append(have, 9)...)})
		got, err := r.rest()
		require.Equal(t, io.EOF, err)
		assert.Equal(t, want, got)
		assert.Equal(t, m.State.Progress().Offset, r.offset)
	}
}

func TestEveryPositionResumesTheStream(t *testing.T) {
	m := startMember(t, peers{})
	m.writeFive()
	rest, whole := []int64{1, 2, 3, 4, 5}, m.connect(client.DumpRequest{})
	for file, offset := binlog.FileName(1), uint64(binlog.FirstOffset); len(rest) > 0; file, offset, rest = whole.file, whole.offset, rest[1:] {
		got, err := m.connect(client.DumpRequest{File: file, Offset: offset}).rest()
		require.Equal(t, io.EOF, err)
		assert.Equal(t, rest, got)
		_, err = whole.next()
		require.NoError(t, err)
	}
	got, _ := m.connect(client.DumpRequest{File: binlog.FileName(1), Offset: m.State.Files()[0].Size}).rest()
	assert.Equal(t, []int64{4, 5}, got)
}

func TestWaitingReaderGetsATransactionOnceItIsWhole(t *testing.T) {
	m := startMember(t, peers{})
	m.writeFive()
	r := m.connect(client.DumpRequest{Have: numbered(1, 2, 3, 4), ServerID: 7, Heartbeat: time.Second})
	number, err := r.next()
	require.NoError(t, err)
	require.EqualValues(t, 5, number)
	m.startRun()
	m.write(7)
	number, err = r.next()
	require.NoError(t, err)
	require.EqualValues(t, 7, number)

	m.connect(client.DumpRequest{ServerID: 7, Heartbeat: time.Second})
	_, err = r.next()
	require1236(t, err, "same server_uuid")
}

func TestHistoryThatIsNotHeldGives1236(t *testing.T) {
	m := startMember(t, peers{})
	m.writeFive()
	m.command(state.Command{PurgeTo: 2})
	for naming, request := range map[string]client.DumpRequest{
		"'" + numbered(2).String() + "'": {Have: numbered(1, 3)},
		"more GTIDs than the source":     {Have: gtid.Of(gtid.GTID{SID: gtid.SID{UUID: [16]byte{9}}, Number: 1})},
		"000001 is purged":               {File: binlog.FileName(1)},
		`no "binraft-bin.000004"`:        {File: binlog.FileName(4)},
		`no "binlog.000002"`:             {File: "binlog.000002"},
		"starts at 5":                    {File: binlog.FileName(3), Offset: 5},
		"starts at 9999":                 {File: binlog.FileName(3), Offset: 9999},
	} {
		got, err := m.connect(request).rest()
		assert.Empty(t, got)
		require1236(t, err, naming)
	}
}

func TestHistoryThatWasNeverHeldGives1236(t *testing.T) {
	m := startMember(t, peers{})
	m.write(1)
	m.openFile(numbered(2))
	m.write(3)
	got, err := m.connect(client.DumpRequest{}).rest()
	assert.Equal(t, []int64{1}, got)
	require1236(t, err, "'"+numbered(2).String()+"'")
	got, _ = m.connect(client.DumpRequest{Have: numbered(2)}).rest()
	assert.Equal(t, []int64{1, 3}, got)
}

func TestCutOffMemberLetsClientsMoveOn(t *testing.T) {
	m := startMember(t, peers{cutOff: time.Hour, syncErr: assert.AnError})
	m.write(1, 2)
	for name, test := range map[string]struct {
		request client.DumpRequest
		want    []int64
	}{
		"behind":     {client.DumpRequest{Have: numbered(1)}, []int64{2}},
		"at the end": {client.DumpRequest{Have: numbered(1, 2)}, nil},
		"ahead":      {client.DumpRequest{File: binlog.FileName(2)}, nil},
	} {
		test.request.ServerID, test.request.UUID[0], test.request.Heartbeat = 7, name[1], 200*time.Millisecond
		got, err := m.connect(test.request).rest()
		assert.Equal(t, test.want, got, name)
		assert.ErrorContains(t, err, "closed the connection", name)
	}
}

func TestRetryByPositionDoesNotPassAGap(t *testing.T) {
	m := startMember(t, peers{})
	m.write(1)
	m.openFile(numbered(2))
	m.write(3)
	r := m.connect(client.DumpRequest{File: binlog.FileName(1)})
	_, err := r.rest()
	require1236(t, err, numbered(2).String())
	got, err := m.connect(client.DumpRequest{File: r.file, Offset: r.offset}).rest()
	assert.Empty(t, got, "complete")
	require1236(t, err, numbered(2).String())
}
