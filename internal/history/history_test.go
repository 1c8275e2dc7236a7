package history

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/binlog"
	"binraft/internal/gtid"
	"binraft/internal/state"
	"binraft/storage"
	"binraft/storage/storagetest"
)

// written is a closed file of incidents, which are transactions of one event, and an empty file after it.
type written struct {
	History
	t *testing.T
	// starts has the offset of each event in the first file.
	starts []uint64
}

func (w *written) commit(data []byte) {
	entries := []*raftpb.Entry{{Term: new(uint64(1)), Index: new(w.Log.LastIndex() + 1), Data: data}}
	require.NoError(w.t, w.Log.Append(entries, entries[0].GetIndex()))
	refused, err := w.State.Apply(entries)
	require.NoError(w.t, err)
	require.Empty(w.t, refused)
}

func (w *written) command(c state.Command) {
	data, err := c.Encode()
	require.NoError(w.t, err)
	w.commit(data)
}

func eventAt(offset uint64, kind binlog.Type, body []byte) binlog.Event {
	event := append(make(binlog.Event, binlog.HeaderSize), body...)
	event[4] = byte(kind)
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)))
	event.SetLogPos(offset + uint64(len(event)))
	return event
}

func write(t *testing.T) *written {
	log, err := storage.Open("/data", storage.Options{FS: storagetest.NewFS(), SegmentSize: 8 << 10})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	format := eventAt(binlog.FirstOffset, binlog.FormatDescription, slices.Concat(make([]byte, 56), []byte{binlog.HeaderSize}, make([]byte, 5)))
	header := slices.Concat(format, binlog.Builder{}.PreviousGTIDs(gtid.Set{}, 0, uint64(format.LogPos())))
	w := &written{History: History{State: state.New(), Log: log}, t: t, starts: []uint64{binlog.FirstOffset, uint64(format.LogPos())}}
	startRun := state.Command{StartRun: &state.StartRun{Generation: 1}}
	w.command(state.Command{SetSyncer: &state.SetSyncer{Syncer: state.Syncer{Running: true}}})
	w.command(startRun)
	w.command(state.Command{OpenFile: &state.OpenFile{Number: 1, Header: header}})
	for i := range 40 {
		w.starts = append(w.starts, w.State.Progress().Offset)
		event := eventAt(w.State.Progress().Offset, binlog.Incident, make([]byte, 500+i))
		opening := append([]byte{byte(state.KindOpens)}, event[:100]...)
		if w.commit(opening); i%3 == 0 {
			w.command(startRun)
			w.commit(opening)
		}
		w.command(state.Command{SetRetention: &state.Retention{}})
		w.commit(state.Trailer{}.Append(append([]byte{byte(state.KindContinues | state.KindCloses)}, event[100:]...)))
	}
	end := w.State.Progress().Offset
	w.starts = append(w.starts, end)
	w.command(state.Command{OpenFile: &state.OpenFile{Number: 2, Header: header, Rotate: binlog.Builder{}.Rotate(binlog.FileName(2), 0, end)}})
	return w
}

func TestEventsAndSeekKnowEveryStart(t *testing.T) {
	w := write(t)
	for i, start := range w.starts {
		var got []uint64
		require.NoError(t, w.Events(1, start, func(offset uint64, _ binlog.Event) bool {
			got = append(got, offset)
			return true
		}))
		require.Equal(t, w.starts[i:], got)
		_, err := w.Seek(1, start)
		require.NoError(t, err)
		_, err = w.Seek(1, start+1)
		require.ErrorIs(t, err, ErrNoEvent)
	}
	file := w.State.Files()[0]
	from, err := w.Seek(1, file.Size)
	require.NoError(t, err)
	assert.Equal(t, file.End(), from)
}

func TestPurgeUnderAReader(t *testing.T) {
	w := write(t)
	reader := w.Open(w.State.Files()[0].Start())
	defer reader.Close()
	var first []byte
	_, err := reader.Read(func(piece []byte) error {
		if first == nil {
			first = slices.Clone(piece)
			w.command(state.Command{PurgeTo: 2})
			require.NoError(t, w.Log.Compact(w.State.PurgePoint()))
			assert.Equal(t, first, piece)
		}
		return nil
	})
	require.ErrorIs(t, err, state.ErrPurged)
	_, err = w.Seek(1, binlog.FirstOffset)
	require.ErrorIs(t, err, state.ErrPurged)
}
