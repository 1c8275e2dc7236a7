// Package redis adds messages to Redis streams, or keeps cache keys in step
// with rows. It can also hold a job's checkpoint.
package redis

import (
	"cmp"
	"context"
	"errors"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// Writer is a redis:// or rediss:// target.
type Writer struct{ endpoint.Writer }

// Open returns the writer of cache keys if the target has a key, and else that of a stream.
func Open(ctx context.Context, settings endpoint.Settings) (*Writer, error) {
	open := openStream
	if settings.Target.Key != "" {
		if settings.Target.Stream != "" {
			return nil, errors.New("a Redis target has a stream or a key: list two targets for both")
		}
		open = openCache
	}
	writer, err := open(ctx, settings)
	if err != nil {
		return nil, err
	}
	return &Writer{writer}, nil
}

// stream is the sink of Redis streams.
type stream struct {
	conn     *conn
	template message.Template
	// spare takes what has no table to name a stream by.
	spare string
}

func openStream(ctx context.Context, settings endpoint.Settings) (endpoint.Writer, error) {
	template, err := message.ParseNameTemplate(cmp.Or(settings.Target.Stream, settings.Job.Name))
	if err != nil {
		return nil, err
	}
	conn, err := connectWriter(ctx, settings)
	if err != nil {
		return nil, err
	}
	return message.NewWriter(&stream{conn: conn, template: template, spare: settings.Job.Name}, message.OptionsOf(settings))
}

func (s *stream) Send(ctx context.Context, messages []message.Message) error {
	commands := make([][]any, 0, len(messages))
	var name string
	for i := range messages {
		m := &messages[i]
		if i == 0 || m.Table != messages[i-1].Table {
			name = cmp.Or(s.template.Name(m.Table), s.spare)
		}
		commands = append(commands, []any{"XADD", name, "*", "id", m.ID, "message", m.Value})
		if m.Former != (model.Name{}) && s.template.Name(m.Former) != name {
			commands = append(commands, []any{"XADD", s.template.Name(m.Former), "*", "id", m.ID, "message", m.Value})
		}
	}
	return s.conn.atomically(ctx, commands)
}

// Confirm has nothing to wait for: Send does.
func (*stream) Confirm(context.Context) error { return nil }

func (s *stream) Close() { s.conn.close() }
