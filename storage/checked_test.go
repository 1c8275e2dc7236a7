package storage_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/storage"
)

func TestASharedCheckCoversOneFrameForASecond(t *testing.T) {
	const size = 200 << 10
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		l := open(t, dir, storage.Options{SegmentSize: 1 << 20})
		require.NoError(t, l.Append(run(1, 1, 2, size), 2))
		read := func(index uint64) error {
			c := l.NewCursor(index)
			defer c.Close()
			_, err := c.Next(index)
			return err
		}
		require.NoError(t, read(1))
		path, second := logFiles(t, dir, ".log")[0], int64(firstFrameOffset+frameOverhead+size)
		flipByte(t, path, firstFrameOffset+100)
		flipByte(t, path, second+100)

		for range 2 { // neither a neighbour's check nor a failed one counts
			requireDamage(t, read(2), path, second)
		}
		time.Sleep(time.Second / 2)
		require.NoError(t, read(1))
		time.Sleep(time.Second / 2)
		requireDamage(t, read(1), path, firstFrameOffset)
	})
}
