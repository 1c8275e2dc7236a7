package instance

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/google/uuid"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

// Status is what changes from one moment to the next. It is read twice a second, so it takes few and cheap
// statements, none of which waits behind a commit or a lock. REPLICATION CLIENT is all that it needs.
type Status struct {
	UUID    uuid.UUID
	Version string
	// Boot is when this run of the server began, in Unix seconds by its own clock. It is exactly the same each time.
	Boot     int64
	Access   client.Access
	Offline  bool
	SemiSync client.SemiSync
	// Owned was read before Executed.
	Owned, Executed gtid.Set
	Channels        []client.Channel
}

// MySQL counts Uptime to the start of the statement, which is also what UNIX_TIMESTAMP() returns.
const statusQuery = `SELECT UNIX_TIMESTAMP() - CAST(variable_value AS SIGNED) AS boot, @@GLOBAL.server_uuid AS id,
	@@GLOBAL.read_only AS read_only, @@GLOBAL.super_read_only AS super_read_only, @@GLOBAL.offline_mode AS offline,
	@@GLOBAL.gtid_executed AS executed
	FROM performance_schema.global_status WHERE variable_name = 'Uptime' LIMIT 1`

// ReadStatus reads a server's status.
func ReadStatus(conn *client.Conn) (Status, error) {
	owned, err := conn.Owned()
	if err != nil {
		return Status{}, err
	}
	rows, err := conn.Query(statusQuery)
	if err != nil {
		return Status{}, err
	} else if len(rows) == 0 {
		return Status{}, fmt.Errorf("%s does not tell its uptime; on MySQL 5.7, set show_compatibility_56=OFF", conn.Addr())
	}
	row := rows[0]
	status := Status{
		Version: conn.Version(), Owned: owned, Offline: row["offline"] == "1",
		Access: client.Access{ReadOnly: row["read_only"] == "1", SuperReadOnly: row["super_read_only"] == "1"},
	}
	var errs [3]error
	status.UUID, errs[0] = uuid.Parse(row["id"])
	status.Boot, errs[1] = strconv.ParseInt(row["boot"], 10, 64)
	status.Executed, errs[2] = gtid.Parse(row["executed"])
	if err := errors.Join(errs[:]...); err != nil {
		return Status{}, fmt.Errorf("cannot read the status of %s: %w", conn.Addr(), err)
	}
	if status.SemiSync, err = conn.SemiSync(); err != nil {
		return Status{}, err
	}
	status.Channels, err = conn.Channels()
	for i, channel := range status.Channels {
		if channel.ApplyError != "" {
			status.Channels[i].ApplyError = cmp.Or(client.WithoutCredentials(workerError(conn, channel.Name)), channel.ApplyError)
		}
	}
	return status, err
}

// workerError returns why a parallel applier has failed, as its coordinator only says that a worker has. It is "" if the login may not read that.
func workerError(conn *client.Conn, channel string) string {
	message, _ := conn.Value(`(SELECT last_error_message FROM performance_schema.replication_applier_status_by_worker
		WHERE last_error_number <> 0 AND channel_name = ` + sqllex.QuoteString(channel) + ` ORDER BY last_error_timestamp LIMIT 1)`)
	return message
}
