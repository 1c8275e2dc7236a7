package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"binraft/applier/cluster"
	"binraft/applier/endpoint"
	"binraft/internal/source"
)

// server is the one that source.url names.
type server struct {
	*source.Conn
	uuid, binlogFormat string
	hasGTIDs           bool
}

func describeServer(conn *source.Conn) (server, error) {
	row, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'binlog_format', 'gtid_mode')")
	return server{Conn: conn, uuid: row["server_uuid"], binlogFormat: row["binlog_format"], hasGTIDs: row["gtid_mode"] == "ON"}, err
}

// writesLog tells whether the server's own settings shape the log. Without word from the cluster, that is the guess.
func (s server) writesLog(info *cluster.Info) bool { return info == nil || info.SourceUUID == s.uuid }

// checkMembers returns the members that answer, and what the first says. That is nil if it cannot be relied on.
func (in *inspection) checkMembers(ctx context.Context) ([]source.Endpoint, *cluster.Info) {
	members := in.source.Binlog.Endpoints()
	infos, failures := make([]cluster.Info, len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i := range members {
		asking.Go(func() {
			// An HTTP port waits for its client to speak first, so the login there fails only at its timeout.
			defer time.AfterFunc(time.Second, func() {
				in.log.Infof("waiting for %s in source.binlog, which must be a MySQL port, and not an admin or peer port", members[i].Addr)
			}).Stop()
			infos[i], failures[i] = cluster.Describe(ctx, members[i:i+1])
		})
	}
	asking.Wait()
	first := slices.Index(failures, nil)
	if first < 0 {
		in.note(fmt.Errorf("%w; check their addresses with `binraft status`, and the login with `binraft user list`", unanswered(failures)))
		return nil, nil
	}
	info := &infos[first]
	var answering []source.Endpoint
	for i, member := range members {
		switch {
		case failures[i] != nil:
			in.log.WithError(failures[i]).Warnf("%s in source.binlog does not answer; the job goes on with the others", member.Addr)
		case infos[i].UUID != info.UUID && (info.Binraft || infos[i].Binraft):
			in.refuse("%s and %s in source.binlog are not of one cluster (their UUIDs are %s and %s); list only the members that `binraft status` shows",
				members[first].Addr, member.Addr, info.UUID, infos[i].UUID)
			return nil, nil
		default:
			answering = append(answering, member)
		}
	}
	if info.SourceUUID == "" {
		in.refuse("the cluster at %s follows no source yet; give it one with `binraft source start`", members[first].Addr)
		return nil, nil
	}
	return answering, info
}

func (in *inspection) checkLogging(s server, info *cluster.Info) {
	if !s.hasGTIDs {
		in.refuse("%s does not have gtid_mode=ON, so a copy from it has no position; set gtid_mode=ON and enforce_gtid_consistency=ON", s.Addr())
	}
	addr, format, then := s.Addr(), s.binlogFormat, ""
	if !s.writesLog(info) {
		addr, format, then = info.SourceAddr, info.BinlogFormat, ". The cluster sees the change at its next `binraft source stop` and `start`"
	}
	if format != "ROW" {
		in.refuse("%s has binlog_format=%s, which logs statements in place of rows; run SET GLOBAL binlog_format = 'ROW' there, keep it in its configuration, and reconnect its writers%s",
			addr, format, then)
	}
}

func (in *inspection) checkFilters(s server, info *cluster.Info) error {
	const unchecked = "cannot tell whether binlog-do-db or binlog-ignore-db keeps selected tables out of the log, "
	if !s.writesLog(info) {
		in.log.Infof(unchecked+"as source.url is not the cluster's source, %s", info.SourceAddr)
		return nil
	}
	statement := "SHOW MASTER STATUS"
	if s.AtLeast(8, 2, 0) {
		statement = "SHOW BINARY LOG STATUS"
	}
	rows, err := s.Query(statement)
	if denied(err) {
		in.log.Warn(unchecked + "as the account in source.url lacks REPLICATION CLIENT")
		return nil
	}
	if err != nil || len(rows) == 0 {
		return err
	}
	only, ignored := strings.Split(rows[0]["binlog_do_db"], ","), strings.Split(rows[0]["binlog_ignore_db"], ",")
	if only[0] == "" && ignored[0] == "" {
		return nil
	}
	tables, err := in.visibleTables(s.Conn)
	named, schemas := in.named()
	for _, name := range append(tables, named...) {
		schemas = append(schemas, name.Schema)
	}
	slices.Sort(schemas)
	// MySQL looks at binlog-ignore-db only if there is no binlog-do-db.
	hidden := slices.DeleteFunc(slices.Compact(schemas), func(schema string) bool {
		return slices.Contains(only, schema) || only[0] == "" && !slices.Contains(ignored, schema)
	})
	if len(hidden) > 0 {
		in.refuse("%s logs no changes of %s, because of its binlog-do-db or binlog-ignore-db; restart it without that filter, or leave those schemas out with `exclude`",
			s.Addr(), some(hidden))
	}
	return err
}

// unanswered makes one error of the members' failures, which is Passing if any of them is.
func unanswered(failures []error) error {
	causes := slices.Clone(failures)
	for i, failure := range failures {
		if one, is := errors.AsType[cluster.UnansweredError](failure); is {
			causes[i] = one.Causes
		}
	}
	err := cluster.UnansweredError{Causes: errors.Join(causes...)}
	if slices.ContainsFunc(failures, endpoint.IsPassing) {
		return endpoint.Passing(err)
	}
	return err
}
