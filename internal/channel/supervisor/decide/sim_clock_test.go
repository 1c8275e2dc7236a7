package decide_test

import (
	"iter"
	"math"
	"math/rand/v2"
	"time"
)

const (
	ms      = time.Millisecond
	forever = time.Duration(math.MaxInt64)
)

// scheduler runs processes one at a time, in simulated time, so that a seed fixes everything.
type scheduler struct {
	*rand.Rand
	now time.Duration
	// alarms are sorted, the next one last.
	alarms []alarm
	// waiting have a condition, which is tested again once something has set changed.
	waiting []*process
	changed bool
	halted  bool
	// processes are kept from seed to seed, as growing their stacks costs more than running them.
	processes, idle []*process
}

type alarm struct {
	at      time.Duration
	process *process
	turn    int
}

// scope is what a context is to a goroutine: its processes never run again once it, or its parent, has ended.
type scope struct {
	parent *scope
	ended  bool
	// paused is set on the outermost scope, and parked are the processes that have become due since.
	paused bool
	parked []*process
}

func (s *scope) child() *scope { return &scope{parent: s} }

func (s *scope) state() (ended bool, outermost *scope) {
	for ; s != nil; s = s.parent {
		ended, outermost = ended || s.ended, s
	}
	return ended, outermost
}

// process is a coroutine.
type process struct {
	scheduler *scheduler
	scope     *scope
	body      func(*process)
	// turn counts its runs, so that an alarm for an earlier wait is ignored.
	turn      int
	condition func() bool
	resume    func() (struct{}, bool)
	stop      func()
	yield     func(struct{}) bool
}

// scopeEnded is the panic that unwinds a process.
type scopeEnded struct{}

func (s *scheduler) clock() time.Time { return time.Unix(1_800_000_000, int64(s.now)) }

func (s *scheduler) chance(percent int) bool { return s.IntN(100) < percent }

func (s *scheduler) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.Int64N(int64(most-least)))
}

func pick[T any](s *scheduler, among []T) T { return among[s.IntN(len(among))] }

// spawn starts a process after a delay.
func (s *scheduler) spawn(in *scope, delay time.Duration, body func(*process)) {
	if len(s.idle) == 0 {
		p := &process{scheduler: s}
		p.resume, p.stop = iter.Pull(func(yield func(struct{}) bool) {
			for p.yield = yield; p.runBody() && yield(struct{}{}); {
			}
		})
		s.processes, s.idle = append(s.processes, p), append(s.idle, p)
	}
	p := s.idle[len(s.idle)-1]
	p.scope, p.body, s.idle = in, body, s.idle[:len(s.idle)-1]
	s.wake(p, delay)
}

func (p *process) runBody() (again bool) {
	defer func() {
		if cause := recover(); cause != nil && cause != (scopeEnded{}) {
			panic(cause)
		}
		p.body, p.condition, p.scheduler.idle, again = nil, nil, append(p.scheduler.idle, p), true
	}()
	p.endWithScope()
	p.body(p)
	return true
}

func (p *process) endWithScope() {
	if ended, _ := p.scope.state(); ended || p.scheduler.halted {
		panic(scopeEnded{})
	}
}

func (s *scheduler) wake(p *process, delay time.Duration) {
	next := alarm{s.now + delay, p, p.turn}
	s.alarms = append(s.alarms, next)
	at := len(s.alarms) - 1
	for ; at > 0 && s.alarms[at-1].at <= next.at; at-- {
		s.alarms[at] = s.alarms[at-1]
	}
	s.alarms[at] = next
}

func (p *process) sleep(delay time.Duration) {
	p.scheduler.wake(p, delay)
	p.yield(struct{}{})
	p.endWithScope()
}

// await tells whether the condition came true within the limit.
func (p *process) await(limit time.Duration, condition func() bool) bool {
	s := p.scheduler
	for began := s.now; !condition(); {
		if s.now-began >= limit {
			return false
		} else if limit != forever {
			s.wake(p, began+limit-s.now)
		}
		p.condition, s.waiting = condition, append(s.waiting, p)
		p.yield(struct{}{})
		p.endWithScope()
	}
	return true
}

// thaw lets the processes of a paused scope go on, in any order.
func (s *scheduler) thaw(paused *scope) {
	for _, p := range paused.parked {
		s.wake(p, s.between(0, 5*ms))
	}
	paused.paused, paused.parked = false, nil
}

// run returns once a process has set halted, and leaves the scheduler ready for another seed.
func (s *scheduler) run() {
	for !s.halted {
		next := s.alarms[len(s.alarms)-1]
		s.alarms = s.alarms[:len(s.alarms)-1]
		if p := next.process; p.turn == next.turn {
			s.now = next.at
			s.step(p)
		}
	}
	for _, p := range s.processes {
		if p.body != nil {
			p.resume()
		}
	}
	s.now, s.alarms, s.waiting, s.changed, s.halted = 0, s.alarms[:0], s.waiting[:0], false, false
}

func (s *scheduler) step(p *process) {
	p.turn++
	if p.condition != nil {
		p.condition = nil
		s.keepWaiting(func(other *process) bool { return other != p })
	}
	if ended, outermost := p.scope.state(); !ended && outermost != nil && outermost.paused {
		outermost.parked = append(outermost.parked, p)
		return
	}
	p.resume()
	if s.changed {
		s.changed = false
		s.keepWaiting(func(p *process) bool {
			if ended, _ := p.scope.state(); ended || p.condition() {
				p.condition = nil
				s.wake(p, 0)
			}
			return p.condition != nil
		})
	}
}

func (s *scheduler) keepWaiting(keep func(*process) bool) {
	kept := s.waiting[:0]
	for _, p := range s.waiting {
		if keep(p) {
			kept = append(kept, p)
		}
	}
	s.waiting = kept
}

func (s *scheduler) close() {
	for _, p := range s.processes {
		p.stop()
	}
}
