package mysql

import (
	"context"

	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// changes is the binlog of a cluster, or of one server, as an endpoint.ChangeSource.
type changes struct{ endpoint.ChangeSettings }

func openChanges(settings endpoint.ChangeSettings) endpoint.ChangeParts {
	return endpoint.ChangeParts{ChangeSource: changes{settings}, Hold: cluster.NewHold(settings.URL.Endpoints(), cluster.HoldName(settings.Job, settings.Source)),
		ReadMark: func(change *model.Change) endpoint.Mark { return endpoint.Mark(write.ReadTrace(change)) }}
}

func (c changes) config(start endpoint.StreamStart) binlog.Config {
	config := binlog.Config{Job: c.Job, Source: c.Source, Members: c.URL.Endpoints(), Schemas: c.Schemas, Selects: c.Selects, Skip: c.Skip, PassUndefined: c.PassUndefined, Log: c.Log,
		Parents: c.Parents, From: start.Position, Catalog: start.Catalog, DDLOnly: start.DDLOnly, Outage: start.Outage}
	if !c.Server.IsZero() {
		config.Server = c.Server.Endpoints()[0]
	}
	if c.Marks {
		config.Own = write.Traces()
	}
	return config
}

func (c changes) Describe(ctx context.Context) (endpoint.LogInfo, error) {
	info, err := cluster.Describe(ctx, c.URL.Endpoints())
	return info.LogInfo, err
}

func (c changes) Open(ctx context.Context, start endpoint.StreamStart) endpoint.ChangeStream {
	return binlog.Open(ctx, c.config(start))
}

func (c changes) ScanDDL(ctx context.Context, start endpoint.StreamStart, visit func(*endpoint.Item)) error {
	info, err := c.Describe(ctx)
	if err != nil {
		return err
	}
	return binlog.Ahead(ctx, c.config(start), info.Executed, visit)
}
