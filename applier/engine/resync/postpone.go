package resync

import (
	"time"

	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// The lull that tells the end of a series of causes doubles with each recent resync of the table, up to about half an hour.
const (
	shortestLull  = 2 * time.Second
	mostDoublings = 10
)

// Postpone keeps the resyncs of tables waiting until no such call has come for a while. Each cause of a series would
// else start a run over, and a long series would use up the resync_limit.
func (q *Queue) Postpone(source int, names []model.Name) {
	for _, name := range names {
		from := pipeline.SourceTable{Source: source, Name: name}
		if pending := q.ResyncOf(from); pending != nil {
			if q.postponed == nil {
				q.postponed = map[model.Name]time.Time{}
			}
			q.postponed[pending.Table] = time.Now().Add(shortestLull << min(len(q.History[from]), mostDoublings))
		}
	}
}

// endPostponements tells whether the wait of a table has ended.
func (q *Queue) endPostponements(now time.Time) (ended bool) {
	for table, until := range q.postponed {
		if now.After(until) {
			delete(q.postponed, table)
			ended = true
		}
	}
	return ended
}
