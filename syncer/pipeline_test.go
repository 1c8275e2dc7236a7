package syncer

import (
	"bytes"
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/storage"
	"binraft/storage/storagetest"
)

// pipeline is a member that commits each proposal at once.
type pipeline struct {
	history.History
	t       testing.TB
	random  *rand.Rand
	entries []*raftpb.Entry

	batchBytes  int
	fileSize    uint64
	acks        *acks
	mayBackdate func() bool
	// largestBatch is the most bytes that were proposed at once.
	largestBatch int
}

func newPipeline(t testing.TB, seed uint64) *pipeline {
	log, err := storage.Open("/data", storage.Options{FS: storagetest.NewFS(), SegmentSize: 128 << 10})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	p := &pipeline{
		History: history.History{State: state.New(), Log: log}, t: t, random: rand.New(rand.NewPCG(seed, 1)),
		batchBytes: maxBatchBytes, fileSize: 1 << 40,
	}
	p.command(state.Command{SetSyncer: &state.SetSyncer{Syncer: state.Syncer{Running: true}}})
	return p
}

func (p *pipeline) propose(proposed []*raftpb.Entry, size int) (uint64, error) {
	p.largestBatch = max(p.largestBatch, size)
	first := len(p.entries)
	for _, entry := range proposed {
		p.entries = append(p.entries, &raftpb.Entry{Term: new(uint64(1)), Index: new(uint64(len(p.entries) + 1)), Data: bytes.Clone(entry.Data)})
	}
	last := uint64(len(p.entries))
	require.NoError(p.t, p.Log.Append(p.entries[first:], last))
	refused, err := p.State.Apply(p.entries[first:])
	require.NoError(p.t, err)
	require.Empty(p.t, refused)
	return last, nil
}

func (p *pipeline) Commit(_ context.Context, _ uint64, data []byte) (uint64, error) {
	return p.propose([]*raftpb.Entry{{Data: data}}, 0)
}

func (p *pipeline) command(c state.Command) uint64 {
	index, err := c.Commit(p.t.Context(), p, 1)
	require.NoError(p.t, err)
	return index
}

// run frames a dump up to its first error, and proposes all that it framed.
func (p *pipeline) run(dump *scriptedDump) (err error) {
	p.command(state.Command{StartRun: &state.StartRun{Generation: 1, UUID: sourceUUID()}})
	progress := p.State.Progress()
	f := &framer{
		events: newEvents(dump), batch: newBatch(p.batchBytes, p.acks, p.propose), sourceUUID: sourceUUID(), serverID: 99, fileSize: p.fileSize,
		file: progress.File, origin: progress.Current.Source, executed: progress.Executed,
		mayBackdate: p.mayBackdate, lastCommit: progress.LastTime,
		mover: binlog.Mover{Offset: progress.Offset, Checksum: progress.File > 0 && progress.Current.Format().Checksum()},
	}
	dump.idle = func() error {
		if p.random.IntN(20) > 0 {
			return nil
		}
		return f.batch.flush()
	}
	for err == nil {
		err = f.step()
	}
	require.NoError(p.t, f.batch.flush())
	return err
}

func (p *pipeline) follow(s *script) {
	require.ErrorIs(p.t, p.run(s.dump(p.State.Progress().Executed)), errCut)
}

// read returns the events from a position to the end of its file, having checked their offsets and checksums.
func (p *pipeline) read(from state.Position) (events []binlog.Event) {
	var stream []byte
	file, _ := p.State.File(from.File)
	reader := p.Open(file, from)
	defer reader.Close()
	_, err := reader.Read(p.t.Context(), func(piece []byte, _ bool) error {
		stream = append(stream, piece...)
		return nil
	})
	require.NoError(p.t, err)
	require.Equal(p.t, file.End().Offset, from.Offset+uint64(len(stream)))
	for offset := from.Offset; len(stream) > 0; {
		event := binlog.Event(stream[:binlog.Event(stream).Size()])
		stream, offset = stream[len(event):], offset+uint64(len(event))
		require.Equal(p.t, uint32(offset), event.LogPos())
		require.True(p.t, !file.Format().Checksum() || event.Intact())
		events = append(events, event)
	}
	return events
}

// requireSame allows only log_pos and the checksum to differ.
func requireSame(t testing.TB, want, got []binlog.Event, checksum bool) {
	require.Equal(t, len(want), len(got), "atomic")
	for i, event := range want {
		end := len(event)
		if checksum {
			end -= binlog.ChecksumSize
		}
		require.True(t, bytes.Equal(event[:13], got[i][:13]) && bytes.Equal(event[17:end], got[i][17:end]), "ordered: event %d", i)
	}
}

// requireServes checks that the files hold the script's first transactions and nothing else, and returns their number.
func (p *pipeline) requireServes(s *script) (served int64) {
	left := map[string][]scriptTransaction{}
	for _, file := range s.files {
		left[file.name] = file.transactions
	}
	for _, file := range p.State.Files() {
		require.Equal(p.t, served, file.Previous.Set().Count())
		for events := p.read(file.Start()); len(events) > 0; {
			require.NotEmpty(p.t, left[file.Source.Name], "unique")
			next := left[file.Source.Name][0]
			served++
			require.Equal(p.t, served, next.id.Number, "complete")
			size := min(len(events), len(next.events))
			requireSame(p.t, next.events, events[:size], file.Format().Checksum())
			events, left[file.Source.Name] = events[size:], left[file.Source.Name][1:]
		}
	}
	require.Equal(p.t, served, p.State.Progress().Executed.Count())
	return served
}

// layout is what a position means to a client: each file's size, and its transactions.
func (p *pipeline) layout() (files []any) {
	for _, file := range p.State.Files() {
		indexed, _ := p.State.Indexed(file.Number)
		files = append(files, file.Size, file.Source, indexed.GTIDs().String())
	}
	return files
}

// replay applies the entries after index to a restored state, and returns its checkpoint.
func (p *pipeline) replay(index uint64, saved []byte) string {
	restored := state.New()
	require.NoError(p.t, restored.Restore(index, saved))
	for entries := range slices.Chunk(p.entries[index:], 1+p.random.IntN(9)) {
		_, err := restored.Apply(entries)
		require.NoError(p.t, err)
	}
	return p.checkpoint(restored)
}

func (p *pipeline) checkpoint(of *state.State) string {
	_, data, err := of.Checkpoint()
	require.NoError(p.t, err)
	return string(data)
}
