package decide_test

import (
	"time"

	"binraft/internal/channel/router"
)

const allMembers, allHosts = 1<<maxMembers - 1, 1<<(maxMembers+maxServers) - 1

// injectFaults lays overlapping faults over the cluster. Each is repaired in its own time, or by heal.
func (w *world) injectFaults(p *process) {
	w.faulty = true
	for range 1 + w.IntN(7) {
		for range w.IntN(3) {
			w.writeAtRandom()
		}
		w.injectFault()
		p.sleep(w.duration() / 2)
	}
	p.sleep(w.between(0, 4*time.Second))
}

func (w *world) injectFault() {
	source := w.server(w.settings.Syncer.Source.Addr)
	switch n := w.IntN(100); {
	case n < 35:
		w.harmServer(source)
	case n < 43:
		w.harmServer(pick(w.scheduler, w.servers))
	case n < 55:
		w.harmMember(w.leader.member)
	case n < 63:
		w.harmMember(pick(w.scheduler, w.members))
	case n < 70:
		w.partition(w.leader.bit, source.bit)
	case n < 78:
		side := uint16(w.Uint32())
		w.partition(side, ^side&uint16(w.Uint32()|w.Uint32()))
	case n < 86:
		w.dropSyncer(source)
	case n < 89:
		w.leavePortBehind(source)
	case n < 96:
		w.spawn(w.leader.term, 0, w.leader.switchOver)
	default:
		w.takeClusterAway(source)
	}
}

// duration is that of a fault: less than a lease, about as long as the detection, or well beyond it.
func (w *world) duration() time.Duration {
	switch w.IntN(3) {
	case 0:
		return w.between(ms, 600*ms)
	case 1:
		return w.between(600*ms, 4*time.Second)
	}
	return w.between(4*time.Second, 9*time.Second)
}

func (w *world) repair(after time.Duration, what, name string, repair func()) {
	w.spawn(w.repairs, after, func(*process) {
		w.note("REPAIR %s %s", name, what)
		repair()
	})
}

// tempt may strike at a delicate moment: between the claim, the confirmation, the effects and the commit of a step or an action.
func (w *world) tempt(m *member, s *server) {
	if w.faulty && w.temptations > 0 && w.chance(w.temptPercent) {
		w.temptations--
		w.spawn(w.repairs, w.between(0, 2*ms), func(*process) {
			if s != nil && w.chance(60) {
				w.harmServer(s)
			} else {
				w.harmMember(m)
			}
		})
	}
}

func (w *world) harmServer(s *server) {
	switch n := w.IntN(10); {
	case s.down:
	case n < 3:
		w.note("FAULT %s crashes", s.name)
		s.crash()
		w.repair(w.duration(), "starts", s.name, s.start)
	case n < 5:
		w.stopServer(s)
	case n < 7:
		w.note("FAULT %s is paused", s.name)
		s.apply()
		s.paused = true
		w.networkChanged()
		w.repair(w.duration(), "goes on", s.name, func() { s.paused = false; w.networkChanged() })
	default:
		w.partition(s.bit, ^s.bit)
		if w.chance(40) {
			w.spawn(w.repairs, w.duration(), func(*process) { s.detach(); w.stopServer(s) })
		}
	}
}

func (w *world) stopServer(s *server) {
	if s.accepts() {
		w.note("FAULT %s is stopped cleanly", s.name)
		w.spawn(w.repairs, 0, func(p *process) {
			s.stopCleanly(p)
			w.repair(w.duration(), "starts", s.name, s.start)
		})
	}
}

func (w *world) harmMember(m *member) {
	switch n := w.IntN(10); {
	case n < 3:
		w.crashMember(m, w.duration())
	case n < 6:
		w.pauseMember(m, w.duration())
	case n < 8:
		w.partition(m.bit, allMembers)
	default:
		w.partition(m.bit, ^m.bit)
	}
}

func (w *world) crashMember(m *member, length time.Duration) {
	w.note("FAULT %s crashes", m.name)
	m.crash()
	w.repair(length, "starts", m.name, m.start)
}

func (w *world) pauseMember(m *member, length time.Duration) {
	w.note("FAULT %s is paused", m.name)
	m.pause()
	w.repair(length, "goes on", m.name, m.resume)
}

// partition cuts the links between two sets of hosts, in one direction or in both.
func (w *world) partition(a, b uint16) {
	length := w.duration()
	for at, way := range [][2]uint16{{a, b}, {b, a}} {
		if at == 0 && w.chance(15) {
			continue
		}
		w.setLinks(way[0], way[1], false)
		w.repair(length, "heals", "a partition", func() { w.setLinks(way[0], way[1], true) })
		if w.chance(15) {
			return
		}
	}
}

func (w *world) setLinks(from, to uint16, up bool) {
	for _, h := range w.hosts {
		if others := to &^ h.bit; h.bit&from != 0 && up {
			h.unheardBy &^= others
		} else if h.bit&from != 0 {
			h.unheardBy |= others
		}
	}
	if w.tracing {
		w.note("the links from %v to %v are up: %t", w.names(from), w.names(to), up)
	}
	w.networkChanged()
}

func (w *world) names(bits uint16) (names []string) {
	for _, h := range w.hosts {
		if h.bit&bits != 0 {
			names = append(names, h.name)
		}
	}
	return names
}

// dropSyncer ends the syncer's connection at the source's end, often unknown to the leader, and often before a clean stop.
func (w *world) dropSyncer(source *server) {
	w.note("FAULT %s drops the syncer", source.name)
	source.detach()
	if w.chance(70) {
		w.partition(w.leader.bit, source.bit)
	}
	w.spawn(w.repairs, 0, func(p *process) {
		w.writeAtRandom()
		p.sleep(w.between(0, exposedAfterDetach))
		if w.writeAtRandom(); w.chance(50) {
			w.harmMember(w.leader.member)
		}
		if w.chance(70) {
			w.stopServer(source)
		}
	})
}

// leavePortBehind replaces the source while an OK is on its way to a member that has a lease, and does not hear of the fence.
func (w *world) leavePortBehind(source *server) {
	m := pick(w.scheduler, w.members)
	m.client.delay = w.between(0, router.Lease)
	m.client.act()
	w.partition(m.bit, w.leader.bit)
	w.spawn(w.repairs, 20*ms, func(p *process) {
		if w.chance(50) {
			w.spawn(w.leader.term, 0, w.leader.switchOver)
		} else {
			w.harmServer(source)
		}
		for range 8 {
			p.sleep(100 * ms)
			w.writeAtRandom()
		}
	})
}

// takeClusterAway has every member fail. Commits hang, so an operator turns semi-sync off, and the source may die before the members are back.
func (w *world) takeClusterAway(source *server) {
	length, crash := w.between(2*time.Second, 16*time.Second), w.chance(50)
	for _, m := range w.members {
		if crash {
			w.crashMember(m, length)
		} else {
			w.pauseMember(m, length)
		}
	}
	w.spawn(w.repairs, 0, func(p *process) {
		someoneIsBack := func() bool { return w.leader.leads() }
		if p.await(exposedAfterDetach, someoneIsBack) || !source.accepts() || source.paused {
			return
		}
		w.note("FAULT an operator turns semi-sync off on %s", source.name)
		source.setSemiSync(false)
		source.turnedOff, source.asyncSince = true, w.now
		if p.sleep(length - exposedAfterDetach - w.between(0, 400*ms)); w.chance(70) {
			w.note("FAULT %s crashes", source.name)
			source.crash()
		}
	})
	w.awayUntil = w.now + length
}

// heal ends every fault.
func (w *world) heal() {
	w.note("HEAL")
	w.faulty, w.repairs.ended = false, true
	w.setLinks(allHosts, allHosts, true)
	for _, s := range w.servers {
		if s.paused = false; s.stopping {
			s.crash()
		}
		s.start()
	}
	for _, m := range w.members {
		m.resume()
		m.start()
	}
}
