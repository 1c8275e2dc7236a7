package storage

import (
	"context"
	"errors"
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// Fetch returns another member's committed entries from lo on: at least one, and none from hi on.
type Fetch func(ctx context.Context, lo, hi uint64) ([]*raftpb.Entry, error)

var errSegmentChanged = errors.New("the log's end moved meanwhile")

// segmentRepair is one attempt on a segment, with what the log knew when it began.
//
// It writes in place, and only over frames that fail their checks. A crash therefore leaves
// damage that is no larger than before, and the next attempt goes on from there.
type segmentRepair struct {
	segment *segment
	index   sparseIndex
	sealed  bool
	// last and end are the segment's last entry and the end of its frames, or more where they are not known.
	last     uint64
	end      int64
	snapshot Snapshot
	commit   uint64
	fetch    Fetch
}

// Repair writes the frames around damage anew, from entries that fetch gives, and takes it off the
// list of Damage. It returns the bytes written: none if the damage is purged, or repaired already.
func (l *Log) Repair(ctx context.Context, damage *DamageError, fetch Fetch) (written int, err error) {
	m, cuts := l.beginRepair(damage.segment, fetch)
	if m != nil {
		defer m.segment.release()
		written, err = m.repairInterval(ctx, damage.Offset, func(data []byte, offset int64) error {
			return l.overwrite(m, cuts, data, offset)
		})
	}
	if err == nil {
		l.damage.forget(damage)
	}
	return written, err
}

// beginRepair returns nil if the log has no segment that starts at the entry first.
func (l *Log) beginRepair(first uint64, fetch Fetch) (_ *segmentRepair, cuts uint64) {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.segments, func(s *segment) bool { return s.first == first })
	if i < 0 {
		return nil, 0
	}
	s := l.segments[i]
	s.refs.Add(1)
	return &segmentRepair{
		segment: s, index: *s.index.Load(), sealed: s.sealed(), last: s.last.Load(), end: s.end.Load(),
		snapshot: l.snapshot, commit: l.hard.Commit, fetch: fetch,
	}, l.cuts.Load()
}

func (l *Log) overwrite(m *segmentRepair, cuts uint64, data []byte, offset int64) error {
	l.writeMu.Lock()
	defer l.writeMu.Unlock()
	if offset+int64(len(data)) > m.end {
		return errOtherEntries
	}
	if cuts != l.cuts.Load() {
		return errSegmentChanged
	}
	// New frames say that all before them is synced.
	if err := l.sync(); err != nil {
		return err
	}
	return l.poisonIfFatal(overwriteFile(l.fs, m.segment.path(), data, offset))
}

func overwriteFile(fsys FS, path string, data []byte, offset int64) error {
	file, err := fsys.Open(path)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(data, offset); err == nil {
		err = fatal(file.Sync())
	}
	return errors.Join(err, file.Close())
}

// repairInterval repairs the segment's header, and all frames between the two indexed positions around offset.
func (m *segmentRepair) repairInterval(ctx context.Context, offset int64, write func([]byte, int64) error) (written int, err error) {
	if _, bad := m.segment.readHeader(); bad != nil {
		if err := write(m.segment.encode(segmentMagic), 0); err != nil {
			return 0, err
		}
		written = fileHeaderSize
	}
	p, limit, err := m.segment.interval(m.index, m.last, offset)
	if err != nil {
		return written, err
	}
	if !m.sealed && limit.offset == unknownOffset {
		limit.offset = m.end
	}
	for repairedAt := int64(0); ; repairedAt = p.offset {
		var bad error
		if p, bad = m.firstBad(p, limit.offset); bad == nil || p.offset == repairedAt {
			return written, bad
		}
		data, err := m.replacement(ctx, p, limit)
		if err == nil {
			err = write(data, p.offset)
		}
		if err != nil {
			return written, err
		}
		written += len(data)
	}
}

// firstBad returns the first frame from p on that starts before end and fails its checks, and why.
func (m *segmentRepair) firstBad(p position, end int64) (position, error) {
	for p.offset < end && (!m.sealed || p.index <= m.last) {
		var f frame
		if bad, err := m.segment.checkFrame(&f, p); bad != nil || err != nil {
			return p, errors.Join(bad, err)
		}
		p = position{f.next(), f.end()}
	}
	return p, nil
}

func (m *segmentRepair) replacement(ctx context.Context, p, limit position) ([]byte, error) {
	h, err := m.findHole(p, limit)
	if err != nil {
		return nil, err
	}
	return m.refill(ctx, h)
}
