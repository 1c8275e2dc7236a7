package failover

import (
	"context"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

// dropHalfTransaction stops the candidate's replication if its applier waits for the rest of a transaction that no
// longer comes, as when its source died while sending it. Such an applier owns the GTID, so no other channel can
// bring it, and its locks keep the server from turning read-only. Stopping rolls the half back.
func (o *operation) dropHalfTransaction(ctx context.Context, candidate *client.Conn) error {
	threads, err := awaitStuckAppliers(ctx, candidate, o.record.CandidateUUID)
	if err != nil || len(threads) == 0 {
		return err
	}
	workers, err := candidate.Pairs("SHOW GLOBAL VARIABLES WHERE variable_name IN ('replica_parallel_workers', 'slave_parallel_workers')")
	if err != nil {
		return err
	}
	if workers.Any("replica_parallel_workers", "slave_parallel_workers") != "0" {
		if err := killWorkers(ctx, candidate, threads); err != nil {
			return err
		}
	}
	return stopReplication(candidate)
}

// killWorkers saves the minute that STOP REPLICA gives a parallel applier to get the rest, if the admin may kill.
func killWorkers(ctx context.Context, candidate *client.Conn, threads []string) error {
	for _, thread := range threads {
		err := candidate.Exec("KILL " + thread)
		if code := client.ErrorCode(err); code == mysql.ER_KILL_DENIED_ERROR || code == mysql.ER_NO_SUCH_THREAD {
			return nil
		} else if err != nil {
			return err
		}
	}
	// The coordinator follows them, unless a STOP REPLICA reaches it first.
	for began := time.Now(); time.Since(began) < stepTimeLimit; {
		if channel, err := activeChannel(candidate); err != nil || !channel.Applying {
			return err
		}
		if err := clock.Sleep(ctx, pollDelay); err != nil {
			return err
		}
	}
	return nil
}

// awaitStuckAppliers returns the threads that hold half a transaction, or none as soon as more of it arrives.
func awaitStuckAppliers(ctx context.Context, candidate *client.Conn, self uuid.UUID) ([]string, error) {
	var position string
	for began := time.Now(); ; {
		owned, threads, err := candidate.Owners()
		// A GTID under the server's own UUID is a client's commit.
		if err != nil || owned.Empty() || !owned.OfUUID(self).Empty() {
			return nil, err
		}
		channel, err := activeChannel(candidate)
		if err != nil || !channel.Applying || position != "" && position != channel.ReceivedTo {
			return nil, err
		}
		// Whole transactions are applied first, as the cluster may lack them.
		executed, err := candidate.GTIDs("gtid_executed")
		if err != nil || executed.ContainsSet(owned) || !executed.ContainsSet(channel.Retrieved) {
			return nil, err
		}
		if position = channel.ReceivedTo; !channel.Connected || time.Since(began) > stallTime {
			return threads, nil
		}
		if err := clock.Sleep(ctx, pollDelay); err != nil {
			return nil, err
		}
	}
}
