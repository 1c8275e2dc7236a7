//go:build chaos

package chaos

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
	"binraft/internal/test/chaos/promise"
	"binraft/internal/test/testbed"
)

const (
	// An update logs the blob twice, and hardly touches the table.
	blobBytes, hugeUpdates = 2 << 20, 1040
	memoryLimit            = 512 << 20
	hugePatience           = 20 * time.Minute
)

// It is for Linux, which tells a process's own memory from the log that it maps.
func TestHugeTransaction(t *testing.T) {
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{Flags: []string{"--sync-binlog=0", "--log-replica-updates=OFF"}})
	source, replica := servers[0], servers[1]
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Stock: true})
	cluster.Follow(t, source.Addr)
	follower := cluster.Others(cluster.Leader(t))[0]
	replica.ReplicateFrom(t, follower.MySQLAddr)
	peakMemory := watchMemory(t, cluster.Members)

	source.Exec(t, "CREATE DATABASE chaos", "CREATE TABLE chaos.huge (id INT PRIMARY KEY, n INT, payload LONGBLOB)",
		fmt.Sprintf("INSERT INTO chaos.huge VALUES (1, 0, REPEAT('x', %d))", blobBytes))
	before := source.Executed(t)
	ctx, cancel := context.WithTimeout(t.Context(), hugePatience)
	defer cancel()
	conn, err := testbed.DialContext(ctx, source.Addr, testbed.AdminUser, testbed.AdminPassword)
	require.NoError(t, err)
	for _, statement := range slices.Concat([]string{"BEGIN"}, slices.Repeat([]string{"UPDATE chaos.huge SET n = n + 1"}, hugeUpdates), []string{"COMMIT"}) {
		testbed.Query(t, conn, statement)
	}
	huge := source.Executed(t).Subtract(before)
	source.Exec(t, "INSERT INTO chaos.huge VALUES (2, 0, 'after')")

	served, end := readHuge(ctx, t, follower.MySQLAddr, huge)
	require.Greater(t, end, uint64(math.MaxUint32))
	logged, _ := readHuge(ctx, t, source.Addr, huge)
	require.True(t, slices.Equal(logged, served), "ordered: the transaction's events differ from the source's")
	cluster.WaitFor(t, source.Executed(t))
	files, err := follower.API.BinlogFiles(ctx)
	require.NoError(t, err)
	require.Greater(t, files[0].Size, int64(end), "the size of the file, with its rotate event")
	require.Equal(t, end, offsetAfterSkipping(ctx, t, follower.MySQLAddr, huge), "resumable: the heartbeat after the skipped transaction")

	for !replica.Executed(t).ContainsSet(huge) && ctx.Err() == nil {
		status := replica.ReplicaStatus(t)
		require.Empty(t, status["Last_IO_Error"]+status["Last_SQL_Error"])
		time.Sleep(time.Second)
	}
	testbed.RequireEqual(t, source, replica)
	peak := peakMemory()
	t.Logf("the transaction ended at offset %d, and a member used at most %d MiB", end, peak>>20)
	require.Positive(t, peak)
	require.Less(t, peak, int64(memoryLimit), "the most memory that a member used")
}

// readHuge reads from the start through the transaction, and returns the
// digests of its events and its end. Each log_pos must be the true offset, cut to 32 bits.
func readHuge(ctx context.Context, t *testing.T, addr string, huge gtid.Set) (digests []uint32, offset uint64) {
	stream, err := testbed.DumpContext(ctx, addr, testbed.DumpOptions{Heartbeat: time.Second})
	require.NoError(t, err)
	defer stream.Close()
	for inside := false; ; {
		sent, err := stream.Next()
		require.NoError(t, err)
		event, err := promise.Parse(sent.Raw, "")
		require.NoError(t, err)
		if event.Kind == promise.Rotate {
			offset = uint64(event.Next.Offset)
			continue
		}
		if event.Kind != promise.Heartbeat {
			offset += uint64(event.Size)
			require.Equal(t, uint32(offset), event.End.Offset, "resumable: the log_pos of the event that ends at %d on %s", offset, addr)
			if inside = inside || event.Kind == promise.Begin && huge.Contains(event.GTID); inside {
				digests = append(digests, event.Digest)
			}
		}
		if inside && event.Kind == promise.Commit {
			return digests, offset
		}
	}
}

// offsetAfterSkipping returns what the last heartbeat of the first file tells a reader that holds the transaction.
func offsetAfterSkipping(ctx context.Context, t *testing.T, addr string, huge gtid.Set) (offset uint64) {
	stream, err := testbed.DumpContext(ctx, addr, testbed.DumpOptions{Has: huge})
	require.NoError(t, err)
	defer stream.Close()
	for {
		event, err := stream.Next()
		require.NoError(t, err)
		switch event.Type() {
		case replication.HEARTBEAT_EVENT:
			offset = uint64(event.LogPos())
		case replication.HEARTBEAT_LOG_EVENT_V2:
			// Two fields, each a type, a length and a value: the file, then the offset.
			body := event.Body()
			offset, _, _ = mysql.LengthEncodedInt(body[2+int(body[1])+2:])
		case replication.ROTATE_EVENT:
			if event.LogPos() != 0 {
				return offset
			}
		}
	}
}

// watchMemory samples the members' anonymous memory, until the function that returns the peak is called.
func watchMemory(t *testing.T, members []*testbed.Member) (peak func() int64) {
	ctx, stop := context.WithCancel(t.Context())
	result := make(chan int64, 1)
	go func() {
		var most int64
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			for _, m := range members {
				status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", m.Process().PID()))
				_, rest, _ := bytes.Cut(status, []byte("RssAnon:"))
				var kib int64
				_, _ = fmt.Sscan(string(rest), &kib) // a member that has died fails the test elsewhere
				most = max(most, kib<<10)
			}
		}
		result <- most
	}()
	return func() int64 { stop(); return <-result }
}
