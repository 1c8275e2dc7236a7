package testbed

import (
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

// The tests' instruments are checked against MySQL itself, so that a failure
// elsewhere is the product's.
func TestInstrumentsAgainstMySQL(t *testing.T) {
	servers := StartMySQLs(t, 2, MySQLOptions{SemiSync: SourcePlugins()})
	source, replica := servers[0], servers[1]
	require.NotEqual(t, source.UUID, replica.UUID)
	require.True(t, source.Executed(t).Empty())

	replica.SendSemiSyncAcks(t)
	source.RequireSemiSyncAcks(t)
	replica.ReplicateFromMySQL(t, source)
	writers := StartWriters(t, source, 2, time.Millisecond)
	writers.WaitForMore(t, 20)
	writers.Stop(t)
	require.NotEqual(t, "0", source.SemiSyncStatus(t, "yes_tx"))
	untagged := source.Executed(t)
	source.Exec(t, "CREATE TABLE writers.big (b LONGBLOB)", "FLUSH BINARY LOGS",
		"SET gtid_next = 'AUTOMATIC:tag'", "INSERT INTO writers.big VALUES (REPEAT('x', 17000000))")
	RequireEqual(t, source, replica)
	writers.RequireOn(t, replica)
	executed := source.Executed(t)

	t.Run("reader", func(t *testing.T) {
		history := History(t, source.Addr, gtid.Set{}, executed)
		require.Len(t, history, int(executed.Count()))
		require.Greater(t, history[len(history)-1].LargestEvent, 17000000)
		require.Equal(t, history[untagged.Count():], History(t, source.Addr, untagged, executed))

		byPosition := Dump(t, source.Addr, DumpOptions{File: "binlog.000001", Login: Login{TLS: true}})
		require.Equal(t, history, byPosition.ReadThrough(t, executed))

		discarding := Dump(t, source.Addr, DumpOptions{})
		size, err := discarding.Discard(untagged.Count())
		require.NoError(t, err)
		require.Positive(t, size)
		discarding.Close()

		require.Equal(t, io.EOF, Dump(t, source.Addr, DumpOptions{Has: executed, NonBlocking: true}).WaitForEnd(t))
		source.PurgeAll(t)
		require.Equal(t, 1236, ErrorCode(Dump(t, source.Addr, DumpOptions{}).WaitForEnd(t)))
	})

	t.Run("a killed server keeps its data and identity", func(t *testing.T) {
		before := source.UUID
		source.Kill()
		source.Start(t)
		require.Equal(t, before, source.UUID)
		RequireEqual(t, source, replica)
	})

	t.Run("checksums see a changed value", func(t *testing.T) {
		replica.Exec(t, "UPDATE writers.chain SET digest = digest + 1")
		require.NotEqual(t, source.Checksums(t), replica.Checksums(t))
	})
}
