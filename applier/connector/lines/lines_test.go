package lines

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func open(t *testing.T, url endpoint.URL, stdout io.Writer) (*message.Writer, error) {
	t.Helper()
	log, _ := test.NewNullLogger()
	w, err := Open(t.Context(), endpoint.WriterSettings{Job: "job", URL: url, Log: log, Stdout: stdout})
	if err == nil {
		t.Cleanup(w.Close)
	}
	return w, err
}

func openPath(t *testing.T, path string) (*message.Writer, error) {
	t.Helper()
	return open(t, endpoint.URL{Scheme: "file", Path: path}, nil)
}

func oneRow() endpoint.Chunk {
	table := &model.Table{Name: model.Name{Schema: "s", Table: "t"}, Columns: []model.Column{{Name: "n", Type: "int"}}}
	return endpoint.Chunk{Table: table, Rows: []model.Row{{model.Of("7")}}}
}

func TestTornLineIsCut(t *testing.T) {
	for _, test := range []struct{ kept, torn string }{
		{"", ""}, {"{}\n", ""}, {"", `{"da`}, {"{}\n{}\n", "\x00\x00"}, {"{}\n", "{" + strings.Repeat(" ", 200_000)},
	} {
		path := filepath.Join(t.TempDir(), "out.jsonl")
		require.NoError(t, os.WriteFile(path, []byte(test.kept+test.torn), 0o600))
		w, err := openPath(t, path)
		require.NoError(t, err)
		require.NoError(t, w.Copy(t.Context(), oneRow()))
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Regexp(t, `^\{"data":\[\{"n":"7"\}\].*\}\n$`, strings.TrimPrefix(string(content), test.kept))
	}
}

func TestOtherFileIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "notes.txt")
	require.NoError(t, os.WriteFile(path, []byte("my notes"), 0o600))
	_, err := openPath(t, path)
	require.ErrorContains(t, err, "name another file")
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, "my notes", string(content))
}

func TestOneWriterAtATime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "out.jsonl")
	first, err := openPath(t, path)
	require.NoError(t, err)
	_, err = openPath(t, path)
	require.ErrorContains(t, err, "another job")
	first.Close()
	_, err = openPath(t, path)
	require.NoError(t, err)
}

func TestRotatedFileDoesNotConfirm(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out.jsonl")
	w, err := openPath(t, path)
	require.NoError(t, err)
	require.NoError(t, os.Rename(path, path+".1"))
	require.True(t, endpoint.IsRetryable(w.Copy(t.Context(), oneRow())))
}

func TestStalledStdoutObeysTheContext(t *testing.T) {
	out, in := io.Pipe()
	defer out.Close()
	w, err := open(t, endpoint.URL{Scheme: "stdout"}, in)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		_, _ = out.Read(make([]byte, 1))
		cancel()
	}()
	require.ErrorIs(t, w.Copy(ctx, oneRow()), context.Canceled)
}
