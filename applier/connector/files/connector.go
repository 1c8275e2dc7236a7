package files

import (
	"context"

	"binraft/applier/endpoint"
)

// Connectors returns one for each format.
func Connectors() (all []endpoint.Connector) {
	for _, format := range []string{formatCSV, formatJSONL, formatParquet} {
		all = append(all, endpoint.Connector{
			Scheme: format,
			Syntax: endpoint.Syntax{Location: endpoint.LocalFolder},
			Can:    endpoint.Capabilities{Source: true},
			OpenReader: func(_ context.Context, settings endpoint.ReaderSettings) (endpoint.ReaderParts, error) {
				r, err := OpenReader(settings)
				if err != nil {
					return endpoint.ReaderParts{}, err
				}
				return endpoint.ReaderParts{Reader: r, Expect: r.Expect}, nil
			},
			OpenWriter: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
				w, err := Open(ctx, settings)
				return endpoint.WriterParts{Writer: w, Fencer: w}, err
			},
		})
	}
	return all
}
