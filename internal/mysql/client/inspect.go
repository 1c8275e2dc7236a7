package client

import (
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/internal/mysql/gtid"
)

// GTIDs returns the value of a global GTID set variable.
func (c *Conn) GTIDs(variable string) (gtid.Set, error) {
	text, err := c.Value("@@GLOBAL." + variable)
	if err != nil {
		return gtid.Set{}, err
	}
	return gtid.Parse(text)
}

// Holdings returns gtid_executed and gtid_owned together: the transactions that the server has committed or is
// committing. One that waits for its ACK is owned and not yet executed; the
// order of the reads keeps it from slipping between the two.
func (c *Conn) Holdings() (gtid.Set, error) {
	owned, err := c.Owned()
	if err != nil {
		return gtid.Set{}, err
	}
	executed, err := c.GTIDs("gtid_executed")
	return executed.Union(owned), err
}

// Owned returns the transactions that have a GTID and have not ended.
func (c *Conn) Owned() (gtid.Set, error) {
	owned, _, err := c.Owners()
	return owned, err
}

// Owners is Owned, with the IDs of the threads that run them.
func (c *Conn) Owners() (owned gtid.Set, threads []string, err error) {
	text, err := c.Value("@@GLOBAL.gtid_owned")
	if err != nil {
		return gtid.Set{}, nil, err
	}
	owned, err = parseOwned(text)
	return owned, parseOwners(text), err
}

var (
	uuidText  = regexp.MustCompile(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
	ownerText = regexp.MustCompile(`#(\d+)`)
)

func parseOwners(text string) (threads []string) {
	for _, match := range ownerText.FindAllStringSubmatch(uuidText.ReplaceAllString(text, ","), -1) {
		threads = append(threads, match[1])
	}
	return threads
}

// parseOwned reads gtid_owned. Each number is followed by #THREAD, and the next
// UUID follows that with no separator, so only its shape tells where it begins.
func parseOwned(text string) (gtid.Set, error) {
	parts := strings.Split(uuidText.ReplaceAllString(text, ",$0"), "#")
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.TrimLeft(parts[i], "0123456789")
	}
	return gtid.Parse(strings.Join(parts, ""))
}

// GroupUUIDs returns the UUIDs under which the server's Group Replication makes GTIDs, if it has the plugin.
func (c *Conn) GroupUUIDs() ([]uuid.UUID, error) {
	row, err := c.Pairs("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('group_replication_group_name', 'group_replication_view_change_uuid')")
	var ids []uuid.UUID
	for _, value := range row {
		if id, err := uuid.Parse(value); err == nil { // else it is unset, or AUTOMATIC
			ids = append(ids, id)
		}
	}
	return ids, err
}

// ReplicaWord is REPLICA or SLAVE, whichever the server's statements use.
func (c *Conn) ReplicaWord() string {
	if c.AtLeast(8, 0, 23) {
		return "REPLICA"
	}
	return "SLAVE"
}

// Channel is one of a server's replication channels.
type Channel struct {
	Name, Addr, User, SourceUUID string
	// Receiving is also true while it tries to connect.
	Receiving, Connected, Applying bool
	Filtered, Delayed              bool
	DelaySeconds                   int
	// SecondsBehind is the server's own figure, which counts only what it has received. It is 0 if unknown.
	SecondsBehind int
	Retrieved     gtid.Set
	// ReceivedTo is the source's file and position, which also move within a transaction.
	ReceivedTo string
	// ApplyError is empty for an applier that was only stopped within a transaction, which it rolled back.
	ReceiveError, ApplyError string
}

// Channels lists what the server replicates from.
func (c *Conn) Channels() ([]Channel, error) {
	rows, err := c.Query("SHOW " + c.ReplicaWord() + " STATUS")
	if err != nil {
		return nil, err
	}
	channels := make([]Channel, len(rows))
	for i, row := range rows {
		receiver := row.Any("replica_io_running", "slave_io_running")
		channels[i] = Channel{
			Name:       row["channel_name"],
			Addr:       net.JoinHostPort(row.Any("source_host", "master_host"), row.Any("source_port", "master_port")),
			User:       row.Any("source_user", "master_user"),
			SourceUUID: row.Any("source_uuid", "master_uuid"),
			Receiving:  receiver != "No", Connected: receiver == "Yes",
			Applying:     row.Any("replica_sql_running", "slave_sql_running") == "Yes",
			ReceiveError: row["last_io_error"], ApplyError: WithoutCredentials(row["last_sql_error"]),
			Delayed:    row["sql_delay"] != "0",
			ReceivedTo: row.Any("source_log_file", "master_log_file") + ":" + row.Any("read_source_log_pos", "read_master_log_pos"),
		}
		channels[i].DelaySeconds, _ = strconv.Atoi(row["sql_delay"])
		channels[i].SecondsBehind, _ = strconv.Atoi(row.Any("seconds_behind_source", "seconds_behind_master"))
		if code, _ := strconv.Atoi(row["last_sql_errno"]); code == mysql.ER_MTS_INCONSISTENT_DATA || code == mysql.ER_QUERY_INTERRUPTED {
			channels[i].ApplyError = ""
		}
		for column, value := range row {
			channels[i].Filtered = channels[i].Filtered || strings.HasPrefix(column, "replicate_") && value != ""
		}
		if channels[i].Retrieved, err = gtid.Parse(row["retrieved_gtid_set"]); err != nil {
			return nil, err
		}
	}
	return channels, nil
}

var credentials = regexp.MustCompile(`(?is)\bIDENTIFIED (WITH|BY)\b.*`)

// WithoutCredentials cuts an applier's error where it quotes an account statement's password hash.
func WithoutCredentials(message string) string {
	return credentials.ReplaceAllString(message, "IDENTIFIED …")
}

// Replicas returns the UUID of each registered replica by its server id.
func (c *Conn) Replicas() (map[uint32]string, error) {
	statement := "SHOW SLAVE HOSTS"
	if c.ReplicaWord() == "REPLICA" {
		statement = "SHOW REPLICAS"
	}
	rows, err := c.Query(statement)
	replicas := map[uint32]string{}
	for _, row := range rows {
		id, _ := strconv.ParseUint(row["server_id"], 10, 32)
		replicas[uint32(id)] = row.Any("replica_uuid", "slave_uuid")
	}
	return replicas, err
}

// HasReservedSlot tells whether the server is so full that this new session may have the one connection that MySQL
// keeps for CONNECTION_ADMIN. The syncer needs that one to release the commits that have taken all others, so nobody else may keep it.
func (c *Conn) HasReservedSlot() bool {
	full, err := c.Value("(SELECT variable_value + 0 > @@GLOBAL.max_connections FROM performance_schema.global_status WHERE variable_name = 'Threads_connected' LIMIT 1)")
	return err == nil && full == "1"
}

// Access is whether a server takes writes.
type Access struct {
	ReadOnly      bool `json:"read_only"`
	SuperReadOnly bool `json:"super_read_only"`
}

// Access reads whether the server takes writes.
func (c *Conn) Access() (Access, error) {
	row, err := c.Pairs("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('read_only', 'super_read_only')")
	return Access{ReadOnly: row["read_only"] == "ON", SuperReadOnly: row["super_read_only"] == "ON"}, err
}

// SemiSync is a server's settings as a semi-synchronous source.
type SemiSync struct {
	// Plugin is "source" or "master", by the plugin's generation, or empty if none is installed.
	Plugin        string `json:"plugin,omitempty"`
	Enabled       bool   `json:"enabled,omitempty"`
	TimeoutMillis uint64 `json:"timeout_millis,omitempty"`
	WaitNoReplica bool   `json:"wait_no_replica,omitempty"`
	WaitPoint     string `json:"wait_point,omitempty"`
	WaitCount     uint64 `json:"wait_count,omitempty"`
}

// Variable is the full name of a setting, whose last part is given as the newer plugin spells it.
func (s SemiSync) Variable(name string) string {
	if s.Plugin == "master" {
		name = strings.ReplaceAll(name, "replica", "slave")
	}
	return fmt.Sprintf("rpl_semi_sync_%s_%s", s.Plugin, name)
}

// SemiSync reads the settings of whichever plugin the server has.
func (c *Conn) SemiSync() (SemiSync, error) {
	row, err := c.Pairs(`SHOW GLOBAL VARIABLES LIKE 'rpl_semi_sync_%'`)
	for _, plugin := range []string{"source", "master"} {
		s := SemiSync{Plugin: plugin}
		if enabled, installed := row[s.Variable("enabled")]; installed {
			s.Enabled, s.WaitNoReplica, s.WaitPoint = enabled == "ON", row[s.Variable("wait_no_replica")] == "ON", row[s.Variable("wait_point")]
			s.TimeoutMillis, _ = strconv.ParseUint(row[s.Variable("timeout")], 10, 64)
			s.WaitCount, _ = strconv.ParseUint(row[s.Variable("wait_for_replica_count")], 10, 64)
			return s, nil
		}
	}
	return SemiSync{}, err
}

// SemiSyncStatus is what a semi-synchronous source is doing.
type SemiSyncStatus struct {
	Waiting bool // false once it has fallen back to asynchronous replication
	Clients uint64
	// WaitSessions is above 0 while commits wait for an ACK.
	WaitSessions uint64
}

// SemiSyncStatus reads the status of the plugin that s describes.
func (c *Conn) SemiSyncStatus(s SemiSync) (SemiSyncStatus, error) {
	row, err := c.Pairs(`SHOW GLOBAL STATUS LIKE 'Rpl_semi_sync_%'`)
	clients, _ := strconv.ParseUint(row[s.Variable("clients")], 10, 64)
	sessions, _ := strconv.ParseUint(row[s.Variable("wait_sessions")], 10, 64)
	return SemiSyncStatus{Waiting: row[s.Variable("status")] == "ON", Clients: clients, WaitSessions: sessions}, err
}
