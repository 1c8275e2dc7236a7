package storage

import "path/filepath"

// sealAt makes the entry last the log's end, in a sealed segment. It serves both a full segment
// and a conflict. No byte is rewritten, and each step leaves a valid log on disk and in memory.
func (l *Log) sealAt(last uint64) error {
	if err := l.saveCommit(); err != nil {
		return err
	}
	for len(l.segments) > 0 {
		s := l.segments[len(l.segments)-1]
		if s.first > last {
			if err := l.dropLastSegment(); err != nil {
				return err
			}
			continue
		}
		if s.sealed() && s.last.Load() == last {
			return nil
		}
		return l.seal(s, last)
	}
	return nil
}

// saveCommit moves the commit index to the vote file, since the frame that records it may be
// about to go.
func (l *Log) saveCommit() error {
	if err := l.sync(); err != nil || l.hard.Commit == l.savedCommit {
		return err
	}
	if err := l.writeSmall(voteFile, nil, l.hard.Term, l.hard.Vote, l.hard.Commit); err != nil {
		return err
	}
	l.savedCommit = l.hard.Commit
	return nil
}

func (l *Log) dropLastSegment() error {
	n := len(l.segments) - 1
	s := l.segments[n]
	term, err := l.Term(s.first - 1)
	if err != nil {
		return err
	}
	if err := l.closeTail(); err != nil {
		return fatal(err)
	}
	if err := discardSegments(l.fs, l.logDir, l.segments[n:]); err != nil {
		return err
	}
	l.publishCut(l.segments[:n:n], s.first-1, term)
	s.retire()
	return nil
}

// seal renames the last segment so that it ends at the entry last, which it holds.
func (l *Log) seal(s *segment, last uint64) error {
	final, err := s.find(last)
	if err != nil {
		return err
	}
	wasOpen := l.tail != nil
	if wasOpen {
		if err := l.tail.syncIndex(); err != nil {
			return err
		}
	}
	name := segmentName{first: s.first, last: last, sealed: true}
	if err := l.fs.Rename(s.path(), filepath.Join(l.logDir, name.String())); err != nil {
		return err
	}
	s.name.Store(&name)
	if err := l.fs.SyncDir(l.logDir); err != nil {
		return fatal(err)
	}
	l.publishCut(l.segments, last, final.term)
	s.last.Store(last)
	s.end.Store(final.end())
	if wasOpen {
		if err := l.closeTail(); err != nil {
			return fatal(err)
		}
		if err := s.mapIndex(); err != nil {
			return fatal(err)
		}
	}
	return s.trim()
}

// publishCut tells readers that the log now ends at the entry last, of term.
func (l *Log) publishCut(segments []*segment, last, term uint64) {
	l.mu.Lock()
	l.segments = segments
	if term != l.lastTerm || last < l.termStart {
		l.lastTerm, l.termStart = term, last
	}
	l.last.Store(last)
	l.cuts.Add(1)
	l.mu.Unlock()
	l.cache.cutAfter(last)
}
