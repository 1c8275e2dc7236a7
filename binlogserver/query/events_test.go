package query

import (
	"encoding/binary"
	"os"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Each .tsv file is MySQL 8.4.2's own answer for the binlog beside it, without
// the rows for events inside a compressed transaction.
func TestEventsAreWordedAsMySQLDoes(t *testing.T) {
	s, _ := newTestSession(t)
	for _, file := range []string{"binlog.000001", "binlog.000002"} {
		recorded, err := os.ReadFile("testdata/" + file + ".tsv")
		require.NoError(t, err)
		var want []string
		for line := range strings.Lines(string(recorded)) {
			want = append(want, strings.NewReplacer("\t", "|", `\n`, "\n", "\n", "").Replace(line))
		}
		assert.Equal(t, want, answer(t, s, "SHOW BINLOG EVENTS IN '"+file+"'")[1:])
	}
}

func TestEventRanges(t *testing.T) {
	s, _ := newTestSession(t)
	all := answer(t, s, "SHOW BINLOG EVENTS")
	assert.Equal(t, "Log_name|Pos|Event_type|Server_id|End_log_pos|Info", all[0])
	for clauses, want := range map[string][]string{
		"limit 1":                                all[1:2],
		"LIMIT 0":                                {},
		"LIMIT 2, 3":                             all[3:6],
		"LIMIT 3 OFFSET 2":                       all[3:6],
		`IN "binlog.000001" FROM 127 LIMIT 1, 1`: all[3:4],
	} {
		assert.Equal(t, want, answer(t, s, "show binlog events "+clauses)[1:], clauses)
	}
}

// rowsQuery returns the start of an event of 2 MiB.
func rowsQuery(sql string) *Event {
	data := make([]byte, replication.EventHeaderSize+1)
	data[4] = byte(replication.ROWS_QUERY_EVENT)
	binary.LittleEndian.PutUint32(data[9:], 2<<20)
	return &Event{Checksum: true, Data: append(data, sql...)}
}

func TestEventThatIsCutShortHasNoChecksumToDrop(t *testing.T) {
	assert.Equal(t, "# INSERT INTO", describe(*rowsQuery("INSERT INTO")).info)
}

func TestTooManyEventsAskForLimit(t *testing.T) {
	for _, size := range []int{1, 1 << 20} {
		s, b := newTestSession(t)
		b.endless = rowsQuery(strings.Repeat("x", size))
		err := refusal(t, s, "SHOW BINLOG EVENTS")
		assert.EqualValues(t, mysql.ER_TOO_BIG_SELECT, err.Code)
		assert.Contains(t, err.Message, "use LIMIT")
		assert.Len(t, answer(t, s, "SHOW BINLOG EVENTS LIMIT 200000, 2"), 3)
	}
}

func FuzzDescribe(f *testing.F) {
	for _, file := range []string{"binlog.000001", "binlog.000002"} {
		require.NoError(f, new(fakeBackend).Events(file, 0, func(e Event) bool {
			f.Add(e.Data, true)
			f.Add(e.Data[:len(e.Data)/2], false)
			return true
		}))
	}
	f.Fuzz(func(t *testing.T, data []byte, checksum bool) {
		d := describe(Event{Data: data, Checksum: checksum})
		require.NotEmpty(t, d.typeName)
		require.LessOrEqual(t, len(d.info), 100+4*len(data))
	})
}
