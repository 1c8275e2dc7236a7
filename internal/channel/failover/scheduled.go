package failover

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/sqllex"
)

// scheduledEvent is a scheduled event on one server.
type scheduledEvent struct {
	name string // with its schema, both quoted
	// status is ENABLED, DISABLED, or, for any event that came by replication, REPLICA_SIDE_DISABLED.
	status, definer    string
	charset, collation string
	// The times are in Unix seconds. executeAt is 0 for an event that recurs, and ends for one that has no end.
	created, altered, executeAt, ends int64
}

// listEvents sees only the schemas on which the account has EVENT.
func listEvents(server *client.Conn) ([]scheduledEvent, error) {
	rows, err := server.Query(`SELECT event_schema, event_name, status, definer, character_set_client, collation_connection,
		UNIX_TIMESTAMP(created) DIV 1 AS created_at, UNIX_TIMESTAMP(last_altered) DIV 1 AS altered_at,
		TIMESTAMPDIFF(SECOND, '1970-01-01', CONVERT_TZ(execute_at, time_zone, '+00:00')) AS due_at,
		TIMESTAMPDIFF(SECOND, '1970-01-01', CONVERT_TZ(ends, time_zone, '+00:00')) AS ends_at
		FROM information_schema.events ORDER BY 1, 2`)
	events := make([]scheduledEvent, len(rows))
	for i, row := range rows {
		seconds := func(column string) int64 {
			n, _ := strconv.ParseInt(row[column], 10, 64) // NULL is 0
			return n
		}
		events[i] = scheduledEvent{
			name: sqllex.QuoteName(row["event_schema"]) + "." + sqllex.QuoteName(row["event_name"]), status: row["status"], definer: row["definer"],
			charset: row["character_set_client"], collation: row["collation_connection"],
			created: seconds("created_at"), altered: seconds("altered_at"), executeAt: seconds("due_at"), ends: seconds("ends_at"),
		}
	}
	return events, err
}

// ReadSchedule returns what a later failover needs to know of the source's scheduled events, should the source then be dead.
func ReadSchedule(source *client.Conn) (schedule state.Schedule, err error) {
	events, err := listEvents(source)
	if err != nil {
		return schedule, err
	}
	for _, e := range events {
		if schedule.Events == nil {
			schedule.Events = map[string]state.ScheduledEvent{}
		}
		schedule.Events[e.name] = state.ScheduledEvent{Enabled: e.status == "ENABLED", Altered: e.altered}
	}
	schedule.Scheduler, err = source.Value("@@GLOBAL.event_scheduler")
	return schedule, err
}

func enabledNames(events []scheduledEvent) (names []string) {
	for _, e := range events {
		if e.status == "ENABLED" {
			names = append(names, e.name)
		}
	}
	return names
}

// account is the definer as SQL names it.
func (e scheduledEvent) account() string {
	at := strings.LastIndex(e.definer, "@")
	return sqllex.QuoteString(e.definer[:max(at, 0)]) + "@" + sqllex.QuoteString(e.definer[at+1:])
}

// enableSQL names the definer, or the event would run as whoever enabled it.
func (e scheduledEvent) enableSQL() string {
	return "ALTER DEFINER = " + e.account() + " EVENT " + e.name + " ENABLE"
}

// enable speaks the character set in which the event was written, as ALTER EVENT records the session's for reading its body.
func (e scheduledEvent) enable(server *client.Conn) error {
	encoded, err := server.Value(fmt.Sprintf("HEX(CONVERT(%s USING %s))", sqllex.QuoteString(e.enableSQL()), sqllex.QuoteName(e.charset)))
	if err != nil {
		return err
	}
	statement, err := hex.DecodeString(encoded)
	if err != nil {
		return err
	}
	return server.Exec(fmt.Sprintf("SET character_set_client = %s, collation_connection = %s", sqllex.QuoteString(e.charset), sqllex.QuoteString(e.collation)), string(statement))
}

// chooseEvents decides which of the candidate's events are to be enabled, and returns the risks of those that it cannot carry over.
func (d *Driver) chooseEvents(ctx context.Context, o *operation, onCandidate []scheduledEvent) (risks []string) {
	record := &o.record
	if record.OldAccess != nil && hasFindings(record) {
		if missing := o.missingEvents(onCandidate); len(missing) > 0 {
			risks = append(risks, fmt.Sprintf("%s lacks scheduled events that are enabled on the old source, which would never run again: %s; "+
				"create them there with sql_log_bin = 0 and DISABLE ON REPLICA", record.Candidate.Addr, grants.Some(missing)))
		}
		return risks
	}
	ctx, cancel := context.WithTimeout(ctx, eventSearchTime)
	defer cancel()
	log := &eventLog{history: d.config.History, source: record.OldUUID, lastCommit: d.state.Progress().LastTime, read: map[[2]int64]eventStatuses{}}
	// It may have been turned on since the syncer connected and read this.
	scheduler := d.state.Settings().Seen.Variables["event_scheduler"]
	if writer := d.state.Settings().Topology.Writer; writer.UUID == record.OldUUID && writer.Schedule.Scheduler != "" {
		log.schedule, scheduler = writer.Schedule.Events, writer.Schedule.Scheduler
	}
	var undecided []string
	record.Events, record.Scheduler = nil, "ON"
	for _, e := range onCandidate {
		if enabled, known := log.wasEnabled(ctx, e); !known || enabled && scheduler != "ON" && scheduler != "" {
			undecided = append(undecided, e.enableSQL())
		} else if enabled {
			record.Events = append(record.Events, e.name)
		}
	}
	if len(undecided) > 0 {
		risks = append(risks, fmt.Sprintf("the cluster cannot tell whether some scheduled events ran on the old source, and leaves them as they are; "+
			"for those that did, turn event_scheduler on afterwards and run on %s: %s", record.Candidate.Addr, grants.Some(undecided)))
	}
	return risks
}

func (o *operation) missingEvents(onCandidate []scheduledEvent) []string {
	held := map[string]bool{}
	for _, e := range onCandidate {
		held[e.name] = true
	}
	return slices.DeleteFunc(slices.Clone(o.record.Events), func(name string) bool { return held[name] })
}

// copyScheduler has the events run if they did on the old source, and not otherwise.
func (o *operation) copyScheduler(candidate *client.Conn) error {
	if len(o.record.Events) == 0 {
		return nil
	}
	now, err := candidate.Value("@@GLOBAL.event_scheduler")
	if runs := o.record.Scheduler == "ON"; err == nil && runs != (now == "ON") {
		return instance.Persist(candidate, fmt.Sprintf("event_scheduler = %t", runs))
	}
	return err
}

// restartScheduler is for a server that was read-only. That stops the scheduler when an event is due, and for good before MySQL 8.0.26.
func (o *operation) restartScheduler(server *client.Conn) error {
	if len(o.record.Events) == 0 || o.record.Scheduler != "ON" {
		return nil
	}
	return server.Exec("SET GLOBAL event_scheduler = ON")
}

// enableEvents writes to the binlog, so each event turns itself off on the old source when that replicates.
func (o *operation) enableEvents(candidate *client.Conn) error {
	events, err := listEvents(candidate)
	if err != nil {
		return err
	}
	for _, e := range events {
		// A one-time event that is DISABLED has run since an earlier try of this step.
		if !slices.Contains(o.record.Events, e.name) || e.executeAt != 0 && e.status == "DISABLED" {
			continue
		}
		if err := e.enable(candidate); client.ErrorCode(err) != 0 {
			o.warn(fmt.Sprintf("could not enable a scheduled event, so run %s by hand: %v", e.enableSQL(), err))
		} else if err != nil {
			return err
		}
		if err := candidate.Exec("SET NAMES utf8mb4"); err != nil {
			return err
		}
	}
	return o.restartScheduler(candidate)
}
