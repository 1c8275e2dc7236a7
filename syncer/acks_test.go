package syncer

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/gtid"
)

// All of a run is proposed first, and then committed one entry at a time.
func TestAcksFollowTheCommitAndNeverPassIt(t *testing.T) {
	for seed := range uint64(4) {
		synctest.Test(t, func(t *testing.T) {
			s, p := randomScript(seed), newPipeline(t, seed)
			p.acks, p.batchBytes, p.fileSize = newAcks(), 700, 2000
			p.follow(s)
			run := p.State.Progress().Run
			committed := state.New()
			_, err := committed.Apply(p.entries[:run])
			require.NoError(t, err)

			var sent []ack
			ended := make(chan error)
			go func() {
				ended <- p.acks.release(t.Context(), committed, run, func(file string, offset uint64) error {
					sent = append(sent, ack{file: file, offset: offset})
					marks := committed.Progress().Marks
					if assert.NotEmpty(t, marks, "durable") {
						assert.True(t, file < marks[0].File.Name || file == marks[0].File.Name && offset <= marks[0].End, "durable: %s:%d", file, offset)
					}
					return nil
				})
			}()
			for i := run; i < uint64(len(p.entries)); i++ {
				synctest.Wait()
				_, err := committed.Apply(p.entries[i : i+1])
				require.NoError(t, err)
			}
			synctest.Wait()
			require.Greater(t, len(sent), 5)
			for i, next := range sent[1:] {
				assert.True(t, sent[i].file < next.file || sent[i].file == next.file && sent[i].offset < next.offset)
			}
			last := s.files[len(s.files)-1]
			assert.Equal(t, ack{file: last.name, offset: last.size}, sent[len(sent)-1])

			fence := p.command(state.Command{SetSyncer: &state.SetSyncer{Generation: 1}})
			_, err = committed.Apply(p.entries[fence-1:])
			require.NoError(t, err)
			require.ErrorIs(t, <-ended, errRunEnded)
		})
	}
}

func TestNewRunAcknowledgesWhatTheSourceSkips(t *testing.T) {
	s, p := newScript(1), newPipeline(t, 1)
	file := s.rotate(true)
	waiting := s.transaction(1, 10)
	p.follow(s)

	p.acks = newAcks()
	p.follow(s)
	newest, found := p.acks.due(p.State.Progress().Index)
	require.True(t, found)
	assert.Equal(t, ack{file: file.name, offset: waiting.end}, newest)
}

func TestAbandonedTransactionIsNotAcknowledged(t *testing.T) {
	s, p := newScript(1), newPipeline(t, 1)
	s.rotate(true)
	s.transaction(1, 10)
	dump := s.dump(gtid.Set{})
	dump.events, p.acks = dump.events[:len(dump.events)-1], newAcks()
	require.ErrorIs(t, p.run(dump), errCut)
	assert.Empty(t, p.acks.waiting)
}

func TestEndedRunAcknowledgesNothingForItsSuccessor(t *testing.T) {
	s, p := newScript(1), newPipeline(t, 1)
	s.rotate(true)
	p.follow(s)
	old, waiting := p.State.Progress(), newAcks()
	waiting.push(ack{index: old.Index + 1, file: "binlog.000001", offset: 1000})
	s.transaction(1, 10)
	p.follow(s)
	err := waiting.release(t.Context(), p.State, old.Run, func(string, uint64) error { return assert.AnError })
	require.ErrorIs(t, err, errRunEnded)
}

// An ACK past the end of the source's file releases commits that are yet to come.
func TestOddHeartbeatsAreNotAcknowledgedPastTheEnd(t *testing.T) {
	s := newScript(1)
	old := s.rotate(true)
	s.transaction(1, 5000)
	current := s.rotate(true)
	s.transaction(1, 10)
	builder := binlog.Builder{Checksum: true}
	for name, odd := range map[string]binlog.Event{
		"of the file before": builder.Heartbeat(old.name, old.size, false),
		"behind":             builder.Heartbeat(current.name, current.size-1, false),
	} {
		p, dump := newPipeline(t, 1), s.dump(gtid.Set{})
		p.acks, dump.events = newAcks(), append(dump.events, odd)
		_ = p.run(dump)
		newest, _ := p.acks.due(p.State.Progress().Index)
		assert.LessOrEqual(t, newest.offset, current.size, name)
	}
}
