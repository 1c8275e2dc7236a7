// Package cluster is what a job asks of the servers that give it the binlog, over
// their MySQL ports. They are members of a binraft cluster, or plain MySQL servers.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

// slowTimeout bounds a question for which a member may have to read its archive.
const slowTimeout = time.Minute

// Info describes a cluster. A plain MySQL server is its own source.
type Info struct {
	endpoint.LogInfo
	// SourceUUID is empty until the cluster has had a source. SourceAddr is as the members dial it.
	SourceUUID, SourceAddr string
	// Lost is in the cluster's history, and its source was accepted without it.
	Lost gtid.Set
	// BinlogFormat is the source's, when the cluster last connected to it.
	BinlogFormat string
	Binraft      bool
}

// UnansweredError tells that no member has answered. Causes joins their failures.
type UnansweredError struct{ Causes error }

func (e UnansweredError) Error() string {
	return "no member in source.binlog answers: " + e.Causes.Error()
}
func (e UnansweredError) Unwrap() error { return e.Causes }

// ask puts a question to each member in turn, until one answers. Its error
// is Retryable if any member's is, as that one may answer later.
func ask(ctx context.Context, members []client.Endpoint, question func(*client.Conn) error) error {
	if len(members) == 0 {
		return errors.New("source.binlog names no member")
	}
	var failures []error
	for _, member := range members {
		conn, err := client.Connect(ctx, member)
		if err == nil {
			err = question(conn)
			conn.Quit()
			if err == nil || ctx.Err() == nil && !client.Retryable(err) {
				return err
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		} else if client.Retryable(err) {
			err = endpoint.Retryable(err)
		}
		failures = append(failures, err)
	}
	return UnansweredError{errors.Join(failures...)}
}

func isMember(conn *client.Conn) bool { return client.IsMemberVersion(conn.Version()) }

func call(conn *client.Conn, procedure string, arguments ...string) (client.Row, error) {
	quoted := make([]string, len(arguments))
	for i, argument := range arguments {
		quoted[i] = sqllex.QuoteString(argument)
	}
	rows, err := conn.Query("CALL binraft." + procedure + "(" + strings.Join(quoted, ", ") + ")")
	if len(rows) == 0 {
		return nil, err
	}
	return rows[0], err
}

// Describe asks the first member that answers. One that is cut off from its quorum does not.
func Describe(ctx context.Context, members []client.Endpoint) (info Info, err error) {
	err = ask(ctx, members, func(conn *client.Conn) error {
		conn.Timeout = slowTimeout
		row, err := status(conn)
		if err != nil {
			return err
		}
		info = Info{SourceUUID: row["source_uuid"], SourceAddr: row["source_addr"], BinlogFormat: row["binlog_format"], Binraft: isMember(conn)}
		info.UUID = row["uuid"]
		return errors.Join(info.Executed.UnmarshalText([]byte(row["executed"])), info.Purged.UnmarshalText([]byte(row["purged"])), info.Lost.UnmarshalText([]byte(row["lost"])))
	})
	return info, err
}

func status(conn *client.Conn) (client.Row, error) {
	if isMember(conn) {
		return call(conn, "status")
	}
	rows, err := conn.Query("SELECT @@server_uuid AS uuid, @@server_uuid AS source_uuid, @@GLOBAL.binlog_format AS binlog_format, " +
		"@@GLOBAL.gtid_purged AS purged, @@GLOBAL.gtid_executed AS executed")
	if len(rows) == 0 {
		return nil, err
	}
	rows[0]["source_addr"] = conn.Addr()
	return rows[0], nil
}

// Start returns the position that a job file's start_from names: all that comes before
// the first transaction to send. It is nil for "" and "now".
func Start(ctx context.Context, members []client.Endpoint, startFrom string) (*gtid.Set, error) {
	switch startFrom {
	case "", "now":
		return nil, nil
	case "earliest":
		info, err := Describe(ctx, members)
		if err != nil {
			return nil, err
		}
		return &info.Purged, nil
	}
	if moment, err := types.ParseTime(startFrom); err == nil {
		return locate(ctx, members, moment)
	}
	position, err := gtid.Parse(startFrom)
	if err != nil {
		return nil, fmt.Errorf("start_from: want now, earliest, a time with its zone such as 2026-01-31T08:00:00Z, or a GTID set: %w", err)
	}
	return &position, nil
}

func locate(ctx context.Context, members []client.Endpoint, moment time.Time) (*gtid.Set, error) {
	var position gtid.Set
	err := ask(ctx, members, func(conn *client.Conn) error {
		if !isMember(conn) {
			return fmt.Errorf("%s is no binraft member, and cannot look up a time; give a GTID set", conn.Addr())
		}
		conn.Timeout = slowTimeout
		row, err := call(conn, "locate", moment.UTC().Format(time.RFC3339Nano))
		if err != nil {
			return err
		}
		return position.UnmarshalText([]byte(row["gtid_set"]))
	})
	if err != nil {
		return nil, fmt.Errorf("start_from: %w", err)
	}
	return &position, nil
}
