package decide_test

import (
	"time"

	"binraft/internal/channel/state"
	mysql "binraft/internal/mysql/client"
)

const (
	sampleInterval = 250 * ms
	// dumpSilence is how long the syncer goes without a heartbeat before it gives its connection up.
	dumpSilence = 5 * time.Second
)

// dump is the syncer's connection. Either side may end it long before the other learns of that.
type dump struct {
	member *member
	server *server
	run    *scope
	// closed is the syncer's doing, and dropped the server's.
	closed, dropped bool
}

// live is what the leader's syncer tells of its run.
type live struct{ connected, sampled bool }

func (l *leader) setLive(now live) {
	if l.live != now {
		l.live, l.world.changed = now, true
		l.think()
	}
}

// followSettings ends the syncer's run when its settings change, and starts the next.
func (l *leader) followSettings() {
	if l.generation == l.settings.Generation {
		return
	}
	l.closeDump()
	l.following.ended, l.following, l.generation = true, l.term.child(), l.settings.Generation
	if settings := l.settings; settings.Syncer.Running {
		l.world.spawn(l.following, l.world.latency(), func(p *process) {
			for pause := 50 * ms; ; pause = min(2*pause, 3*time.Second) {
				began := l.world.now
				l.stream(p, settings)
				if l.closeDump(); l.world.now-began > 3*time.Second {
					pause = 50 * ms
				}
				p.sleep(pause)
			}
		})
	}
}

func (l *leader) closeDump() {
	if d, w := l.dump, l.world; d != nil {
		d.closed, d.run.ended, l.dump = true, true, nil
		if s := d.server; s.dump == d && !s.paused && !w.cut(&l.host, &s.host) {
			s.detach()
		}
	}
	l.setLive(live{})
}

// stream is one run: it checks the source, and then commits and acknowledges what that sends.
func (l *leader) stream(p *process, settings *state.Settings) {
	w, s := l.world, l.world.server(settings.Syncer.Source.Addr)
	c, err := l.dial(p, s, statementTimeout)
	if err != nil || l.propose(p, &proposal{}) != nil || !c.alive() || s.replicating {
		return
	}
	if w.leader == l && l.generation == w.settings.Generation && !s.holdings().contains(l.log) {
		w.fail("durable: the source %s lacks %v, which the cluster holds", s.name, l.log.minus(s.holdings()))
	}
	if l.commit(p, state.Command{StartRun: &state.StartRun{Generation: settings.Generation, UUID: s.uuid}}) != nil {
		return
	}
	if !p.await(statementTimeout, func() bool { return w.contacts(l.member, s) }) || !c.alive() {
		return
	}
	s.detach() // a replica's new connection replaces its last
	d := &dump{member: l.member, server: s, run: l.following.child()}
	s.dump, l.dump = d, d
	w.note("the syncer of %s is attached to %s", l.name, s.name)
	l.setLive(live{connected: true})
	w.spawn(d.run, w.latency(), func(p *process) { l.sample(p, s, settings.Generation) })

	hears := func() bool { return !s.paused && !w.cut(&s.host, &l.host) }
	mayAcknowledge := func() bool { return !w.cut(&l.host, &s.host) && s.waiting.minus(l.log) != s.waiting }
	due := func() bool { return !hears() || d.dropped || !l.log.contains(s.holdings()) || mayAcknowledge() }
	for {
		p.await(forever, due)
		if !p.await(dumpSilence, hears) || d.dropped {
			return
		}
		if sent := s.holdings().minus(l.log); !sent.empty() {
			if l.propose(p, &proposal{commits: sent, generation: settings.Generation}) != nil {
				return
			}
		}
		if !d.dropped && !s.paused && mayAcknowledge() {
			s.release(l.log)
		}
	}
}

func semiSyncSettings(enabled bool) mysql.SemiSync {
	return mysql.SemiSync{Plugin: "source", Enabled: enabled}
}

// sample keeps the record of whether the source is lossless.
func (l *leader) sample(p *process, s *server, generation uint64) {
	w := l.world
	for ; ; p.sleep(sampleInterval) {
		c, err := l.dial(p, s, statementTimeout)
		safety := state.Safety{SemiSync: semiSyncSettings(s.semiSync)}
		executed, read := s.executed, w.clock()
		if err != nil || c.reply() != nil {
			l.setLive(live{connected: true, sampled: l.live.sampled})
			p.sleep(time.Second - sampleInterval)
			continue
		}
		if safety.Lossless = safety.SemiSync.Enabled && l.log.contains(executed); !safety.Lossless {
			l.setLive(live{connected: true, sampled: true})
		}
		if l.settings.Seen.Safety != safety && l.commit(p, state.Command{Observe: &state.Observe{Generation: generation, Safety: safety}}) != nil {
			continue
		}
		if safety.Lossless {
			l.sawLossless(read)
		}
		l.setLive(live{connected: true, sampled: true})
	}
}
