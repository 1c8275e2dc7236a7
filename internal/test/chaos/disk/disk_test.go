package disk

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/storage"
)

func sectors(fill string, n int) []byte { return bytes.Repeat([]byte(fill), n*sectorSize) }

// syncedFile returns an open file whose 64 sectors of "a" are synced.
func syncedFile(t *testing.T) (d Disk, fsys storage.FS, f storage.File, path string) {
	d = Of(filepath.Join(t.TempDir(), "data"))
	fsys, err := d.Mount()
	require.NoError(t, err)
	require.NoError(t, fsys.MakeDir(d.data))
	path = filepath.Join(d.data, "file")
	f, err = fsys.Create(path)
	require.NoError(t, err)
	t.Cleanup(func() { f.Close() })
	write(t, f, sectors("a", 64), 0)
	require.NoError(t, f.Sync())
	return d, fsys, f, path
}

func write(t *testing.T, f storage.File, data []byte, offset int64) {
	_, err := f.WriteAt(data, offset)
	require.NoError(t, err)
}

func afterPowerCut(t *testing.T, d Disk, path string, percent int) []byte {
	_, err := d.LoseUnsynced(rand.New(rand.NewPCG(1, 2)), percent)
	require.NoError(t, err)
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

func TestPowerCutRevertsWritesGrowthAndTruncation(t *testing.T) {
	d, fsys, f, path := syncedFile(t)
	write(t, f, sectors("b", 3), 100)
	write(t, f, sectors("c", 80), 700)
	require.NoError(t, f.Truncate(900))
	require.NoError(t, fsys.Rename(path, path+".renamed"))
	require.Equal(t, sectors("a", 64), afterPowerCut(t, d, path+".renamed", 100))
}

func TestPowerCutLosesAShareOfWholeSectors(t *testing.T) {
	d, _, f, path := syncedFile(t)
	write(t, f, sectors("b", 64), 0)
	content := afterPowerCut(t, d, path, 50)
	lost, kept := bytes.Count(content, sectors("a", 1)), bytes.Count(content, sectors("b", 1))
	require.Equal(t, 64, lost+kept)
	require.InDelta(t, 32, lost, 16)
	require.Equal(t, content, afterPowerCut(t, d, path, 100), "what a power cut spared is durable")
}

func TestUnsyncedWritesOutliveAKilledProcess(t *testing.T) {
	d, fsys, f, path := syncedFile(t)
	write(t, f, sectors("b", 1), 0)
	_, err := f.(*file).undo.Write(record{old: sectors("x", 1)}.encode()[:100])
	require.NoError(t, err)
	reopened, err := fsys.Open(path)
	require.NoError(t, err)
	write(t, reopened, sectors("c", 1), sectorSize)
	require.NoError(t, reopened.Close())
	require.Equal(t, sectors("a", 64), afterPowerCut(t, d, path, 100))
}

func TestFullDiskRefusesWritesUntilFreed(t *testing.T) {
	d, fsys, f, path := syncedFile(t)
	require.NoError(t, d.Fill())
	_, err := f.WriteAt([]byte("b"), 0)
	require.True(t, storage.IsNoSpace(err), err)
	_, err = fsys.Create(path + ".new")
	require.True(t, storage.IsNoSpace(err), err)
	free, err := fsys.Free(d.data)
	require.NoError(t, err)
	require.Zero(t, free)
	require.NoError(t, d.Free())
	write(t, f, []byte("b"), 0)
}
