package instance

import (
	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// CheckSettings adds to the report what keeps a server from being an instance, beyond what syncer.Inspect refuses.
// What only keeps it from being promoted, such as a delay or replication filters, is in Setup.Unfit and no refusal.
func CheckSettings(conn *client.Conn, report *grants.Report) {
	groups, err := conn.GroupUUIDs()
	report.Note(err)
	if len(groups) > 0 {
		report.Refuse("%s is set up for Group Replication, which chooses its own primary; follow the group with `binraft source start` alone", conn.Addr())
	}
	channels, err := conn.Channels()
	report.Note(err)
	if own := ownChannels(channels); len(own) > 1 {
		report.Refuse("%s replicates from %d sources, and an instance has the cluster as its only one; remove the others with RESET %s ALL FOR CHANNEL",
			conn.Addr(), len(own), conn.ReplicaWord())
	}
	filters, err := filtersOfReplica(conn)
	if owned, failure := conn.Owned(); err == nil && !filters.Any() && failure == nil && owned.Empty() {
		filters, err = conn.BinlogFilters() // no commit is under way for which this could wait
	}
	report.Note(err)
	if filters.Any() {
		report.Refuse("%s has %s, so its binlog lacks some of its commits; restart it without that", conn.Addr(), filters)
	}
}

// CheckAdmin adds to the report the grants that the login lacks for this package's changes and for a failover. It leaves out those for a clone.
func CheckAdmin(conn *client.Conn, report *grants.Report) {
	report.Check(conn, append(needsToManage(conn), needToSeeEvents(), needToEnableEvents())...)
}

func needsToManage(conn *client.Conn) []grants.Need {
	var server grants.Object
	needs := grants.Each(server, "to make it read-only, also at its start", "SYSTEM_VARIABLES_ADMIN", "PERSIST_RO_VARIABLES_ADMIN")
	needs = append(needs, grants.Each(server, "to watch and set up its replication", "REPLICATION CLIENT", "REPLICATION_SLAVE_ADMIN", "RELOAD")...)
	needs = append(needs, grants.Each(server, "to end the sessions on an old source", "PROCESS", "CONNECTION_ADMIN", "SYSTEM_USER")...)
	needs = append(needs, grants.Need{Privilege: "INSERT", On: grants.Table("mysql", "plugin"), Reason: "to install the semi-sync and clone plugins"})
	if hasClone(conn) {
		needs = append(needs, grants.Need{Privilege: "SELECT", On: grants.Schema("performance_schema"), Reason: "to read its list of members and the state of a clone"})
	}
	return needs
}

func needToSeeEvents() grants.Need {
	return grants.Need{Privilege: "EVENT", Reason: "to carry scheduled events over"}
}

func needToEnableEvents() grants.Need {
	return grants.Need{Privilege: "SET_ANY_DEFINER", Reason: "to carry scheduled events over"}
}

func denied(err error) bool {
	code := client.ErrorCode(err)
	return code == mysql.ER_TABLEACCESS_DENIED_ERROR || code == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR
}

const whereToGrant = "run this on the source, or after SET sql_log_bin = 0 on a server that does not replicate: "

// ofUsers is the condition on a schema's name that leaves out MySQL's own.
const ofUsers = " NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema')"

// HasData tells whether the server has a table outside MySQL's own schemas, as far as the login can tell. If it cannot tell, it says true.
func HasData(conn *client.Conn) (bool, error) {
	account, err := grants.Read(conn)
	if err != nil {
		return true, err
	}
	var query string
	switch server := (grants.Object{}); {
	case account.Has("SELECT", server) || account.Has("REFERENCES", server):
		query = "SELECT 1 FROM information_schema.tables WHERE table_schema" + ofUsers
	case account.Has("EVENT", server) || account.Has("SHOW DATABASES", server):
		query = "SELECT 1 FROM information_schema.schemata WHERE schema_name" + ofUsers // it sees every schema, but not the tables
	default:
		return true, nil
	}
	found, err := conn.Value("EXISTS (" + query + ")")
	return found != "0", err
}
