package syncer

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
)

// sharedVariables are the source's settings that clients read from a member as if it were the source.
const sharedVariables = "binlog_format binlog_row_image binlog_row_metadata binlog_row_value_options lower_case_table_names " +
	"character_set_server collation_server time_zone system_time_zone sql_mode event_scheduler"

// UnfitError reports a source with a setting or a grant to fix.
type UnfitError struct{ Reason string }

func (e *UnfitError) Error() string { return e.Reason }

func unfitf(format string, args ...any) error { return &UnfitError{fmt.Sprintf(format, args...)} }

// Needs returns the privileges that the syncer's account must have on a source.
func Needs() []grants.Need {
	return grants.Each(grants.Object{}, "for the syncer", "REPLICATION SLAVE", "REPLICATION CLIENT")
}

// Facts is what a check learns of a server that could be the source.
type Facts struct {
	UUID uuid.UUID
	// GroupUUIDs are what Group Replication puts in the GTIDs of the server's own writes and view changes.
	GroupUUIDs []uuid.UUID
	Variables  map[string]string
	SemiSync   client.SemiSync
	Channels   []client.Channel
	// LogsApplied tells whether what it replicates goes into its own binlog.
	LogsApplied bool
	// Filters is nil if they could not be read without waiting for commits.
	Filters  *client.BinlogFilters
	Warnings []string
}

// Inspect checks the settings and grants that the syncer needs, and names the fix for any that is wrong.
func Inspect(conn *client.Conn, settings *state.Settings) (Facts, error) {
	variables, err := CheckSettings(conn, settings)
	if err != nil {
		return Facts{}, err
	}
	addr, facts := conn.Addr(), Facts{Variables: map[string]string{}}
	if facts.UUID, err = uuid.Parse(variables["server_uuid"]); err != nil {
		return facts, unfitf("%s has no server_uuid; binraft follows MySQL 5.7 and later", addr)
	}
	for name := range strings.FieldsSeq(sharedVariables) {
		if value, exists := variables[name]; exists {
			facts.Variables[name] = value
		}
	}
	if facts.GroupUUIDs, err = conn.GroupUUIDs(); err != nil {
		return facts, err
	}
	if err := facts.readReplication(conn, settings); err != nil {
		return facts, err
	}
	facts.LogsApplied = variables.Any("log_replica_updates", "log_slave_updates") == "ON"
	if len(facts.Channels) > 0 && !facts.LogsApplied {
		return facts, unfitf("%s is a replica that does not log what it applies; restart it with log_replica_updates (log_slave_updates)", addr)
	}
	if variables["sync_binlog"] != "1" {
		facts.Warnings = append(facts.Warnings, fmt.Sprintf(
			"the source has sync_binlog=%s: after a crash of its host it may lack transactions that it has sent, and reuse their GTIDs; set sync_binlog=1", variables["sync_binlog"]))
	}
	if facts.Filters, err = filtersIfIdle(conn); err != nil {
		return facts, err
	}
	facts.SemiSync, err = conn.SemiSync()
	return facts, err
}

// CheckSettings is the part of Inspect that takes no grant. It returns the variables that it has read.
func CheckSettings(conn *client.Conn, settings *state.Settings) (client.Row, error) {
	addr, replica := conn.Addr(), settings.Replica()
	if strings.Contains(conn.Version(), "MariaDB") {
		return nil, unfitf("%s is MariaDB, whose GTIDs differ from MySQL's; binraft follows MySQL 5.7 and later", addr)
	}
	if client.IsMemberVersion(conn.Version()) {
		return nil, unfitf("%s is a binraft member; give the address of the MySQL source", addr)
	}
	names := strings.Fields(sharedVariables + " server_uuid server_id log_bin gtid_mode sync_binlog log_slave_updates log_replica_updates")
	variables, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('" + strings.Join(names, "', '") + "')")
	if err != nil {
		return nil, err
	}
	switch {
	case variables["log_bin"] != "ON":
		return nil, unfitf("%s writes no binlog; restart it with log_bin", addr)
	case variables["gtid_mode"] != "ON":
		return nil, unfitf("%s has gtid_mode=%s; set enforce_gtid_consistency=ON and gtid_mode=ON", addr, variables["gtid_mode"])
	case variables["server_id"] == strconv.FormatUint(uint64(replica.ServerID), 10):
		return nil, unfitf("server id %d is that of the source %s itself; give another syncer_id", replica.ServerID, addr)
	case strings.EqualFold(variables["server_uuid"], replica.UUID.String()):
		return nil, unfitf("%s is the server_uuid of the source %s itself; give another syncer_uuid", replica.UUID, addr)
	}
	return variables, nil
}

func (f *Facts) readReplication(conn *client.Conn, settings *state.Settings) error {
	replicas, err := conn.Replicas()
	if err == nil {
		f.Channels, err = conn.Channels()
	}
	if client.ErrorCode(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		account, _ := conn.Value("CURRENT_USER()")
		return unfitf("%s lacks a privilege on %s; GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* to it (%v)", account, conn.Addr(), err)
	} else if err != nil {
		return err
	}
	self := settings.Replica()
	for id, replicaUUID := range replicas {
		// A dump under the cluster's own UUID is one of its earlier runs.
		sameUUID := strings.EqualFold(replicaUUID, self.UUID.String())
		if id == self.ServerID && replicaUUID != "" && !sameUUID && replicaUUID != settings.Identity.UUID.String() {
			return unfitf("server id %d is in use by another replica of %s (%s); give another syncer_id", id, conn.Addr(), replicaUUID)
		}
	}
	return nil
}

// own returns the part of a set whose GTIDs the server gives to new transactions if it lacks them.
func (f Facts) own(set gtid.Set) gtid.Set {
	own := set.OfUUID(f.UUID)
	for _, id := range f.GroupUUIDs {
		own = own.Union(set.OfUUID(id))
	}
	return own
}

// checkDetached refuses a source whose channel would bring the cluster's log back to it.
func (f Facts) checkDetached(conn *client.Conn, cluster uuid.UUID) error {
	for _, channel := range f.Channels {
		if channel.SourceUUID == cluster.String() && (channel.Receiving || channel.Applying) {
			return unfitf("%[1]s is still replicating from this cluster; let it apply all, then run STOP %[2]s and RESET %[2]s ALL on it, or use `binraft failover`",
				conn.Addr(), conn.ReplicaWord())
		}
	}
	return nil
}
