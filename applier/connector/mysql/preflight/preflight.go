// Package preflight checks the grants and settings of a job's MySQL servers, and that the cluster's
// log can continue a copy from its source. It changes nothing.
package preflight

import (
	"context"
	"fmt"

	"github.com/sirupsen/logrus"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

// Checks returns MySQL's part of a job's preflight.
func Checks() endpoint.Preflight {
	return endpoint.Preflight{
		Source: func(ctx context.Context, check *endpoint.SourceCheck) {
			if in := (&inspection{check}); in.ReadsSources {
				in.checkServer(ctx)
			} else {
				in.checkResumed(ctx)
			}
		},
		Visible: func(ctx context.Context, check *endpoint.SourceCheck) error {
			return (&inspection{check}).connectAndCheckTables(ctx)
		},
		Log:    func(ctx context.Context, check *endpoint.SourceCheck) { (&inspection{check}).checkReportedFilters(ctx) },
		Target: onTarget((*target).check),
		Store:  onTarget(func(t *target) error { return t.checkOwnSchema("runners", "documents") }),
	}
}

// inspection is the checks of one source.
type inspection struct{ *endpoint.SourceCheck }

func (in *inspection) checkServer(ctx context.Context) {
	conn, err := client.Connect(ctx, in.URL.Endpoints()[0])
	if err != nil {
		in.Note(fmt.Errorf("source.url: %w", err))
		if !in.Binlog.IsZero() {
			in.checkMembers(ctx)
		}
		return
	}
	defer conn.Quit()
	conn.Timeout = statementTimeout
	notePlainText(in.Log, conn, in.URL.TLS)
	server, err := in.describeServer(conn)
	if err != nil {
		in.Note(err)
		return
	}
	lowerCase, err := conn.Value("@@lower_case_table_names")
	if in.Note(err); err == nil {
		in.Selection.IgnoreCase(lowerCase != "0")
	}
	in.Note(in.checkTables(server))
	in.LoadTables(ctx)
	in.checkCopyGrants(server)
	if in.Binlog.IsZero() {
		return
	}
	members, info := in.checkMembers(ctx)
	in.checkLogging(server, info)
	in.Note(in.checkFilters(ctx, server, members, info))
	if info != nil && server.hasGTIDs {
		in.Note(in.checkLineage(ctx, server, members, *info))
	}
}

func (in *inspection) connectAndCheckTables(ctx context.Context) error {
	conn, err := client.Connect(ctx, in.URL.Endpoints()[0])
	if err != nil {
		return err
	}
	defer conn.Quit()
	conn.Timeout = statementTimeout
	server, err := in.describeServer(conn)
	if err != nil {
		return err
	}
	return in.checkTables(server)
}

// notePlainText tells of a connection that has no TLS, though its URL did not ask for that.
func notePlainText(log logrus.FieldLogger, conn *client.Conn, asked client.TLS) {
	if asked.Preferred() && conn.TLSInUse() == client.NoTLS {
		log.Warnf("%s offers no usable TLS (1.2 or later), so its rows cross the network in plain text; turn TLS on there, or accept this with ssl-mode=disabled", conn.Addr())
	}
}
