package mysql

import (
	"context"

	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// changes is the binlog of a cluster, or of one server, as an endpoint.ChangeSource. It is also the job's hold on that cluster.
type changes struct{ endpoint.ChangeSettings }

func openChanges(settings endpoint.ChangeSettings) endpoint.ChangeParts {
	return endpoint.ChangeParts{ChangeSource: changes{settings}, Hold: changes{settings},
		ReadMark: func(change *model.Change) endpoint.Mark { return endpoint.Mark(write.ReadTrace(change)) }}
}

func (c changes) config(start endpoint.StreamStart) binlog.Config {
	config := binlog.Config{Job: c.Job, Source: c.Source, Members: c.URL.Endpoints(), Schemas: c.Schemas, Selects: c.Selects, Skip: c.Skip, Log: c.Log,
		From: start.Position, Catalog: start.Catalog, DDLOnly: start.DDLOnly, Outage: start.Outage}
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

func (c changes) Name() string { return cluster.HoldName(c.Job, c.Source) }

func (c changes) Owner(ctx context.Context) (*endpoint.HoldOwner, error) {
	return cluster.OwnerOf(ctx, c.URL.Endpoints(), c.Name())
}

func (c changes) Take(ctx context.Context, owner endpoint.HoldOwner, position gtid.Set) error {
	return cluster.Owner(owner).Hold(ctx, c.URL.Endpoints(), c.Name(), position)
}

func (c changes) Move(ctx context.Context, owner endpoint.HoldOwner, position gtid.Set) error {
	return cluster.Owner(owner).Move(ctx, c.URL.Endpoints(), c.Name(), position)
}

func (c changes) Release(ctx context.Context, owner endpoint.HoldOwner) error {
	return cluster.Owner(owner).Release(ctx, c.URL.Endpoints(), c.Name())
}
