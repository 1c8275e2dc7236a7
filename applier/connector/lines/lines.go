// Package lines writes messages one to a line, to a file or to standard output.
package lines

import (
	"context"
	"fmt"
	"io"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
)

// Writer is a file:// or stdout: target.
type Writer = message.Writer

// Open returns the writer of a file:// URL, or of stdout: to the given stream.
func Open(_ context.Context, settings endpoint.Settings, stdout io.Writer) (*Writer, error) {
	if settings.URL.Scheme == "stdout" {
		return message.NewWriter(&stream{out: stdout}, message.OptionsOf(settings))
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

// await leaves a call behind when ctx ends, since nothing interrupts a write to a full pipe or a hung disk.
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
