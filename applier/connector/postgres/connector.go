package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"binraft/applier/endpoint"
)

// Connectors returns the connector of postgres://.
func Connectors() []endpoint.Connector {
	return []endpoint.Connector{{
		Scheme: "postgres", Alias: "postgresql",
		Syntax: endpoint.Syntax{DefaultPort: "5432", FileOptions: []string{"sslrootcert", "sslcert", "sslkey", "passfile"},
			NotFiles: []string{"sslrootcert=system"}, CheckForCluster: checkForCluster},
		Can: endpoint.Capabilities{Tables: true, Dialect: endpoint.PostgresDialect, Source: true, Changes: true, ListsReplicas: true, KeepsCheckpoint: true},
		OpenReader: func(ctx context.Context, settings endpoint.ReaderSettings) (endpoint.ReaderParts, error) {
			r, err := OpenReader(ctx, settings)
			return endpoint.ReaderParts{Reader: r, NextID: r.NextID}, err
		},
		OpenWriter: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
			w, err := Open(ctx, settings)
			return endpoint.WriterParts{Writer: w, Remove: w.Remove, Fencer: w, Shadows: w, Finder: w, CheckNames: w.CheckNames, RaiseCounter: w.RaiseCounter}, err
		},
		OpenStore: func(ctx context.Context, url endpoint.URL, job string) (endpoint.StoreParts, error) {
			s, err := OpenStore(ctx, url, job)
			return endpoint.StoreParts{Store: s, Epochs: s, Requests: endpoint.RequestQueue{Slot: s}, Running: s.Running}, err
		},
		OpenLoadProbe: newLoadProbe,
		OpenLagProbe:  newLagProbe,
		Preflight:     endpoint.Preflight{Target: checkTarget},
	}}
}

// checkForCluster keeps the library from using the member's own login, sockets and files.
func checkForCluster(u endpoint.URL) error {
	switch {
	case u.User == "" || strings.Contains(strings.Join(u.Hosts, ""), "%"):
		return errors.New("a job that the cluster runs needs postgres://USER:PASSWORD@HOST, with no zone in the host")
	case strings.ContainsAny(strings.Join(slices.Concat(u.Query["sslrootcert"], u.Query["sslcert"], u.Query["sslkey"]), ""), " #"):
		// The library reads these otherwise, and would open another file than the one that is checked.
		return errors.New("the path of a TLS file may hold no space, + or #")
	}
	allowed := []string{"application_name", "channel_binding", "connect_timeout", "dbname", "options", "password", "require_auth", "search_path",
		"sslcert", "sslcertmode", "sslkey", "sslmode", "sslnegotiation", "sslpassword", "sslrootcert", "sslsni", "target_session_attrs"}
	for _, key := range slices.Sorted(maps.Keys(u.Query)) {
		if !slices.Contains(allowed, key) || len(u.Query[key]) > 1 {
			return fmt.Errorf("in a job that the cluster runs, the query of a postgres URL takes only these, once each: %s", strings.Join(allowed, ", "))
		}
	}
	return nil
}
