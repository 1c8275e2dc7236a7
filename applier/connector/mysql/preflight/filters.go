package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/grants"
)

// resumeTimeout is how long a job that needs only the log waits for source.url, which a failover may have retired.
const resumeTimeout = time.Second

// checkFilters asks the server that writes the log if it can, and else the cluster.
func (in *inspection) checkFilters(ctx context.Context, s server, members []client.Endpoint, info *cluster.Info) error {
	var filters client.BinlogFilters
	var known bool
	if s.writesLog(info) && s.account.Has("REPLICATION CLIENT", grants.Object{}) {
		var err error
		if filters, err = s.BinlogFilters(); err != nil {
			return err
		}
		known = true
	} else {
		filters, known = reportedFilters(ctx, members)
	}
	const unknown = "whether binlog-do-db or binlog-ignore-db keeps tables out of the log"
	switch {
	case known && filters.Any():
		tables, err := in.visibleTables(s.Conn)
		in.refuseFilters(filters, tables)
		return err
	case known:
	case info == nil: // checkMembers has said why, and that may be retryable
	case in.Begun: // a job that has begun goes on asking the cluster: see Preflight.Log
	case s.writesLog(info):
		in.Missing(s.account, grants.Need{Privilege: "REPLICATION CLIENT", Reason: "to see " + unknown})
	default:
		in.Refuse("source.binlog does not tell %s, and source.url is not its source: name %s in source.url; or upgrade the cluster's members; "+
			"or, if source.binlog is a MySQL server, grant its account REPLICATION CLIENT", unknown, info.SourceAddr)
	}
	return nil
}

// checkResumed is for a job that needs only the log, and so must not depend on source.url.
func (in *inspection) checkResumed(ctx context.Context) {
	known := in.checkReportedFilters(ctx)
	if in.Retry || !in.HasLog {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, resumeTimeout)
	defer cancel()
	conn, err := client.Connect(ctx, in.URL.Endpoints()[0])
	if err != nil {
		return
	}
	defer conn.Quit()
	server, err := in.describeServer(conn)
	if err != nil {
		return
	}
	info, err := cluster.Describe(ctx, in.Binlog.Endpoints())
	if err != nil || !server.writesLog(&info) {
		return
	}
	in.checkLogging(server, &info)
	// The job was checked at its start, so it goes on where nothing can be known, as amid an upgrade of the cluster.
	if !known && server.account.Has("REPLICATION CLIENT", grants.Object{}) {
		_ = in.checkFilters(ctx, server, nil, &info) // an error here means that resumeTimeout ran out
	}
}

func (in *inspection) checkReportedFilters(ctx context.Context) (known bool) {
	filters, known := reportedFilters(ctx, in.Binlog.Endpoints())
	if filters.Any() {
		in.refuseFilters(filters, nil)
	}
	return known
}

// reportedFilters takes the first answer of the members.
func reportedFilters(ctx context.Context, members []client.Endpoint) (filters client.BinlogFilters, known bool) {
	type answer struct {
		filters         client.BinlogFilters
		answered, known bool
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, len(members))
	for _, member := range members {
		go func() {
			filters, known, err := askFilters(ctx, member)
			answers <- answer{filters, err == nil, known}
		}()
	}
	for range members {
		if a := <-answers; a.answered {
			return a.filters, a.known
		}
	}
	return filters, false
}

func askFilters(ctx context.Context, member client.Endpoint) (filters client.BinlogFilters, known bool, err error) {
	conn, err := client.Connect(ctx, member)
	if err != nil {
		return filters, false, err
	}
	defer conn.Quit()
	if !client.IsMemberVersion(conn.Version()) {
		filters, err = conn.BinlogFilters()
		return filters, err == nil, err
	}
	// Empty columns of SHOW BINARY LOG STATUS would not tell no filter from a cluster that has never looked.
	settings, err := conn.Pairs("SHOW GLOBAL VARIABLES LIKE 'binlog%db'")
	return client.FiltersIn(settings), len(settings) > 0, err
}

// refuseFilters refuses binlog filters that keep a selected schema out of the log. tables adds to the job's own.
func (in *inspection) refuseFilters(filters client.BinlogFilters, tables []model.Name) {
	schemas := append(in.schemas(tables), strings.Split(filters.IgnoreDB, ",")...)
	slices.Sort(schemas)
	unlogged := slices.DeleteFunc(slices.Compact(schemas), func(schema string) bool {
		return schema == "" || filters.Logs(schema) || !in.Selection.SelectsSchema(schema)
	})
	has := fmt.Sprintf("the source %s has %s", in.URL, filters)
	switch {
	case len(unlogged) > 0 && in.Begun:
		in.Refuse("%s, and so logs no changes of %s: restart it without that filter, and bring back what was missed with `binraft job check --repair`", has, grants.Some(unlogged))
	case len(unlogged) > 0:
		in.Refuse("%s, and so logs no changes of %s: restart it without that filter, or leave those schemas out with `exclude`", has, grants.Some(unlogged))
	case filters.DoDB != "" && len(in.schemaPatterns()) > 0:
		in.Refuse("%s, and so would not log a new schema that matches %s: restart it without that filter, or name the schemas in `tables`", has, in.schemaPatterns()[0])
	}
	if !in.TwoWay.IsZero() && !filters.Logs(model.OwnSchema) {
		in.Refuse(lostMarks, has)
	}
}

const lostMarks = "%s, which keeps the origin marks in schema binraft out of its log, so changes would return to where they came from: " +
	"restart it without that filter, or with binlog-do-db=binraft as well"

// schemas lists those of the given tables, of the job's tables, and of the job file's patterns.
func (in *inspection) schemas(tables []model.Name) (schemas []string) {
	named, whole := in.named()
	for _, name := range slices.Concat(tables, named, whole) {
		schemas = append(schemas, name.Schema)
	}
	for _, table := range in.Tables {
		schemas = append(schemas, table.Name.Schema)
	}
	slices.Sort(schemas)
	return slices.Compact(schemas)
}

// schemaPatterns lists the entries of `tables` that can match more than one schema.
func (in *inspection) schemaPatterns() []string {
	return slices.DeleteFunc(slices.Clone(in.Patterns), func(pattern string) bool {
		schema, _, _ := strings.Cut(pattern, ".")
		return in.URL.Database() != "" || !strings.ContainsAny(schema, wildcards)
	})
}
