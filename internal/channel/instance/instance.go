// Package instance reads and changes one MySQL server that the cluster looks after. It holds the SQL and the order in
// which MySQL needs it, and decides nothing. Every change can be repeated, from wherever an earlier one broke off,
// and none enters the server's binlog. Sessions come from Connect.
package instance

import "time"

// The replication channel and accounts that the cluster makes.
const (
	// User is the account of the MySQL port with which instances replicate.
	User = "binraft_instance"
	// FailoverChannel names the channel, and its account, that a failover makes for itself.
	FailoverChannel = "binraft_failover"
)

const pollDelay = 20 * time.Millisecond
