package archive

import (
	"context"
	"errors"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"
	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

// archived is a cluster with four closed files, and a folder to archive them to.
type archived struct {
	*cluster
	folder string
	// unshared names the members that do not see the folder, and written lists the files that were read for an upload.
	unshared []string
	written  []uint64
}

func newArchived(t *testing.T) *archived {
	a := &archived{cluster: newCluster(t), folder: t.TempDir()}
	var scattered gtid.Set // it makes the headers from the third on too long to repeat in a description
	for i := range int64(maxRepeatedHeader / 8) {
		scattered.Add(gtid.GTID{SID: gtid.SID{UUID: uuid.UUID{1}}, Number: 2*i + 1})
	}
	for _, skipped := range []gtid.Set{{}, {}, scattered, {}, {}} {
		a.openFile(skipped)
	}
	a.must(state.Command{SetArchive: &state.Archive{URL: "file://" + a.folder}})
	return a
}

func (a *archived) File(_ context.Context, number uint64) (state.Indexed, error) {
	return a.file(number), nil
}

func (a *archived) file(number uint64) state.Indexed {
	file, _ := a.state.Indexed(number)
	return file
}

func contentOf(file state.Indexed) []byte {
	return slices.Concat([]byte(binlog.Magic), file.Header(), file.Rotate)
}

func (a *archived) WriteFile(_ context.Context, file state.Indexed, w io.Writer) error {
	a.written = append(a.written, file.Number)
	_, err := w.Write(contentOf(file))
	return err
}

// Get answers a probe as another member does.
func (a *archived) Get(_ context.Context, peerURL, path string, reply any) error {
	answer := httptest.NewRecorder()
	a.archiver().ServeProbe(answer, httptest.NewRequest("GET", path, nil))
	*reply.(*bool) = answer.Body.String() == "true\n" && !slices.Contains(a.unshared, peerURL)
	return nil
}

func (a *archived) archiver() *Archiver {
	quiet, _ := test.NewNullLogger()
	return &Archiver{Group: &group.Group{Raft: a, State: a.state, Self: "n1"}, Archives: &Opener{}, Files: a, Logger: logrus.NewEntry(quiet)}
}

// lead gives a new leader's archiver a minute of a synctest bubble, and returns its status at the end.
func (a *archived) lead() *types.Archive {
	archiver := a.archiver()
	ctx, cancel := context.WithCancel(a.t.Context())
	defer synctest.Wait()
	defer cancel()
	go archiver.Lead(ctx, 1)
	time.Sleep(time.Minute)
	synctest.Wait()
	return archiver.Status()
}

func (a *archived) open() *Archive {
	opened, err := new(Opener).For(a.state.Settings())
	require.NoError(a.t, err)
	return opened
}

func (a *archived) add(number uint64, mayCompact bool) error {
	return a.open().Add(a.t.Context(), a.file(number), mayCompact, func(w io.Writer) error { return a.WriteFile(a.t.Context(), a.file(number), w) })
}

func (a *archived) path(number uint64) string {
	return filepath.Join(a.folder, binlog.FileName(number))
}

func (a *archived) rewrite(path string, change func([]byte) []byte) {
	data, err := os.ReadFile(path)
	require.NoError(a.t, err)
	require.NoError(a.t, os.WriteFile(path, change(data), 0o600))
}

func (a *archived) partials() []os.DirEntry {
	entries, err := os.ReadDir(filepath.Join(a.folder, partialFolder))
	require.NoError(a.t, err)
	return entries
}

func TestAnArchivedFileReadsBackInBothFormats(t *testing.T) {
	t.Parallel()
	a := newArchived(t)
	for _, test := range []struct {
		number     uint64
		mayCompact bool
		version    int
	}{{1, true, wholeFormat}, {3, true, compactFormat}, {4, false, wholeFormat}} {
		want := a.file(test.number)
		require.NoError(t, a.add(test.number, test.mayCompact))
		stored, err := a.open().readDescription(t.Context(), test.number)
		require.NoError(t, err)
		require.Equal(t, test.version, stored.Version)

		got, err := a.open().Describe(t.Context(), test.number)
		require.NoError(t, err)
		require.Equal(t, contentOf(want), contentOf(got))
		require.True(t, want.Previous.Set().Equal(got.Previous.Set()) && want.Skipped.Equal(got.Skipped))
		content, err := a.open().Read(t.Context(), got.File, 10)
		require.NoError(t, err)
		rest, err := io.ReadAll(content)
		require.NoError(t, errors.Join(err, content.Close()))
		require.Equal(t, contentOf(want)[10:], rest)
	}
	_, err := a.open().Describe(t.Context(), 2)
	require.ErrorIs(t, err, state.ErrPurged)
}

func TestATornUploadLeavesNoFile(t *testing.T) {
	t.Parallel()
	a := newArchived(t)
	for want, cause := range map[string]error{"the log broke": errors.New("the log broke"), "wrote 10 bytes of": nil} {
		err := a.open().Add(t.Context(), a.file(1), true, func(w io.Writer) error {
			_, _ = w.Write(contentOf(a.file(1))[:10])
			return cause
		})
		require.ErrorContains(t, err, want)
		require.NoFileExists(t, a.path(1))
		require.NoFileExists(t, filepath.Join(a.folder, descriptionName(1)))
		require.Empty(t, a.partials())
	}
	killed := filepath.Join(a.folder, partialFolder, binlog.FileName(1)+"-123")
	require.NoError(t, os.WriteFile(killed, []byte("half"), 0o600))
	require.NoError(t, a.add(1, true))
	require.Empty(t, a.partials())
}

func TestAnotherFileOfTheSameNameIsNeverReplaced(t *testing.T) {
	t.Parallel()
	a := newArchived(t)
	foreign := contentOf(a.file(1))
	foreign[binlog.FirstOffset]++ // its timestamp
	require.NoError(t, os.WriteFile(a.path(1), foreign, 0o600))
	require.ErrorContains(t, a.add(1, true), "another file of that name")
	kept, err := os.ReadFile(a.path(1))
	require.NoError(t, err)
	require.Equal(t, foreign, kept)
}

func TestDamageInTheArchiveIsNotTakenForAPurge(t *testing.T) {
	t.Parallel()
	replace := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return []byte(strings.Replace(string(data), old, with, 1)) }
	}
	for want, test := range map[string]struct {
		name   string
		change func([]byte) []byte
	}{
		"another cluster's file":       {descriptionName(3), replace(uuid.Nil.String(), uuid.NewString())},
		"or is damaged":                {descriptionName(3), replace(`"number":3`, `"number":2`)},
		"it has format 3":              {descriptionName(3), replace(`"version":2`, `"version":3`)},
		"unexpected EOF":               {descriptionName(3), func(data []byte) []byte { return data[:50] }},
		"it has 50 bytes":              {binlog.FileName(3), func(data []byte) []byte { return data[:50] }},
		"first two events are damaged": {binlog.FileName(3), replace("8.4.0", "8.4.1")},
	} {
		a := newArchived(t)
		require.NoError(t, a.add(3, true))
		a.rewrite(filepath.Join(a.folder, test.name), test.change)
		_, err := a.open().Describe(t.Context(), 3)
		assert.ErrorContains(t, err, want)
		assert.NotErrorIs(t, err, state.ErrPurged)
	}
}

func TestAListingEndsAtAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newArchived(t)
		a.lead()
		opened := a.open()
		listed := func() (numbers []uint64) {
			entries, err := opened.Before(t.Context(), 5)
			require.NoError(t, err)
			for _, entry := range entries {
				require.Equal(t, a.file(entry.Number).Size, entry.Size)
				numbers = append(numbers, entry.Number)
			}
			return numbers
		}
		require.Equal(t, []uint64{1, 2, 3, 4}, listed())
		require.NoError(t, os.Remove(a.path(2)))
		time.Sleep(listingLife)
		require.Equal(t, []uint64{3, 4}, listed())
	})
}

func TestAnAbsentMountIsNeitherFilledNorReadAsEmpty(t *testing.T) {
	t.Parallel()
	a := newArchived(t)
	a.must(state.Command{SetArchive: &state.Archive{URL: "file://" + a.folder, Through: 1}})
	_, describing := a.open().Describe(t.Context(), 1)
	_, listing := a.open().Before(t.Context(), 2)
	for _, err := range []error{a.add(2, true), describing, listing} {
		require.ErrorContains(t, err, "mount it on every member")
	}
	require.NoFileExists(t, a.path(2))
}

func TestTheNextLeaderGoesOnWhereTheLastStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newArchived(t)
		a.deposed.Store(true) // the first file is uploaded, but that is never recorded
		status := a.lead()
		require.Equal(t, 4, status.PendingFiles)
		require.NotEmpty(t, status.LastError)

		a.deposed.Store(false)
		require.Equal(t, &types.Archive{URL: "file://" + a.folder, LastFile: binlog.FileName(4)}, a.lead())
		require.Equal(t, []uint64{1, 2, 3, 4}, a.written)
		require.NoFileExists(t, a.path(5), "it is still open")
	})
}

func TestAFolderMustBeSeenByAQuorum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := newArchived(t)
		a.unshared = []string{"n2", "n3"}
		require.Contains(t, a.lead().LastError, "n2, n3 cannot see what n1 writes")
		require.Empty(t, a.written)
		a.unshared = []string{"n3"}
		require.Zero(t, a.lead().PendingFiles)
		require.Empty(t, a.partials())
	})
}

func TestArchiveURLs(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"file:///archive", "s3://bucket/prefix?endpoint=http://127.0.0.1:9000&region=here"} {
		assert.NoError(t, CheckURL(url), url)
	}
	for _, url := range []string{"/archive", "file://relative/path", "s3://", "s3://key:secret@bucket", "s3://bucket?password=secret", "s3://bucket?endpoint=secret"} {
		err := CheckURL(url)
		require.Error(t, err, url)
		assert.NotContains(t, err.Error(), "secret")
	}
}
