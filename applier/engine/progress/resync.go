package progress

import (
	"cmp"
	"maps"
	"time"

	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// Resyncing is the phase of a job that follows the log while some tables are copied again.
const Resyncing = "resyncing"

// ResyncProgress is the resync of one target table.
type ResyncProgress struct {
	Name  model.Name
	Cause string
	// State is Waiting, checkpoint.Copying or checkpoint.CatchingUp.
	State          string
	Rows, Estimate int64
	// Since is the moment of the source that the targets' table stands at.
	Since time.Time
}

// Waiting is the state of a resync that has not begun to copy.
const Waiting = "waiting"

// NoteResyncs takes the State, Rows and Estimate of the tables that a run copies, by checkpoint.Resync.Table.
func (t *Tracker) NoteResyncs(tables map[model.Name]ResyncProgress) {
	t.Update(func(*Status) {
		for name, table := range tables {
			// A checkpoint forgets the counts of a copy that is done.
			if table.State == checkpoint.CatchingUp && table.Rows == 0 {
				table.Rows, table.Estimate = t.copying[name].Rows, t.copying[name].Estimate
			}
			t.copying[name] = table
		}
	})
}

// NoteSetback takes what a resync is waiting out, and nil when it goes on.
func (t *Tracker) NoteSetback(cause error) {
	t.Update(func(*Status) { t.setback = cause })
}

// publishResyncs keeps what the status needs of the checkpoint's. The caller holds the mutex.
func (t *Tracker) publishResyncs(state *checkpoint.State) {
	t.resyncs = nil
	running := map[model.Name]bool{}
	for _, pending := range state.Resyncs {
		t.resyncs, running[pending.Table] = append(t.resyncs, *pending), pending.Run != 0
	}
	maps.DeleteFunc(t.copying, func(name model.Name, _ ResyncProgress) bool { return !running[name] })
}

// addResyncs completes a status that has the stream's lag. The caller holds the mutex.
func (t *Tracker) addResyncs(s *Status) {
	s.StreamLag = s.Lag
	for _, pending := range t.resyncs {
		table := t.copying[pending.Table]
		table.Name, table.Cause, table.Since, table.State = pending.Name, pending.Cause, pending.Since, cmp.Or(table.State, Waiting)
		s.Resyncs = append(s.Resyncs, table)
		// A table that is not equal must never pass for one without lag.
		s.Lag = max(s.Lag, time.Since(pending.Since), time.Second)
	}
	if len(t.resyncs) > 0 && (s.Phase == checkpoint.Streaming || s.Phase == checkpoint.Done) {
		s.Phase = Resyncing
	}
	if t.setback != nil && s.LastError == "" {
		s.LastError = "a resync waits: " + t.setback.Error()
	}
}
