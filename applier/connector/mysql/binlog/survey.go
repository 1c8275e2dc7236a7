package binlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"binraft/applier/connector/mysql/dml"
	"binraft/applier/model"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
	"binraft/internal/mysql/gtid"
)

const (
	// surveyPause is how long an answer of the source, or its silence, stands for a schema. A new grant counts after that.
	surveyPause = 30 * time.Second
	// surveyPatience is how long the stream waits for a source that is restarting, or has yet to execute the statement.
	surveyPatience = 5 * time.Second
	// surveyTimeout bounds the silence of the source during one question.
	surveyTimeout = time.Minute
)

// surveyor remembers what a stream has asked its source about the programs of schemas.
type surveyor struct {
	// asked has when the latest survey of each schema ended.
	asked map[string]time.Time
	// account is as of the latest survey that worked, and failure is set if a later one did not.
	account *grants.Account
	failure error
	// presumed tells that the log has said what is presumed of pt-table-checksum.
	presumed bool
	// later has the DDL between the stream and scanned, in the log's order. So no part of the log is scanned twice.
	later   []laterDDL
	scanned gtid.Set
}

type laterDDL struct {
	gtid gtid.GTID
	ddl  *model.DDL
}

// advice returns what would end a doubt, to be followed by another remedy.
func (v *surveyor) advice(doubt dml.Doubt) string {
	if len(doubt.Needs) == 0 {
		return ""
	} else if v.failure != nil {
		return fmt.Sprintf("make the source answer (%v), or ", v.failure)
	} else if v.account == nil {
		return ""
	} else if statements := v.account.GrantsFor(doubt.Needs...); len(statements) > 0 {
		return "to let it, run " + strings.TrimSuffix(strings.Join(statements, " "), ";") + " on the source, or "
	}
	return ""
}

// consult asks the source about the schemas that doubts lie in, but for those that it has lately. It tells whether there was an answer.
func (s *Stream) consult(doubts []dml.Doubt) bool {
	var schemas []string
	for _, doubt := range doubts {
		if doubt.Schema != "" && time.Since(s.source.asked[doubt.Schema]) >= surveyPause && !slices.Contains(schemas, doubt.Schema) {
			schemas = append(schemas, doubt.Schema)
		}
	}
	if schemas == nil || s.config.Server.Addr == "" {
		return false
	}
	// A source that was not there the last time gets no more patience, as all tables wait meanwhile.
	patient := s.source.failure == nil
	programs, err := s.survey(schemas)
	for began := time.Now(); err != nil && patient && time.Since(began) < surveyPatience && clock.Sleep(s.ctx, sourcePoll) == nil; {
		if !client.Retryable(err) && !errors.Is(err, errBehind) {
			break
		}
		programs, err = s.survey(schemas)
	}
	if s.source.asked == nil {
		s.source.asked = map[string]time.Time{}
	}
	for _, schema := range schemas {
		s.source.asked[schema] = time.Now()
	}
	if s.source.failure = err; err == nil {
		s.setCatalog(s.catalog.WithPrograms(s.catalog.Programs().Merge(programs)))
	}
	return err == nil
}

var errBehind = errors.New("the source and its log are not level")

// survey returns the programs of some schemas as they were at the current transaction. The source has them as they are now.
func (s *Stream) survey(schemas []string) (dml.Programs, error) {
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	conn, err := client.ConnectBulk(ctx, s.config.Server)
	if err != nil {
		return nil, err
	}
	defer conn.Quit()
	conn.Timeout = surveyTimeout
	// The DDL before the transaction is done once that is being committed.
	if held, err := conn.Holdings(); err != nil {
		return nil, err
	} else if !held.Contains(s.group.gtid) {
		return nil, fmt.Errorf("%w: %s has not executed %s", errBehind, conn.Addr(), s.group.gtid)
	}
	account, err := grants.Read(conn)
	if err != nil {
		return nil, err
	}
	programs, err := s.catalog.Survey(conn, account, schemas)
	if err != nil {
		return nil, err
	}
	held, err := conn.Holdings()
	if err != nil {
		return nil, err
	} else if err := s.lookAhead(held); err != nil {
		return nil, err
	}
	s.source.account = account
	for _, later := range slices.Backward(s.source.later) {
		programs = programs.Before(later.ddl, s.catalog.IgnoresCase())
	}
	return programs, nil
}

// lookAhead brings surveyor.later up to what the source holds.
func (s *Stream) lookAhead(held gtid.Set) error {
	v := &s.source
	v.later = slices.DeleteFunc(v.later, func(later laterDDL) bool { return s.receiver.have.Contains(later.gtid) })
	if v.scanned = v.scanned.Union(s.receiver.have); v.scanned.ContainsSet(held) {
		return nil
	}
	// The source may have transactions of other servers that never come into the log. Its own do.
	var logged gtid.Set
	for deadline := time.Now().Add(sourcePatience); ; {
		var err error
		if logged, err = readSet(s.ctx, s.receiver.member(), "gtid_executed"); err != nil {
			return err
		} else if missing := held.Subtract(logged).Subtract(v.scanned).OfUUID(s.group.gtid.SID.UUID); missing.Empty() {
			break
		} else if time.Now().After(deadline) {
			return fmt.Errorf("%w: the log lacks %s", errBehind, missing)
		} else if err := clock.Sleep(s.ctx, sourcePoll); err != nil {
			return err
		}
	}
	config := s.config
	config.Job, config.Outage, config.From, config.Catalog = "", nil, v.scanned, s.catalog
	var found []laterDDL
	through := held.Intersect(logged)
	if err := Ahead(s.ctx, config, through, func(item *Item) { found = append(found, laterDDL{item.GTID, item.DDL}) }); err != nil {
		return err
	}
	v.later, v.scanned = append(v.later, found...), v.scanned.Union(through)
	return nil
}
