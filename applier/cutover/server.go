package cutover

import (
	"context"
	"fmt"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/google/uuid"

	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// server is what a cutover needs to know of a source or a target, and of its account there.
type server struct {
	account *grants.Account
	// user is the account as a definer is written, without quotes.
	user, version string
	uuid          uuid.UUID
	ids           series
	// zone is the offset of the time zone SYSTEM.
	zone string
	// trustsCreators is set if any account may create triggers and functions, and runsEvents if the event scheduler is on.
	trustsCreators, runsEvents bool
}

func describe(conn *client.Bulk) (s server, err error) {
	rows, err := conn.Query("SELECT CURRENT_USER() AS account, @@server_uuid AS id, @@GLOBAL.auto_increment_offset AS first, @@GLOBAL.auto_increment_increment AS step, " +
		"@@log_bin_trust_function_creators OR NOT @@log_bin AS trusting, @@event_scheduler AS scheduler, " + client.ZoneOffsetSQL + " AS utc_offset")
	if err != nil {
		return s, err
	}
	row := rows[0]
	s = server{user: row["account"], version: conn.Version(), zone: row["utc_offset"], trustsCreators: row["trusting"] == "1", runsEvents: row["scheduler"] == "ON"}
	s.ids.offset, _ = strconv.ParseUint(row["first"], 10, 64)
	s.ids.step, _ = strconv.ParseUint(row["step"], 10, 64)
	if s.uuid, err = uuid.Parse(row["id"]); err == nil {
		s.account, err = grants.Read(conn)
	}
	return s, err
}

// mayCreateTriggers tells whether the binary log lets the account create triggers. SUPER includes SET_USER_ID.
func (s server) mayCreateTriggers() bool {
	return s.trustsCreators || s.account.Has("SET_USER_ID", grants.Object{})
}

func (c *cutover) requirePrimaries(ctx context.Context) error {
	for _, from := range c.job.Sources {
		if err := withSession(ctx, from.URL, func(conn *client.Bulk) error { return requirePrimary(ctx, conn, from) }); err != nil {
			return err
		}
	}
	return nil
}

func requirePrimary(ctx context.Context, conn *client.Bulk, from jobfile.Source) error {
	const advice = "a cutover has to stop the writes where they are made, so point source.url at the primary"
	info, err := cluster.Describe(ctx, from.Binlog.Endpoints())
	if err != nil {
		return err
	}
	id, err := conn.Value("@@server_uuid")
	if err != nil {
		return err
	}
	if info.SourceUUID != "" && info.SourceUUID != id {
		return fmt.Errorf("%s is a replica or a former primary, as the cluster follows %s: %s", conn.Addr(), info.SourceAddr, advice)
	}
	access, err := conn.Access()
	if err == nil && access.ReadOnly {
		return fmt.Errorf("%s is read-only, as a replica is: %s", conn.Addr(), advice)
	} else if err != nil {
		return err
	}
	channels, err := conn.Channels()
	if client.ErrorCode(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		// The preflight refuses that, with the grant.
		return nil
	}
	for _, channel := range channels {
		// Replicated rows fire no trigger, so no guard stops them.
		if channel.Receiving || channel.Applying {
			return fmt.Errorf("%s is a replica of %s: %s, or stop its replication", conn.Addr(), channel.Addr, advice)
		}
	}
	return err
}
