// Package instance reads and changes one MySQL server that the cluster looks after. It holds the SQL and the order in
// which MySQL needs it, and decides nothing. Every change can be repeated, from wherever an earlier one broke off.
package instance

import (
	"context"
	"time"

	"github.com/google/uuid"

	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
)

// The replication channel and accounts that the cluster makes.
const (
	// User is the account of the MySQL port with which instances replicate.
	User = "binraft_instance"
	// FailoverChannel names the channel, and its account, that a failover makes for itself.
	FailoverChannel = "binraft_failover"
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
	Owned, Executed, Purged gtid.Set
	Channels                []client.Channel
}

// ReadStatus reads a server's status.
func ReadStatus(conn *client.Conn) (Status, error) { panic("TODO") }

// Setup is what seldom changes. It is read every few seconds and after each change, and never waits behind a commit.
// Whatever the login may not read counts as not set up, and shows in Unfit.
type Setup struct {
	// Unfit says, on one line and with the fix, why the server cannot be promoted. It is Check's refusals for settings and the admin's grants.
	Unfit string
	// Unmanaged tells that the login lacks a grant without which the functions below fail. Unfit has the GRANT statement.
	Unmanaged bool
	// Prepared tells that Prepare has nothing left to do.
	Prepared bool
	// Members are the addresses in its list of sources, sorted. HasMemberList is false for a version without such a list.
	Members       []string
	HasMemberList bool
	// Blocked says what has kept clients from committing for over the given time, such as a global read lock or a full disk.
	Blocked string
	// LastClone identifies the last clone that it has completed as the recipient, or is "".
	LastClone string
	// Cloning tells that it is receiving a clone now, and HalfCloned that one failed after it had dropped the data.
	Cloning, HalfCloned bool
	// NoClone says why it can neither give nor take a clone: its version, the plugin's file, or a grant. It is "" if it can.
	NoClone string
}

// ReadSetup reads how a server is set up.
func ReadSetup(conn *client.Conn, blockedAfter time.Duration) (Setup, error) { panic("TODO") }

// CheckSettings adds to the report what keeps a server from being an instance, beyond what syncer.Inspect refuses.
// What only keeps it from being promoted, such as a delay or replication filters, is in Setup.Unfit and no refusal.
func CheckSettings(conn *client.Conn, report *grants.Report) { panic("TODO") }

// CheckAdmin adds to the report the grants that the login lacks for the functions below and for a failover. It leaves out those for a clone.
func CheckAdmin(conn *client.Conn, report *grants.Report) { panic("TODO") }

// HasData tells whether the server has a table outside MySQL's own schemas, as far as the login can tell. If it cannot tell, it says true.
func HasData(conn *client.Conn) (bool, error) { panic("TODO") }

// Claim makes this the only session by which a member changes the server: it takes a named lock, and first ends the
// session that has it. A leader confirms that it still leads after that, and so a deposed one that wakes up can change nothing.
// If the login may not end the other session, Claim waits briefly and fails.
func Claim(conn *client.Conn) error { panic("TODO") }

// Prepare has the server start read-only, without changing whether it takes writes now, and installs the semi-sync and clone plugins.
// A plugin whose file is missing is left out. Nothing enters the binlog. No commit may be waiting on it.
func Prepare(conn *client.Conn) error { panic("TODO") }

// Release undoes the read-only start, for a source that is no longer an instance.
func Release(conn *client.Conn) error { panic("TODO") }

// Fence closes a server that is not the source, persisted, and turns its semi-sync off. Commits may be waiting on it,
// and no client may hear that one succeeded: so it shuts out new writes and ends every client's connection first.
// It leaves the clients of a server that is read-only, and has no commit waiting, alone. connect makes another session of the same login.
func Fence(ctx context.Context, conn *client.Conn, connect func(context.Context) (*client.Conn, error)) error {
	panic("TODO")
}

// Upstream is the cluster as a replica's source.
type Upstream struct {
	// Addr is the member to begin with, and Members are all of them.
	Addr     string
	Members  []string
	Password string // of User
}

// Attach has a fenced server replicate from the cluster on its one channel, whose name and delay it keeps, and starts both threads.
// It drops FailoverChannel. It neither hangs on nor applies half a transaction from a source that has died.
func Attach(ctx context.Context, conn *client.Conn, upstream Upstream) error { panic("TODO") }

// UpdateMembers corrects an attached server's list of sources, and does not interrupt its replication.
func UpdateMembers(conn *client.Conn, members []string) error { panic("TODO") }

// Open lets the source take writes until it restarts, and restarts its event scheduler if scheduler is "ON".
// If semiSync is enabled, the server first gets those settings. It must have been Detached.
func Open(conn *client.Conn, semiSync client.SemiSync, scheduler string) error { panic("TODO") }

// Clone replaces all the data of a fenced server with the donor's, and may take hours. It returns nil once the copy is whole.
// The server then restarts, or stops if nothing supervises it, which restarts tells. It comes up read-only, and does not replicate
// as the donor's replica did. ctx ends it. The error never has the password.
func Clone(ctx context.Context, conn *client.Conn, donor client.Endpoint) (restarts bool, err error) {
	panic("TODO")
}
