package storage_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/storage"
	"binraft/storage/storagetest"
)

// model is what a log should hold.
type model struct {
	hard       storage.HardState
	snapshot   storage.Snapshot
	checkpoint uint64
	entries    []*raftpb.Entry // after the snapshot
}

func (m model) last() uint64 { return m.snapshot.Index + uint64(len(m.entries)) }

func (m model) entry(index uint64) *raftpb.Entry {
	if index <= m.snapshot.Index || index > m.last() {
		return nil
	}
	return m.entries[index-m.snapshot.Index-1]
}

// simulation drives a log with random calls and faults.
type simulation struct {
	t         *testing.T
	random    *rand.Rand
	disk      *storagetest.FS
	options   storage.Options
	log       *storage.Log
	entrySize int
	term      uint64

	// before and after are the model around the call in progress; a crash may leave parts of either.
	before, after model
	// A crash must keep these.
	syncedLast, syncedCommit uint64
}

// seeds returns all in make quick, and a quarter in make test, where the race detector makes each many times slower.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return all
	}
	return all / 4
}

func TestCrashesKeepAllThatWasSynced(t *testing.T) {
	for seed := range seeds(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := &simulation{t: t, random: rand.New(rand.NewPCG(seed, 0)), disk: storagetest.NewFS(), entrySize: 300, term: 1}
			s.options.SegmentSize = []int64{1, 700, 4 << 10, 32 << 10}[seed%4]
			if seed%25 == 0 { // large enough for index records
				s.options.SegmentSize, s.entrySize = 640<<10, 24<<10
			}
			s.recover()
			for range 8 {
				s.runUntilCrash()
				s.recover()
			}
		})
	}
}

func (s *simulation) runUntilCrash() {
	for range s.random.IntN(20) {
		if s.random.IntN(4) == 0 {
			s.disk.FailAt(1+s.random.IntN(10), syscall.ENOSPC)
		}
		if !s.step() {
			return
		}
	}
	s.disk.CrashAt(1 + s.random.IntN(40))
	for s.step() {
	}
}

// step makes one call, and reports whether the log can go on.
func (s *simulation) step() bool {
	faults := s.disk.Injected()
	call, syncs := s.choose()
	err := call()
	if storage.IsNoSpace(err) {
		err = call()
	}
	if err != nil {
		require.Greater(s.t, s.disk.Injected(), faults, "an error with no fault behind it: %v", err)
		return false
	}
	s.before = s.after
	if syncs {
		s.syncedLast, s.syncedCommit = s.after.last(), s.after.hard.Commit
	}
	require.Equal(s.t, s.after.hard, s.log.HardState())
	require.Equal(s.t, s.after.last(), s.log.LastIndex())
	if s.random.IntN(8) == 0 {
		s.log.Release(s.between(0, s.after.last()))
		requireHolds(s.t, s.log, s.after.entries)
	}
	return true
}

func (s *simulation) between(lo, hi uint64) uint64 { return lo + s.random.Uint64N(hi-lo+1) }

// choose applies a random call to the model and returns it, and whether it syncs the whole log.
func (s *simulation) choose() (call func() error, syncs bool) {
	m := &s.after
	switch n := s.random.IntN(20); {
	case n < 8:
		return s.appendAt(m.last()+1, 1+s.random.IntN(12)), false
	case n < 10:
		s.term++
		return s.appendAt(s.between(m.hard.Commit+1, m.last()+1), 1+s.random.IntN(12)), false
	case n < 11:
		return s.appendAt(m.last()+1, 0), false
	case n < 12:
		m.hard.Term, m.hard.Vote = s.term, s.random.Uint64N(3)
		return func() error { return s.log.SaveVote(m.hard.Term, m.hard.Vote) }, false
	case n < 14 && m.hard.Commit > m.snapshot.Index:
		index := s.between(m.snapshot.Index+1, m.hard.Commit)
		snapshot := storage.Snapshot{Index: index, Term: m.entry(index).GetTerm(), Data: fmt.Append(nil, index)}
		m.entries, m.snapshot = m.entries[index-m.snapshot.Index:], snapshot
		return func() error { return s.log.Compact(index, snapshot.Data) }, false
	case n == 14:
		s.term++
		index := s.between(m.hard.Commit+1, m.last()+3)
		m.snapshot = storage.Snapshot{Index: index, Term: s.term, Data: fmt.Append(nil, index)}
		m.entries, m.hard.Commit = nil, index
		return func() error { return s.log.InstallSnapshot(m.snapshot) }, true
	case n == 15:
		m.checkpoint = m.hard.Commit
		return func() error { return s.log.SaveCheckpoint(storage.Checkpoint{Index: m.checkpoint}) }, true
	}
	return s.log.Sync, true
}

func (s *simulation) appendAt(first uint64, count int) func() error {
	m := &s.after
	var entries []*raftpb.Entry
	for i := range uint64(count) {
		s.term += s.random.Uint64N(10) / 9
		e := run(first+i, s.term, 1, s.random.IntN(s.entrySize))[0]
		e.Type = raftpb.EntryType(s.random.IntN(3)).Enum()
		entries = append(entries, e)
	}
	m.entries = slices.Concat(m.entries[:first-1-m.snapshot.Index], entries)
	s.syncedLast = min(s.syncedLast, first-1)
	commit := s.between(0, m.last()+1)
	m.hard.Commit = max(m.hard.Commit, min(commit, m.last()))
	return func() error { return s.log.Append(entries, commit) }
}

// recover reboots until an Open gets through, and checks what it finds.
func (s *simulation) recover() {
	for s.log = nil; s.log == nil; {
		s.disk = s.disk.Crash(s.random.Uint64())
		s.options.FS = s.disk
		require.NoError(s.t, s.disk.MakeDir(memDir+"/log"))
		report, err := storage.Verify(memDir, s.options)
		require.NoError(s.t, err)
		require.Zero(s.t, s.disk.Ops(), "Verify wrote")

		s.disk.CrashAt(1 + s.random.IntN(16))
		if s.log, err = storage.Open(memDir, s.options); err != nil {
			require.ErrorIs(s.t, err, storagetest.ErrCrashed)
			continue
		}
		s.disk.CrashAt(0)
		require.Equal(s.t, []uint64{report.FirstIndex, report.LastIndex, report.Commit},
			[]uint64{s.log.FirstIndex(), s.log.LastIndex(), s.log.HardState().Commit})
	}
	got := model{hard: s.log.HardState(), snapshot: s.log.Snapshot(), checkpoint: s.log.Checkpoint().Index}
	var err error
	got.entries, err = s.log.Entries(s.log.FirstIndex(), s.log.LastIndex()+1, math.MaxUint64)
	require.NoError(s.t, err)
	s.check(got)
	requireHolds(s.t, s.log, got.entries)
	require.NoError(s.t, s.log.Scrub(s.t.Context(), 0))
	s.before, s.after, s.syncedLast, s.syncedCommit = got, got, got.last(), got.hard.Commit
}

func (s *simulation) check(got model) {
	t := s.t
	require.Contains(t, []storage.Snapshot{s.before.snapshot, s.after.snapshot}, got.snapshot)
	vote := func(m model) [2]uint64 { return [2]uint64{m.hard.Term, m.hard.Vote} }
	require.Contains(t, [][2]uint64{vote(s.before), vote(s.after)}, vote(got))
	usable := func(m model) uint64 {
		if m.checkpoint < got.snapshot.Index {
			return 0
		}
		return m.checkpoint
	}
	require.Contains(t, []uint64{usable(s.before), usable(s.after)}, got.checkpoint)

	// The entries are a prefix of one model's, and are committed no further than in that model.
	matches := func(m model) bool {
		return m.snapshot.Index == got.snapshot.Index && got.hard.Commit <= m.hard.Commit && got.last() <= m.last() &&
			slices.EqualFunc(got.entries, m.entries[:len(got.entries)], sameEntry)
	}
	require.True(t, matches(s.before) || matches(s.after), "the log holds what was never written")
	require.LessOrEqual(t, got.hard.Commit, got.last())
	require.GreaterOrEqual(t, got.hard.Commit, s.syncedCommit)
	if replaced := got.snapshot.Index > s.before.hard.Commit; !replaced {
		require.GreaterOrEqual(t, got.last(), s.syncedLast)
	}
}
