package storage

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.etcd.io/raft/v3"
)

// Scrub checks the frames of all entries that the log holds when it is called, while the log is
// in use. It reads at most bytesPerSecond, or at full speed for 0. It goes on past damage, all
// of which Damage then lists, and returns the first as a *DamageError.
func (l *Log) Scrub(ctx context.Context, bytesPerSecond int64) error {
	return l.ScrubFrom(ctx, 0, bytesPerSecond)
}

// ScrubFrom is Scrub for the entries from about the given one on.
func (l *Log) ScrubFrom(ctx context.Context, from uint64, bytesPerSecond int64) error {
	scan := scrubber{log: l, last: l.LastIndex(), pace: pacer{bytesPerSecond: bytesPerSecond, since: time.Now()}}
	for index := max(from, l.FirstIndex()); index <= scan.last; index = max(index, l.FirstIndex()) {
		s, err := l.acquire(index)
		switch {
		case errors.Is(err, raft.ErrCompacted):
			continue
		case errors.Is(err, raft.ErrUnavailable):
			return scan.damage
		case err != nil:
			return err
		}
		next, err := scan.segment(ctx, s, from)
		s.release()
		if err != nil {
			return err
		}
		index = max(index, next)
	}
	return scan.damage
}

type scrubber struct {
	log    *Log
	last   uint64 // the entry to stop at
	pace   pacer
	damage error // the first
}

func (scan *scrubber) note(err error) { scan.damage = cmp.Or(scan.damage, scan.log.damage.note(err)) }

// segment checks s from the entry from on, and returns the index of the entry to go on from.
func (scan *scrubber) segment(ctx context.Context, s *segment, from uint64) (uint64, error) {
	_, err := s.readHeader()
	scan.note(err)
	p, err := s.floor(from)
	if scan.note(err); err != nil {
		p = s.start()
	}
	for p.index <= min(scan.last, s.last.Load()) {
		var f frame
		bad, err := s.checkFrame(&f, p)
		if err = cmp.Or(err, bad); err == nil {
			if err := scan.pace.spend(ctx, f.end()-f.offset); err != nil {
				return 0, err
			}
			p = position{f.next(), f.end()}
			continue
		}
		// A truncation may have taken the frame away meanwhile.
		if p.index > s.last.Load() {
			break
		}
		// A repair covers all up to the next indexed position.
		scan.note(err)
		if _, p, err = s.interval(*s.index.Load(), s.last.Load(), p.offset); err != nil || p.offset == unknownOffset {
			return s.last.Load() + 1, nil
		}
	}
	return min(p.index, s.last.Load()+1), nil
}

// pacer holds reading to a rate. It sleeps in steps that are long enough to be worth a timer.
type pacer struct {
	bytesPerSecond int64
	since          time.Time
	bytes          int64 // read since then
}

func (p *pacer) spend(ctx context.Context, bytes int64) error {
	const stepsPerSecond = 50
	if p.bytes += bytes; p.bytesPerSecond > 0 && p.bytes >= p.bytesPerSecond/stepsPerSecond {
		due := time.Duration(float64(p.bytes) / float64(p.bytesPerSecond) * float64(time.Second))
		select {
		case <-time.After(due - time.Since(p.since)):
		case <-ctx.Done():
		}
		p.since, p.bytes = time.Now(), 0
	}
	return ctx.Err()
}
