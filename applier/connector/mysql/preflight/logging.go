package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"binraft/applier/connector/mysql/cluster"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// server is the one that source.url names.
type server struct {
	*client.Conn
	account            *grants.Account
	uuid, binlogFormat string
	hasGTIDs           bool
}

func readSettings(conn *client.Conn) (client.Row, error) {
	return conn.Pairs("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('server_uuid', 'binlog_format', 'binlog_row_image', 'gtid_mode', " +
		"'read_only', 'super_read_only', 'auto_increment_increment', 'auto_increment_offset')")
}

func (in *inspection) describeServer(conn *client.Conn) (s server, err error) {
	if err := conn.Exec("SET NAMES utf8mb4, lock_wait_timeout = 20, sql_select_limit = 18446744073709551615"); err != nil {
		return s, err
	}
	if in.Settings, err = readSettings(conn); err != nil {
		return s, err
	}
	s = server{Conn: conn, uuid: in.Settings["server_uuid"], binlogFormat: in.Settings["binlog_format"], hasGTIDs: in.Settings["gtid_mode"] == "ON"}
	s.account, err = grants.Read(conn)
	return s, err
}

// writesLog tells whether the server is the cluster's source, whose settings shape the log. If the cluster does not answer, it is taken to be.
func (s server) writesLog(info *cluster.Info) bool { return info == nil || info.SourceUUID == s.uuid }

// checkMembers returns the members that answer, and the first one's Info, or nil if that cannot be relied on.
func (in *inspection) checkMembers(ctx context.Context) ([]client.Endpoint, *cluster.Info) {
	members := in.Binlog.Endpoints()
	infos, failures := make([]cluster.Info, len(members)), make([]error, len(members))
	var asking sync.WaitGroup
	for i := range members {
		asking.Go(func() {
			// An HTTP port waits for its client to speak first, so the login there fails only at its timeout.
			defer time.AfterFunc(time.Second, func() {
				in.Log.Infof("waiting for %s in source.binlog, which must be a MySQL port, and not an admin or peer port", members[i].Addr)
			}).Stop()
			infos[i], failures[i] = cluster.Describe(ctx, members[i:i+1])
		})
	}
	asking.Wait()
	first := slices.Index(failures, nil)
	if first < 0 {
		in.Note(fmt.Errorf("%w; check their addresses with `binraft status`, and the login with `binraft user list`", unanswered(failures)))
		return nil, nil
	}
	info := &infos[first]
	var answering []client.Endpoint
	for i, member := range members {
		switch {
		case failures[i] != nil:
			in.Log.WithError(failures[i]).Warnf("%s in source.binlog does not answer; the job goes on with the others", member.Addr)
		case infos[i].UUID != info.UUID && (info.Binraft || infos[i].Binraft):
			in.Refuse("%s and %s in source.binlog are not of one cluster (their UUIDs are %s and %s); list only the members that `binraft status` shows",
				members[first].Addr, member.Addr, info.UUID, infos[i].UUID)
			return nil, nil
		default:
			answering = append(answering, member)
		}
	}
	if info.SourceUUID == "" {
		in.Refuse("the cluster at %s follows no source yet; give it one with `binraft source start`", members[first].Addr)
		return nil, nil
	}
	return answering, info
}

func (in *inspection) checkLogging(s server, info *cluster.Info) {
	if !s.hasGTIDs {
		in.Refuse("%s does not have gtid_mode=ON, so a copy from it has no position; set gtid_mode=ON and enforce_gtid_consistency=ON", s.Addr())
	}
	addr, format, then := s.Addr(), s.binlogFormat, ""
	if !s.writesLog(info) {
		addr, format, then = info.SourceAddr, info.BinlogFormat, ". The cluster sees the change at its next `binraft source stop` and `start`"
	}
	if format != "ROW" {
		in.Refuse("%s has binlog_format=%s, which logs statements in place of rows; run SET GLOBAL binlog_format = 'ROW' there, keep it in its configuration, and reconnect its writers%s",
			addr, format, then)
	}
	if image := in.Settings["binlog_row_image"]; !in.TwoWay.IsZero() && s.writesLog(info) && image != "FULL" {
		in.Refuse(partialRowImage, s.Addr(), image)
	}
}

// unanswered makes one error of the members' failures, which is Retryable if any of them is.
func unanswered(failures []error) error {
	causes := slices.Clone(failures)
	for i, failure := range failures {
		if one, is := errors.AsType[cluster.UnansweredError](failure); is {
			causes[i] = one.Causes
		}
	}
	return cluster.UnansweredError{Causes: errors.Join(causes...)}
}
