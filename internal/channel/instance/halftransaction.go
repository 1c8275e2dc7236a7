package instance

import (
	"context"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

const (
	// stallTime is how long a connected receiver may bring nothing of a transaction before the rest is given up.
	stallTime = 2 * time.Second
	// coordinatorTime is how long a parallel applier gets to stop once its workers are killed.
	coordinatorTime = 30 * time.Second
)

// DropHalfTransaction stops a server's replication if its applier waits for the rest of a transaction that no
// longer comes, as when its source died while sending it. Such an applier owns the GTID, so no other channel can
// bring it, and its locks keep the server from turning read-only. Stopping rolls the half back.
func DropHalfTransaction(ctx context.Context, server *client.Conn) error {
	threads, err := awaitStuckAppliers(ctx, server)
	if err != nil || len(threads) == 0 {
		return err
	}
	workers, err := server.Pairs("SHOW GLOBAL VARIABLES WHERE variable_name IN ('replica_parallel_workers', 'slave_parallel_workers')")
	if err != nil {
		return err
	}
	if workers.Any("replica_parallel_workers", "slave_parallel_workers") != "0" {
		if err := killWorkers(ctx, server, threads); err != nil {
			return err
		}
	}
	return StopReplication(server)
}

// killWorkers saves the minute that STOP REPLICA gives a parallel applier to get the rest, if the admin may kill.
func killWorkers(ctx context.Context, server *client.Conn, threads []string) error {
	for _, thread := range threads {
		err := server.Exec("KILL " + thread)
		if code := client.ErrorCode(err); code == mysql.ER_KILL_DENIED_ERROR || code == mysql.ER_NO_SUCH_THREAD {
			return nil
		} else if err != nil {
			return err
		}
	}
	// The coordinator follows them, unless a STOP REPLICA reaches it first.
	for began := time.Now(); time.Since(began) < coordinatorTime; {
		if channel, err := ActiveChannel(server); err != nil || !channel.Applying {
			return err
		}
		if err := clock.Sleep(ctx, pollDelay); err != nil {
			return err
		}
	}
	return nil
}

// awaitStuckAppliers returns the threads that hold half a transaction, or none as soon as more of it arrives.
func awaitStuckAppliers(ctx context.Context, server *client.Conn) ([]string, error) {
	var position string
	for began := time.Now(); ; {
		owned, threads, err := server.Owners()
		if err != nil || owned.Empty() {
			return nil, err
		}
		// A GTID under the server's own UUID is a client's commit.
		if self, err := serverUUID(server); err != nil || !owned.OfUUID(self).Empty() {
			return nil, err
		}
		channel, err := ActiveChannel(server)
		if err != nil || !channel.Applying || position != "" && position != channel.ReceivedTo {
			return nil, err
		}
		// Whole transactions are applied first, as the cluster may lack them.
		executed, err := server.GTIDs("gtid_executed")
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

func serverUUID(server *client.Conn) (uuid.UUID, error) {
	text, err := server.Value("@@GLOBAL.server_uuid")
	if err != nil {
		return uuid.Nil, err
	}
	return uuid.Parse(text)
}
