package failover

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"

	mysqlbinlog "binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/catalog"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
)

const (
	// eventSearchTime bounds the reading of the binlog, while no server takes writes.
	eventSearchTime = 5 * time.Second
	// commitSeconds is how long after its start a statement on an event is looked for.
	commitSeconds = 5
)

// eventLog finds out which scheduled events were enabled on a source that is gone. A replica shows enabled and
// disabled ones alike. But it shows when each was made and last altered, which is where the binlog has the statements.
type eventLog struct {
	history history.History
	source  uuid.UUID
	// lastCommit is the time of the source's last transaction, in Unix seconds.
	lastCommit int64
	// schedule is what the supervisor last saw on the source, if that was an instance.
	schedule map[string]state.ScheduledEvent
	// read has the periods that were searched, as many events share one.
	read map[[2]int64]eventStatuses
}

func (l *eventLog) wasEnabled(ctx context.Context, e scheduledEvent) (enabled, known bool) {
	switch seen, found := l.schedule[e.name]; {
	case e.executeAt != 0 && e.executeAt <= l.lastCommit, e.ends != 0 && e.ends <= l.lastCommit:
		return false, true // it has had its last run, which the binlog does not mark
	case found && seen.Altered == e.altered:
		return seen.Enabled, true
	case e.status == "ENABLED" || e.status == "DISABLED":
		return e.status == "ENABLED", true // it came with a copy of the source, and no statement has changed it since
	}
	for _, from := range []int64{e.altered, e.created} {
		period := [2]int64{from, e.altered + commitSeconds}
		if l.read[period] == nil {
			l.read[period] = l.replay(ctx, period[0], period[1])
		}
		if enabled, known = l.read[period].of(e, l.source); known {
			break
		}
	}
	return enabled, known
}

// replay follows the statements that committed in a period. If it cannot read to the end, it knows nothing.
func (l *eventLog) replay(ctx context.Context, from, to int64) eventStatuses {
	statuses := eventStatuses{}
	file, offset, err := l.start(ctx, from)
	for more := true; err == nil; {
		if !file.Skipped.Empty() {
			clear(statuses) // anything may have happened in the gap
		}
		var transaction binlog.Transaction
		checksum := file.Format().Checksum()
		err = l.history.Events(ctx, file, offset, func(_ uint64, e binlog.Event) bool {
			if e.OpensTransaction() {
				transaction, _ = e.Transaction() // the syncer has read it before
				more = transaction.Time(e).Unix() <= to && ctx.Err() == nil
			} else if change, isEvent := eventChangeIn(e, checksum); isEvent {
				statuses.apply(change, int64(e.Time()), transaction.GTID.SID.UUID)
			}
			return more
		})
		if err = errors.Join(err, ctx.Err()); err == nil && (!more || !file.Closed()) {
			return statuses
		} else if err == nil {
			offset = 0
			file, err = l.history.File(ctx, file.Number+1)
		}
	}
	return eventStatuses{}
}

// start returns where a time is in the binlog, or the start of all that is held.
func (l *eventLog) start(ctx context.Context, from int64) (state.Indexed, uint64, error) {
	at, err := l.history.FirstSince(ctx, time.Unix(from, 0))
	if err != nil {
		file, err := l.history.Oldest(ctx)
		return file, 0, err
	}
	file, err := l.history.File(ctx, at.File)
	return file, at.Offset, err
}

func eventChangeIn(e binlog.Event, checksum bool) (catalog.EventChange, bool) {
	if e.Type() != binlog.Query {
		return catalog.EventChange{}, false
	}
	body := []byte(e[binlog.HeaderSize:])
	if checksum && len(e) == e.Size() {
		body = body[:max(len(body)-binlog.ChecksumSize, 0)]
	}
	if bytes.HasSuffix(body, []byte("\x00BEGIN")) {
		return catalog.EventChange{}, false
	}
	sql, session, err := mysqlbinlog.StatementText(body)
	if err != nil {
		return catalog.EventChange{}, false
	}
	return catalog.ParseEventChange(sql, session)
}

// eventStatuses is what a run of statements tells of the events whose status it sets, by their quoted names in lower case.
type eventStatuses map[string]eventStatus

type eventStatus struct {
	enabled bool
	// ifCreatedAt is the time of a CREATE EVENT IF NOT EXISTS, which counts only if the event dates from then.
	ifCreatedAt int64
	// altered and server are those of the last statement on it.
	altered int64
	server  uuid.UUID
}

func (s eventStatuses) apply(change catalog.EventChange, at int64, server uuid.UUID) {
	name := strings.ToLower(change.Name.Quoted())
	status, known := s[name]
	mayExist := change.Verb == "CREATE" && change.Conditional
	if mayExist && known {
		return
	}
	delete(s, name)
	if change.Enabled != nil {
		status, known = eventStatus{enabled: *change.Enabled}, true
	}
	if mayExist {
		status.ifCreatedAt = at
	}
	if known && change.Verb != "DROP" {
		status.altered, status.server = at, server
		s[strings.ToLower(change.NewName.Quoted())] = status
	}
}

// of tells whether a replica's event was enabled on the given server. One that was enabled on an earlier source may not have been there.
func (s eventStatuses) of(e scheduledEvent, server uuid.UUID) (enabled, known bool) {
	status, found := s[strings.ToLower(e.name)]
	known = found && status.altered >= e.altered && (status.ifCreatedAt == 0 || status.ifCreatedAt == e.created) && (!status.enabled || status.server == server)
	return status.enabled && known, known
}
