// Package lines writes messages one to a line, to a file or to standard output.
package lines

import (
	"context"
	"fmt"
	"io"

	"binraft/applier/connector/message"
	"binraft/applier/connector/statefile"
	"binraft/applier/endpoint"
)

// FileScheme is that of a file of messages and, under `checkpoint`, of a state file.
const FileScheme = "file"

// Connectors returns the connectors of stdout: and file://.
func Connectors() []endpoint.Connector {
	stdout := endpoint.Connector{
		Scheme: "stdout",
		Syntax: endpoint.Syntax{Location: endpoint.Stdout},
		Can:    endpoint.Capabilities{Changes: true, Messages: true},
		OpenWriter: func(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
			w, err := Open(ctx, settings)
			return endpoint.WriterParts{Writer: w, Remove: w.Remove}, err
		},
	}
	file := stdout
	file.Scheme, file.Syntax.Location, file.Can.NamedCheckpoint = FileScheme, endpoint.LocalFile, true
	file.OpenStore = func(_ context.Context, url endpoint.URL, _ string) (endpoint.StoreParts, error) {
		s := statefile.Open(url.Path)
		return endpoint.StoreParts{Store: s, Requests: endpoint.RequestQueue{Slot: s}, Running: s.Running, Alone: s.Alone}, nil
	}
	return []endpoint.Connector{stdout, file}
}

// Open returns the writer of a file:// URL or of stdout:.
func Open(_ context.Context, settings endpoint.WriterSettings) (*message.Writer, error) {
	if settings.URL.Scheme != FileScheme {
		return message.NewWriter(&stream{out: settings.Stdout}, message.OptionsOf(settings))
	}
	sink, err := openFile(settings.URL.Path, settings.Log)
	if err != nil {
		return nil, err
	}
	return message.NewWriter(sink, message.OptionsOf(settings))
}

// stream is a sink that has nothing to confirm.
type stream struct {
	out io.Writer
	buf []byte
}

func (s *stream) Send(ctx context.Context, messages []message.Message) error {
	s.buf = s.buf[:0]
	for i := range messages {
		s.buf = append(append(s.buf, messages[i].Value...), '\n')
	}
	return await(ctx, func() error {
		if _, err := s.out.Write(s.buf); err != nil {
			return fmt.Errorf("write messages: %w", err)
		}
		return nil
	})
}

func (*stream) Confirm(context.Context) error { return nil }

func (*stream) Close() {}

// await returns when ctx ends even if the call is still running, since nothing interrupts a write to a full pipe or a hung disk.
func await(ctx context.Context, call func() error) error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
