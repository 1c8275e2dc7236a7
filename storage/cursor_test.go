package storage_test

import (
	"errors"
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3"
	"golang.org/x/sync/errgroup"

	"binraft/storage"
)

func TestCursorRespectsATruncationInsideItsFrame(t *testing.T) {
	l, _, _ := openInMemory(t, 4096)
	require.NoError(t, l.Append(run(1, 1, 10, 10), 3))
	c := l.NewCursor(1)
	defer c.Close()
	_, err := c.Next(3)
	require.NoError(t, err)
	replacement := run(6, 2, 5, 10)
	require.NoError(t, l.Append(replacement, 10))

	batch, err := c.Next(10)
	require.NoError(t, err)
	require.Equal(t, 2, batch.Count)
	batch, err = c.Next(10)
	require.NoError(t, err)
	data, _, _ := storage.NextRecord(batch.Records)
	require.Equal(t, replacement[0].Data, data)
	require.EqualValues(t, 11, c.Index())
}

func TestBatchOutlivesPurgeAndClose(t *testing.T) {
	l := open(t, t.TempDir(), storage.Options{SegmentSize: 4096})
	entries := run(1, 1, 10, 1000)
	require.NoError(t, l.Append(entries, 10))
	purged, closed := l.NewCursor(1), l.NewCursor(9)
	first, err := purged.Next(1)
	require.NoError(t, err)
	ninth, err := closed.Next(9)
	require.NoError(t, err)

	require.NoError(t, l.Compact(8, nil))
	data, _, _ := storage.NextRecord(first.Records)
	require.Equal(t, entries[0].Data, data)
	_, err = purged.Next(10)
	require.Equal(t, raft.ErrCompacted, err)

	require.NoError(t, l.Close())
	data, _, _ = storage.NextRecord(ninth.Records)
	require.Equal(t, entries[8].Data, data)
	_, err = closed.Next(10)
	require.ErrorIs(t, err, storage.ErrClosed)
}

func TestCursorDoesNotAllocate(t *testing.T) {
	l, _, _ := openInMemory(t, 4096)
	require.NoError(t, l.Append(run(1, 1, 200, 100), 200))
	c := l.NewCursor(1)
	defer c.Close()
	var err error
	require.Zero(t, testing.AllocsPerRun(5, func() {
		for c.Seek(1); err == nil && c.Index() < 190; {
			_, err = c.Next(c.Index() + 5)
		}
	}))
	require.NoError(t, err)
}

// The writer replaces each round's uncommitted end, so readers race with rolls, truncations and purges.
func TestReadersAlongsideWriterAndPurge(t *testing.T) {
	const rounds, perRound, size = 60, 20, 200
	const last = rounds * perRound
	l := open(t, t.TempDir(), storage.Options{SegmentSize: 16 << 10})
	termOf := func(index uint64) uint64 { return (index-1)/perRound + 1 }
	group, ctx := errgroup.WithContext(t.Context())
	untilDone := func(step func(commit uint64) error) {
		group.Go(func() error {
			for done := false; !done && ctx.Err() == nil; runtime.Gosched() {
				commit := l.HardState().Commit
				done = commit == last
				if err := step(commit); err != nil && !errors.Is(err, raft.ErrCompacted) {
					return err
				}
			}
			return nil
		})
	}
	group.Go(func() error {
		for first := uint64(1); first < last; first += perRound {
			count := perRound + int(termOf(first)%5/4*100)
			if err := l.Append(run(first, termOf(first), count, size), first+perRound-1); err != nil {
				return err
			}
			l.Release(first)
		}
		return l.Sync()
	})
	for range 3 {
		c := l.NewCursor(1)
		defer c.Close()
		untilDone(func(commit uint64) error {
			for c.Seek(max(c.Index(), l.FirstIndex())); c.Index() <= commit; {
				batch, err := c.Next(commit)
				if err != nil {
					return err
				}
				for _, want := range run(batch.First, termOf(batch.First), batch.Count, size) {
					var data []byte
					if data, _, batch.Records = storage.NextRecord(batch.Records); string(data) != string(want.Data) {
						return fmt.Errorf("the cursor returned a wrong entry %d", want.GetIndex())
					}
				}
			}
			return nil
		})
	}
	untilDone(func(uint64) error {
		entries, err := l.Entries(l.FirstIndex(), l.LastIndex()+1, 1<<20)
		for _, e := range entries {
			if !sameEntry(e, run(e.GetIndex(), e.GetTerm(), 1, size)[0]) {
				return fmt.Errorf("a wrong entry %d was read", e.GetIndex())
			}
		}
		if errors.Is(err, raft.ErrUnavailable) {
			return nil
		}
		return err
	})
	untilDone(func(commit uint64) error { return l.Compact(commit/100*90, nil) })
	untilDone(func(uint64) error { return l.Scrub(ctx, 0) })
	require.NoError(t, group.Wait())
	require.EqualValues(t, last*9/10+1, l.FirstIndex())
}
