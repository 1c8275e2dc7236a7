package state

import (
	"encoding/json"
	"slices"

	"binraft/internal/mysql/gtid"
)

// fileList is the files that a member holds. What two files have in common is stored once.
type fileList struct {
	// files are consecutive, and the last is the open one.
	files []*file
	// first is the head as it stood before files[0], and so the snapshot for a purge up to there.
	first head
	// lastOrigin is the same for the open file.
	lastOrigin origin
	// purged is all that counts as executed and is in none of the files.
	purged gtid.Set
}

type file struct {
	Indexed
	Gaps []gap `json:"gaps,omitempty"`
	// OriginPatch leads from the origin of the file before to this one's. The first file has none.
	OriginPatch json.RawMessage `json:"origin_patch,omitempty"`
	// executed is the GTID set of its origin: Previous before Skipped was added.
	executed gtid.Shared
}

// add appends a file, given the head before it, and sets its Previous.
func (l *fileList) add(f *file, before head) {
	next := originOf(before)
	if len(l.files) == 0 {
		l.first = before.clone()
	} else {
		f.OriginPatch = l.lastOrigin.patchTo(next)
	}
	l.lastOrigin = next
	l.link(f)
}

// addSaved appends a file of a checkpoint, which has its OriginPatch.
func (l *fileList) addSaved(f *file) {
	if len(l.files) == 0 {
		l.lastOrigin = originOf(l.first)
	} else {
		l.lastOrigin.apply(f.OriginPatch)
	}
	l.link(f)
}

func (l *fileList) link(f *file) {
	if last := l.current(); last != nil {
		f.executed = last.Previous.With(last.GTIDs())
	} else {
		f.executed, l.purged = gtid.Shared{}.With(l.first.Executed), l.first.Executed
	}
	if f.Previous = f.executed.With(f.Skipped); !f.Skipped.Empty() {
		l.purged = l.purged.Union(f.Skipped)
	}
	l.files = append(l.files, f)
}

// drop removes the oldest files, which must be fewer than all.
func (l *fileList) drop(count int) {
	o := originOf(l.first)
	for _, f := range l.files[1 : count+1] {
		o.apply(f.OriginPatch)
	}
	oldest := *l.files[count] // a checkpoint may be reading the original
	oldest.OriginPatch = nil
	l.files = slices.Concat([]*file{&oldest}, l.files[count+1:])
	l.first, l.purged = o.head(oldest.executed.Set()), l.purged.Union(oldest.Previous.Set())
}

func (l *fileList) current() *file {
	if len(l.files) == 0 {
		return nil
	}
	return l.files[len(l.files)-1]
}

func (l *fileList) file(number uint64) *file {
	if len(l.files) == 0 || number < l.files[0].Number || number > l.current().Number {
		return nil
	}
	return l.files[number-l.files[0].Number]
}
