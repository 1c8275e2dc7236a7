// Package progress is what a running job reports: its phase, counts, positions and lag.
package progress

import (
	"maps"
	"slices"
	"sync"
	"time"

	"binraft/api/types"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Checking is the phase of a job until it has a checkpoint's.
const Checking = "checking"

// Status is how far a job has come.
type Status struct {
	// Phase is Checking, or one of package checkpoint's.
	Phase  string
	Tables []TableProgress
	// AlreadyDone tells a run that was only to copy, and found that an earlier one had.
	AlreadyDone bool
	// Read, Written and Rejected count rows of the whole copy. The rest count since Run was called.
	Read, Written, Rejected             int64
	Changes, Merged, Missing, Conflicts int64
	Bytes                               int64
	Position                            []gtid.Set
	// Lag is the age of the transaction that is being applied, or of the latest when it was, and 0 while there is none.
	// It grows while the job cannot go on. It is unknown until the job follows the log.
	Lag      time.Duration
	LagKnown bool
	// CopyPercent never falls, and is nil while it is unknown.
	CopyPercent *float64
	LastError   string
	// GivingWay says why some of the job's work waits for a threshold under `limit`, or is empty.
	GivingWay string
	// LeftOut names what the source has and the targets will not get.
	LeftOut []string

	// Resyncs has the tables that are being copied again, or wait for that. Lag counts their age, and StreamLag does not.
	Resyncs   []ResyncProgress
	StreamLag time.Duration
	// ResyncsBegun counts the resyncs of tables since Run was called, whoever asked for them, and ResyncsDone their ends.
	ResyncsBegun, ResyncsDone int64
	// Answers are those to the latest requests for a resync.
	Answers []types.ResyncAnswer
}

// TableProgress is the copy of one table.
type TableProgress struct {
	Name           model.Name
	Rows, Estimate int64
	Done           bool
}

// Tracker is a Status that outlasts the attempts of one Run. Its slices are replaced, never changed.
type Tracker struct {
	mutex   sync.Mutex
	current Status
	lag     lagGauge
	// outages has, by source, why its log cannot be read.
	outages map[int]error
	// resyncs are the checkpoint's, and copying has the progress of those that have a run.
	resyncs []checkpoint.Resync
	copying map[model.Name]ResyncProgress
	setback error
}

// New returns the tracker of a job that is about to start.
func New() *Tracker {
	return &Tracker{current: Status{Phase: Checking}, outages: map[int]error{}, copying: map[model.Name]ResyncProgress{}}
}

// NoteOutage takes nil when the source's log can be read again.
func (t *Tracker) NoteOutage(source int, cause error) {
	t.Update(func(*Status) { t.outages[source] = cause })
}

// Update calls change with the status locked.
func (t *Tracker) Update(change func(*Status)) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	change(&t.current)
}

// Status returns the status as it is now.
func (t *Tracker) Status() Status {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	s := t.current
	if s.Phase != checkpoint.Copying {
		s.Lag, s.LagKnown = t.lag.read()
	}
	if cause := t.outage(); cause != nil && s.LastError == "" {
		s.LastError = "no member serves the log: " + cause.Error()
	}
	t.addResyncs(&s)
	return s
}

// outage returns why the first log that cannot be read cannot, or nil. The caller holds the mutex.
func (t *Tracker) outage() error {
	for _, source := range slices.Sorted(maps.Keys(t.outages)) {
		if cause := t.outages[source]; cause != nil {
			return cause
		}
	}
	return nil
}

// ReportTo calls report until the function that it returns is called.
func (t *Tracker) ReportTo(report func(Status)) (stop func()) {
	if report == nil {
		return func() {}
	}
	var reporting sync.WaitGroup
	stopped := make(chan struct{})
	reporting.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-tick:
				report(t.Status())
			case <-stopped:
				report(t.Status())
				return
			}
		}
	})
	return func() {
		close(stopped)
		reporting.Wait()
	}
}

// Publish shows the checkpoint's part of the status. The state must not change meanwhile.
func (t *Tracker) Publish(state *checkpoint.State) {
	var tables []TableProgress
	places := map[model.Name]int{}
	for i := range state.Sources {
		for _, c := range state.Sources[i].Copies {
			place, listed := places[c.Table]
			if !listed {
				place, places[c.Table] = len(tables), len(tables)
				tables = append(tables, TableProgress{Name: c.Table, Done: true})
			}
			sum := &tables[place]
			sum.Rows, sum.Estimate, sum.Done = sum.Rows+c.Rows, sum.Estimate+c.Estimate, sum.Done && c.Done()
		}
	}
	t.Update(func(s *Status) {
		for _, earlier := range s.Tables {
			if _, listed := places[earlier.Name]; !listed {
				earlier.Done = true
				tables = append(tables, earlier)
			}
		}
		s.Phase, s.Tables, s.Position, s.LeftOut = state.Phase, tables, state.Positions(), slices.Clone(state.LeftOut)
		s.Read, s.Written = state.Read, state.Written
		for _, at := range state.Sources {
			for _, name := range at.Lineage.Working {
				s.LeftOut = append(s.LeftOut, "table "+name.String()+": it belongs to an online schema change")
			}
		}
		t.publishResyncs(state)
		s.CopyPercent = copyPercent(state, s.CopyPercent)
		s.Answers = Answers(state)
	})
}

// copyPercent uses the total of rows read, as the checkpoint forgets the counts of finished tables. It is at least former.
func copyPercent(state *checkpoint.State, former *float64) *float64 {
	if state.Phase != checkpoint.Copying && state.Phase != checkpoint.CatchingUp {
		if former == nil && state.Read == 0 {
			return nil // it has made no copy
		}
		return new(100.0)
	}
	var remaining int64
	for i := range state.Sources {
		for _, c := range state.Sources[i].Copies {
			if c.Done() {
				continue
			} else if !c.Begun || c.Estimate == 0 && c.Rows > 0 {
				return former
			}
			remaining += max(c.Estimate-c.Rows, 0)
		}
	}
	// Estimates can be low, so only the end of the copy is 100.
	percent := min(float64(1000*state.Read/max(state.Read+remaining, 1))/10, 99)
	if former != nil && *former > percent && *former < 100 {
		return former
	}
	return &percent
}
