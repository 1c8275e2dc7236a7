// Package mysql declares mysql:// URLs. The packages below it do the work: read copies tables, write is the
// target and the store, binlog follows the log, cluster asks its members and keeps holds, mirror reads
// another job's target as a source, catalog knows the definitions, preflight checks the servers, and probe asks for their load and lag.
package mysql

import (
	"context"

	"binraft/applier/connector/mysql/mirror"
	"binraft/applier/connector/mysql/preflight"
	"binraft/applier/connector/mysql/probe"
	"binraft/applier/connector/mysql/read"
	"binraft/applier/connector/mysql/write"
	"binraft/applier/endpoint"
)

// Connectors returns that of mysql://.
func Connectors() []endpoint.Connector {
	return []endpoint.Connector{{
		Scheme: "mysql",
		Syntax: endpoint.Syntax{DefaultPort: "3306", NeedsUser: true, ReadQuery: readTLS},
		Can: endpoint.Capabilities{
			Tables: true, PathIsSchema: true, Dialect: endpoint.MySQLDialect,
			Source: true, DistinctKeys: true, ChangeLog: true, Binlog: true, Mirror: true, Lookups: true,
			Changes: true, RunsSourceDDL: true, Cascades: true, SplitsTransactions: true, TwoWay: true, Cutover: true,
			KeepsCheckpoint: true, NamedCheckpoint: true, RecordsWithCheckpoint: true,
		},
		OpenReader: func(ctx context.Context, settings endpoint.ReaderSettings) (endpoint.ReaderParts, error) {
			r, err := read.Open(ctx, settings.URL, settings.Workers)
			if err == nil && settings.Pauses {
				r.AllowPauses(settings.URL)
			}
			return endpoint.ReaderParts{Reader: r, Live: live{r}, NextID: r.NextID,
				Mirror: func(job string) endpoint.Mirror { return mirror.New(r, settings.URL, job) }}, err
		},
		OpenWriter: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
			w, err := write.Open(ctx, settings)
			return endpoint.WriterParts{Writer: w, Remove: w.Remove, Fencer: w, Shadows: write.Shadows{Writer: w}, Finder: w, Peer: w, CheckNames: w.CheckNames, RaiseCounter: w.RaiseCounter}, err
		},
		OpenStore: func(ctx context.Context, url endpoint.URL, job string) (endpoint.StoreParts, error) {
			s, err := write.OpenStore(ctx, url, job)
			return endpoint.StoreParts{Store: s, Epochs: s, Requests: endpoint.RequestQueue{Slot: s}, Running: s.Running}, err
		},
		OpenChanges:   openChanges,
		OpenLoadProbe: probe.NewLoad,
		OpenLagProbe:  probe.NewLag,
		Preflight:     preflight.Checks(),
	}}
}
