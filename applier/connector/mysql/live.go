package mysql

import (
	"context"

	"binraft/applier/connector/mysql/binlog"
	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/connector/mysql/read"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

// live is a reader as an endpoint.LiveSource. It asks about the server on the reader's sessions.
type live struct{ *read.Reader }

func ask[T any](ctx context.Context, l live, question func(*client.Bulk) (T, error)) (answer T, err error) {
	err = l.Do(ctx, func(conn *client.Bulk) (err error) {
		answer, err = question(conn)
		return err
	})
	return answer, err
}

func (l live) Describe(ctx context.Context) (endpoint.ServerInfo, error) {
	return ask(ctx, l, func(conn *client.Bulk) (server endpoint.ServerInfo, err error) {
		settings, err := conn.Pairs("SHOW GLOBAL VARIABLES WHERE variable_name IN ('server_uuid', 'binlog_row_image', 'innodb_native_foreign_keys')")
		if err != nil {
			return server, err
		}
		server = endpoint.ServerInfo{UUID: settings["server_uuid"], PartialRows: settings["binlog_row_image"] != "FULL",
			LogsCascades: settings["innodb_native_foreign_keys"] == "OFF"}
		server.SystemOffset, err = conn.Value(client.ZoneOffsetSQL)
		return server, err
	})
}

func (l live) List(ctx context.Context) (endpoint.Listing, error) {
	return ask(ctx, l, func(conn *client.Bulk) (names endpoint.Listing, err error) {
		names.Addr = conn.Addr()
		if names.Listing, err = catalog.List(conn); err == nil {
			names.SystemZone, err = conn.Value(catalog.SystemZoneSQL())
		}
		return names, err
	})
}

func (l live) Denied(ctx context.Context, table model.Name) (bool, error) {
	return ask(ctx, l, func(conn *client.Bulk) (bool, error) { return catalog.Denied(conn, table) })
}

func (l live) Definition(ctx context.Context, table model.Name) (*model.Table, error) {
	return ask(ctx, l, func(conn *client.Bulk) (*model.Table, error) { return catalog.LoadTable(conn, table) })
}

func (l live) Objects(ctx context.Context, schemas func(string) bool) ([]catalog.Object, error) {
	return ask(ctx, l, func(conn *client.Bulk) ([]catalog.Object, error) { return catalog.Objects(conn, schemas) })
}

func (l live) Locate(ctx context.Context, log endpoint.ChangeSettings, startFrom string) (start endpoint.StreamStart, lacks gtid.Set, err error) {
	from, err := cluster.Start(ctx, log.URL.Endpoints(), startFrom)
	if err != nil {
		return start, lacks, err
	}
	info, err := cluster.Describe(ctx, log.URL.Endpoints())
	if err != nil {
		return start, lacks, err
	}
	err = l.Do(ctx, func(conn *client.Bulk) (err error) {
		start.Catalog, start.Position, err = binlog.Definitions(ctx, conn, changes{log}.config(start), from)
		return err
	})
	if from == nil {
		// Transactions that the source was accepted without are not in its rows, and must not be replayed over them.
		start.Position, lacks = start.Position.Union(info.Lost), info.Lost
	}
	return start, lacks, err
}
