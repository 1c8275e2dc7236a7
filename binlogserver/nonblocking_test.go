package binlogserver

import (
	"io"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

func TestDumpToTheEndFailsOnAMemberThatIsCutOff(t *testing.T) {
	m := startMember(t, peers{cutOff: time.Hour, syncErr: assert.AnError})
	m.write(1, 2)
	for _, request := range []client.DumpRequest{{}, {File: binlog.FileName(1)}} {
		got, err := m.connect(request).rest()
		assert.Equal(t, []int64{1, 2}, got)
		assert.EqualValues(t, mysql.ER_LOCK_WAIT_TIMEOUT, client.ErrorCode(err), "%v", err)
	}
}

func TestDumpToTheEndWaitsForAMemberThatIsBehind(t *testing.T) {
	asked, caughtUp := make(chan struct{}), make(chan struct{})
	m := startMember(t, peers{catchUp: func() {
		close(asked)
		<-caughtUp
	}})
	m.write(1)
	r := m.connect(client.DumpRequest{})
	go func() {
		defer close(caughtUp)
		<-asked
		m.write(2)
		m.openFile(gtid.Set{})
		m.write(3)
	}()
	got, err := r.rest()
	require.Equal(t, io.EOF, err)
	require.Equal(t, []int64{1, 2, 3}, got)
}
