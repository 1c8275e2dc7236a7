//go:build bench

package bench

import (
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sslmode"
	"binraft/internal/test/testbed"
)

func startCluster(t *testing.T) *testbed.Cluster {
	t.Helper()
	return testbed.StartCluster(t, testbed.ClusterOptions{Stock: true})
}

// plainRequest follows source without TLS, as a MySQL 8.4 replica does by default.
func plainRequest(source *testbed.MySQL) types.SyncerRequest {
	request := testbed.SourceRequest(source.Addr)
	request.TLS = &types.TLS{Mode: sslmode.Disabled}
	return request
}

// startFilledCluster starts a cluster and waits until it holds all that source has.
func startFilledCluster(t *testing.T, source *testbed.MySQL) *testbed.Cluster {
	t.Helper()
	cluster := startCluster(t)
	cluster.StartSyncer(t, plainRequest(source))
	cluster.WaitFor(t, source.Executed(t))
	return cluster
}

// followLosslessly makes the cluster the source's only semi-sync replica.
func followLosslessly(t *testing.T, cluster *testbed.Cluster, source *testbed.MySQL) {
	t.Helper()
	source.RequireSemiSyncAcks(t)
	request := plainRequest(source)
	request.SemiSync = new(true)
	cluster.StartSyncer(t, request)
	cluster.WaitFor(t, source.Executed(t))
	cluster.WaitForSyncer(t, "to be lossless", func(status types.SyncerStatus) bool { return status.Lossless })
}

// pointReceiver sets a replica up to read all that source has, and does not start it.
func pointReceiver(t *testing.T, replica, source *testbed.MySQL) {
	t.Helper()
	host, port := testbed.SplitAddr(t, source.Addr)
	replica.Exec(t, fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = '%s', SOURCE_PASSWORD = '%s', "+
		"SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1", host, port, testbed.User, testbed.Password))
}

// receive starts only the replica's receiver thread, and waits until its relay
// log holds want. An applier would take processor time from it.
func receive(t *testing.T, replica *testbed.MySQL, want gtid.Set) {
	t.Helper()
	conn := replica.Connect(t)
	testbed.Query(t, conn, "START REPLICA IO_THREAD")
	testbed.Eventually(t, "the receiver to catch up", func() error {
		status := testbed.Query(t, conn, "SHOW REPLICA STATUS")[0]
		require.Empty(t, status["Last_IO_Error"])
		if !testbed.ParseSet(t, status["Retrieved_Gtid_Set"]).ContainsSet(want) {
			return fmt.Errorf("it has %s", status["Retrieved_Gtid_Set"])
		}
		return nil
	})
}

// openReaders starts n dumps for readers that hold has.
func openReaders(t *testing.T, addr string, n int, has gtid.Set) []*testbed.Reader {
	t.Helper()
	readers := make([]*testbed.Reader, n)
	for i := range readers {
		readers[i] = testbed.Dump(t, addr, testbed.DumpOptions{Has: has})
	}
	return readers
}

// drain has the readers take that many transactions each, side by side. It
// closes them, and returns the bytes that they got in all.
func drain(t *testing.T, readers []*testbed.Reader, transactions int64) (total float64) {
	t.Helper()
	sizes, errs := make([]int64, len(readers)), make([]error, len(readers))
	var reading sync.WaitGroup
	for i, reader := range readers {
		reading.Go(func() {
			defer reader.Close()
			sizes[i], errs[i] = reader.Discard(transactions)
		})
	}
	reading.Wait()
	require.NoError(t, errors.Join(errs...))
	for _, size := range sizes {
		total += float64(size)
	}
	return total
}
