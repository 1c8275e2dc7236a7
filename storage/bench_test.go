package storage_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/storage"
)

const benchEntrySize = 200

func benchmarkAppend(b *testing.B, perSync int) {
	l := open(b, b.TempDir(), storage.Options{})
	entries := run(1, 1, perSync, benchEntrySize)
	b.SetBytes(int64(perSync) * benchEntrySize)
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, l.Append(entries, l.LastIndex()))
		require.NoError(b, l.Sync())
		l.Release(l.LastIndex())
		for _, e := range entries {
			*e.Index += uint64(perSync)
		}
	}
}

func BenchmarkAppendSyncOne(b *testing.B)  { benchmarkAppend(b, 1) }
func BenchmarkAppendSyncFew(b *testing.B)  { benchmarkAppend(b, 16) }
func BenchmarkAppendSyncBulk(b *testing.B) { benchmarkAppend(b, 10_000) }

// BenchmarkCursor reports the time for one entry.
func BenchmarkCursor(b *testing.B) {
	const count = 200_000
	l := open(b, b.TempDir(), storage.Options{SegmentSize: 64 << 20})
	require.NoError(b, l.Append(run(1, 1, count, benchEntrySize), count))
	c := l.NewCursor(1)
	defer c.Close()
	b.SetBytes(benchEntrySize)
	b.ReportAllocs()
	b.ResetTimer()
	for read := 0; read < b.N; {
		if c.Index() > count {
			c.Seek(1)
		}
		batch, err := c.Next(count)
		require.NoError(b, err)
		for range batch.Count {
			var data []byte
			data, _, batch.Records = storage.NextRecord(batch.Records)
			read += len(data) / benchEntrySize
		}
	}
}
