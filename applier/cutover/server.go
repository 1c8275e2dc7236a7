package cutover

import (
	"strconv"

	"github.com/google/uuid"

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
	// trusting tells that any account may create triggers and functions, and scheduling that events run.
	trusting, scheduling bool
}

func describe(conn *client.Bulk) (s server, err error) {
	rows, err := conn.Query("SELECT CURRENT_USER() AS account, @@server_uuid AS id, @@GLOBAL.auto_increment_offset AS first, @@GLOBAL.auto_increment_increment AS step, " +
		"@@log_bin_trust_function_creators OR NOT @@log_bin AS trusting, @@event_scheduler AS scheduler, " + client.ZoneOffsetSQL + " AS utc_offset")
	if err != nil {
		return s, err
	}
	row := rows[0]
	s = server{user: row["account"], version: conn.Version(), zone: row["utc_offset"], trusting: row["trusting"] == "1", scheduling: row["scheduler"] == "ON"}
	s.ids.offset, _ = strconv.ParseUint(row["first"], 10, 64)
	s.ids.step, _ = strconv.ParseUint(row["step"], 10, 64)
	if s.uuid, err = uuid.Parse(row["id"]); err == nil {
		s.account, err = grants.Read(conn)
	}
	return s, err
}

// takesTriggers tells whether the binary log lets the account create triggers. SUPER includes SET_USER_ID.
func (s server) takesTriggers() bool {
	return s.trusting || s.account.Has("SET_USER_ID", grants.Object{})
}
