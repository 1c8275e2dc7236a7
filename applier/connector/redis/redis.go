// Package redis adds messages to Redis streams, or keeps cache keys in step
// with rows. It can also hold a job's checkpoint. The target is a single
// server, a master that Sentinel watches, or a Redis Cluster.
package redis

import (
	"cmp"
	"context"
	"errors"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Connectors returns the connectors of redis:// and rediss://.
func Connectors() []endpoint.Connector {
	plain := endpoint.Connector{
		Scheme: "redis", Title: "Redis", TargetKeys: []string{"stream", "key", "cache"},
		Syntax:     endpoint.Syntax{DefaultPort: serverPort, Discovers: true, ReadQuery: readQuery},
		Can:        endpoint.Capabilities{Changes: true, Messages: true, KeepsCheckpoint: true},
		OpenWriter: Open,
		OpenStore: func(ctx context.Context, url endpoint.URL, job string) (endpoint.StoreParts, error) {
			s, err := OpenStore(ctx, url, job)
			return endpoint.StoreParts{Store: s, Epochs: s, Requests: endpoint.RequestQueue{Slot: s}}, err
		},
	}
	secure := plain
	secure.Scheme = "rediss"
	return []endpoint.Connector{plain, secure}
}

// Open returns the writer of cache keys if the target has a key, and else that of a stream.
func Open(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
	if settings.Options.Key == "" {
		return openStream(ctx, settings)
	} else if settings.Options.Stream != "" {
		return endpoint.WriterParts{}, errors.New("a Redis target has a stream or a key: list two targets for both")
	}
	c, err := openCache(ctx, settings)
	if err != nil {
		return endpoint.WriterParts{}, err
	}
	return endpoint.WriterParts{Writer: c, Remove: c.Remove, CheckNames: c.CheckNames, Marks: c.marks}, nil
}

// stream is the sink of Redis streams.
type stream struct {
	conn     *conn
	template message.Template
	// fallback is the stream for messages that have no table.
	fallback string
}

func openStream(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
	template, err := message.ParseNameTemplate(cmp.Or(settings.Options.Stream, settings.Job))
	if err != nil {
		return endpoint.WriterParts{}, err
	}
	conn, marks, err := connectWriter(ctx, settings)
	if err != nil {
		return endpoint.WriterParts{}, err
	}
	w, err := message.NewWriter(&stream{conn: conn, template: template, fallback: settings.Job}, message.OptionsOf(settings))
	return endpoint.WriterParts{Writer: w, Remove: w.Remove, CheckNames: w.CheckNames, Marks: marks}, err
}

func (s *stream) Send(ctx context.Context, messages []message.Message) error {
	commands := make([][]any, 0, len(messages))
	var name string
	for i := range messages {
		m := &messages[i]
		if i == 0 || m.Table != messages[i-1].Table {
			name = cmp.Or(s.template.Name(m.Table), s.fallback)
		}
		commands = append(commands, []any{"XADD", name, "*", "id", m.ID, "message", m.Value})
		if m.Former != (model.Name{}) && s.template.Name(m.Former) != name {
			commands = append(commands, []any{"XADD", s.template.Name(m.Former), "*", "id", m.ID, "message", m.Value})
		}
	}
	return s.conn.write(ctx, commands)
}

// Confirm has nothing to wait for: Send does.
func (*stream) Confirm(context.Context) error { return nil }

func (s *stream) Close() { s.conn.close() }
