package statefile

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"binraft/applier/endpoint"
	"binraft/internal/test/testbed"
)

type documents = map[string][]byte

func claim(t *testing.T, path string, had int64) (endpoint.Store, int64) {
	store := Open(path)
	t.Cleanup(store.Close)
	epoch, err := store.Claim(t.Context(), had)
	require.NoError(t, err)
	return store, epoch
}

func load(t *testing.T, path string) documents {
	loaded, err := Open(path).Load(t.Context())
	require.NoError(t, err)
	return loaded
}

func TestOnlyTheLatestClaimSaves(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "new", "j.state")
	assert.Empty(t, load(t, path))
	require.NoError(t, Open(path).Reset(ctx))
	assert.NoDirExists(t, filepath.Dir(path))

	first, firstEpoch := claim(t, path, 0)
	require.NoError(t, first.Save(ctx, documents{"a": {1}, "b": {2}}))
	require.NoError(t, first.Save(ctx, documents{"b": {0xff, 0}}))
	require.NoError(t, first.Save(ctx, nil))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.EqualValues(t, 0o600, info.Mode().Perm())

	second, secondEpoch := claim(t, path, firstEpoch)
	assert.Greater(t, secondEpoch, firstEpoch)
	assert.ErrorIs(t, first.Save(ctx, nil), endpoint.ErrTakenOver)
	assert.ErrorIs(t, first.Save(ctx, documents{"a": {9}}), endpoint.ErrTakenOver)
	_, err = first.Claim(ctx, firstEpoch)
	assert.ErrorIs(t, err, endpoint.ErrTakenOver)
	assert.Equal(t, documents{"a": {1}, "b": {0xff, 0}}, load(t, path))

	require.NoError(t, Open(path).Reset(ctx))
	assert.Empty(t, load(t, path))
	assert.ErrorIs(t, second.Save(ctx, nil), endpoint.ErrTakenOver)
	_, thirdEpoch := claim(t, path, 0)
	assert.Greater(t, thirdEpoch, secondEpoch)
}

func TestRacingClaimsGetDifferentEpochs(t *testing.T) {
	path, epochs := filepath.Join(t.TempDir(), "j.state"), make([]int64, 8)
	var group errgroup.Group
	for i := range epochs {
		group.Go(func() (err error) {
			store := Open(path)
			defer store.Close()
			epochs[i], err = store.Claim(t.Context(), 0)
			return err
		})
	}
	require.NoError(t, group.Wait())
	slices.Sort(epochs)
	assert.Len(t, slices.Compact(epochs), 8)
}

func TestRunningLastsFromClaimToClose(t *testing.T) {
	path := filepath.Join(t.TempDir(), "j.state")
	running := func() bool {
		is, err := Open(path).Running(t.Context())
		require.NoError(t, err)
		return is
	}
	assert.False(t, running())
	runner, _ := claim(t, path, 0)
	assert.True(t, running())
	runner.Close()
	assert.False(t, running())
}

func TestResetMendsDamageAndSparesOtherFiles(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "j.state")
	data := contents{epoch: 1, documents: documents{"a": {1}}}.encode()
	flipped := slices.Clone(data)
	flipped[len(magic)+3] ^= 1
	for _, damaged := range [][]byte{{}, data[:len(data)-1], flipped} {
		require.NoError(t, os.WriteFile(path, damaged, fileMode))
		_, err := Open(path).Claim(ctx, 0)
		require.ErrorIs(t, err, errDamaged)
		require.NoError(t, Open(path).Reset(ctx))
		assert.Empty(t, load(t, path))
	}
	require.NoError(t, os.WriteFile(path, []byte("name: j"), fileMode))
	assert.ErrorContains(t, Open(path).Reset(ctx), "some other file")
}

func filesBeside(t *testing.T, path string) []string {
	files, err := filepath.Glob(path + ".*.doc")
	require.NoError(t, err)
	return files
}

func TestALargeDocumentIsWrittenOnlyWhenItChanges(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "j.state")
	large := bytes.Repeat([]byte("table"), 1<<20)
	// Version 1 has every document inside.
	require.NoError(t, os.WriteFile(path, contents{epoch: 1, documents: documents{"definitions": large, "progress": {0}}}.encode(), fileMode))
	store, _ := claim(t, path, 0)
	require.Len(t, filesBeside(t, path), 1)
	before, err := os.Stat(filesBeside(t, path)[0])
	require.NoError(t, err)
	require.NoError(t, store.Save(ctx, documents{"progress": {1}}))
	require.NoError(t, store.Save(ctx, documents{"progress": {2}, "definitions": large}))
	state, err := os.Stat(path)
	require.NoError(t, err)
	assert.Less(t, state.Size(), int64(200))
	after, err := os.Stat(filesBeside(t, path)[0])
	require.NoError(t, err)
	assert.True(t, os.SameFile(before, after) && before.ModTime().Equal(after.ModTime()))
	assert.True(t, maps.EqualFunc(documents{"progress": {2}, "definitions": large}, load(t, path), bytes.Equal))

	require.NoError(t, store.Save(ctx, documents{"definitions": large[1:]}))
	require.Len(t, filesBeside(t, path), 1)
	assert.Len(t, load(t, path)["definitions"], len(large)-1)
	require.NoError(t, os.WriteFile(filesBeside(t, path)[0], large, fileMode))
	_, err = Open(path).Load(ctx)
	require.ErrorIs(t, err, errDamaged)
	require.NoError(t, Open(path).Reset(ctx))
	assert.Empty(t, filesBeside(t, path))
}

func TestALoadSeesWholeSaves(t *testing.T) {
	path := filepath.Join(t.TempDir(), "j.state")
	store, _ := claim(t, path, 0)
	const saves = 20
	var group errgroup.Group
	group.Go(func() (err error) {
		for i := byte(1); err == nil && i <= saves; i++ {
			err = store.Save(t.Context(), documents{"small": {i}, "large": bytes.Repeat([]byte{i}, 2*largestInside)})
		}
		return err
	})
	testbed.Eventually(t, "the last save", func() error {
		loaded := load(t, path)
		if len(loaded) == 0 {
			return errors.New("there is none")
		}
		if require.Equal(t, loaded["small"], loaded["large"][:1]); loaded["small"][0] < saves {
			return errors.New("more are to come")
		}
		return nil
	})
	require.NoError(t, group.Wait())
}

func FuzzDecode(f *testing.F) {
	f.Add(contents{epoch: 7, documents: documents{"a": {1}, "": {}}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := decode(data); err == nil {
			again, err := decode(c.encode())
			require.NoError(t, err)
			require.Equal(t, c.encode(), again.encode())
		}
	})
}
