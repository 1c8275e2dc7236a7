package applier

import (
	"maps"
	"slices"
	"sync"
	"time"

	"binraft/applier/checkpoint"
	"binraft/applier/model"
	"binraft/internal/gtid"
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
	// Lag is the age of the transaction that is being applied, or of the latest when it was. It is 0 while there is none to apply.
	Lag       time.Duration
	LastError string
	// LeftOut names what the source has and the targets will not get.
	LeftOut []string
}

// TableProgress is the copy of one table.
type TableProgress struct {
	Name           model.Name
	Rows, Estimate int64
	Done           bool
}

// progress is a Status that outlasts the attempts of one Run. Its slices are replaced, never changed.
type progress struct {
	mutex   sync.Mutex
	current Status
	// applying is the commit time of what the targets have been given and have not finished, or zero.
	applying time.Time
	// outages has, by source, why its log cannot be read.
	outages map[int]error
}

func newProgress() *progress {
	return &progress{current: Status{Phase: Checking}, outages: map[int]error{}}
}

// apply makes the lag grow while a target blocks, until the function that it returns is called.
func (p *progress) apply(committed time.Time) (finished func()) {
	p.update(func(*Status) { p.applying = committed })
	return func() { p.update(func(*Status) { p.applying = time.Time{} }) }
}

// noteOutage takes nil when the source's log can be read again.
func (p *progress) noteOutage(source int, cause error) {
	p.update(func(*Status) { p.outages[source] = cause })
}

func (p *progress) update(change func(*Status)) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	change(&p.current)
}

func (p *progress) status() Status {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	s := p.current
	if !p.applying.IsZero() {
		s.Lag = max(s.Lag, time.Since(p.applying))
	}
	for _, source := range slices.Sorted(maps.Keys(p.outages)) {
		if cause := p.outages[source]; cause != nil && s.LastError == "" {
			s.LastError = "no member serves the log: " + cause.Error()
		}
	}
	return s
}

// reportTo calls report until the function that it returns is called.
func (p *progress) reportTo(report func(Status)) (stop func()) {
	if report == nil {
		return func() {}
	}
	var reporting sync.WaitGroup
	stopped := make(chan struct{})
	reporting.Go(func() {
		for tick := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-tick:
				report(p.status())
			case <-stopped:
				report(p.status())
				return
			}
		}
	})
	return func() {
		close(stopped)
		reporting.Wait()
	}
}

// publish shows the checkpoint's part of the status. The caller holds the runner's mutex.
func (r *runner) publish() {
	var tables []TableProgress
	places := map[model.Name]int{}
	for i := range r.state.Sources {
		for _, c := range r.state.Sources[i].Copies {
			place, listed := places[c.Table]
			if !listed {
				place, places[c.Table] = len(tables), len(tables)
				tables = append(tables, TableProgress{Name: c.Table, Done: true})
			}
			t := &tables[place]
			t.Rows, t.Estimate, t.Done = t.Rows+c.Rows, t.Estimate+c.Estimate, t.Done && c.Done()
		}
	}
	r.progress.update(func(s *Status) {
		for _, earlier := range s.Tables {
			if _, listed := places[earlier.Name]; !listed {
				earlier.Done = true
				tables = append(tables, earlier)
			}
		}
		s.Phase, s.Tables, s.Position, s.LeftOut = r.state.Phase, tables, r.positions(), slices.Clone(r.state.LeftOut)
		s.Read, s.Written = r.state.Read, r.state.Written
	})
}

// leaveOut notes something that the targets will not get.
func (r *runner) leaveOut(what string) {
	if !slices.Contains(r.state.LeftOut, what) {
		r.log.Warnf("left out: %s", what)
		if len(r.state.LeftOut) < checkpoint.MostLeftOut {
			r.state.LeftOut = append(r.state.LeftOut, what)
			r.state.Recorded++
		}
	}
}
