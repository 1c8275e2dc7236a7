package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/clock"
	"binraft/raftnode"
)

const (
	loadPath = "/member/load"
	// canLeadPath is where a member tells whether it could follow a channel's source.
	canLeadPath = "/member/can-lead"
	// A member gives away at most handOversAtOnce channels a second, and takes none before it has run for settleTime.
	handOversAtOnce, settleTime = 16, 3 * time.Second
	// stayTime is how long a channel stays with a leader that could not give it away.
	stayTime = time.Minute
)

// load is what a member tells the others each second.
type load struct {
	// Leads counts its channels but the default one. Takes tells that it may be given more.
	Leads int  `json:"leads"`
	Takes bool `json:"takes"`
}

// loads spreads the leaders: a member that leads two channels more than another gives it one.
// It also knows which members are silent.
type loads struct {
	fleet *Fleet
	// takes is set while this member has run for settleTime, and is not stopping.
	takes atomic.Bool
	// unheard has the names of the members that did not answer last time.
	unheard atomic.Pointer[[]string]
	// ledSince and stays are by channel, and belong to run.
	ledSince, stays map[*Hosted]time.Time
}

func (l *loads) silent(member string) bool {
	unheard := l.unheard.Load()
	return unheard != nil && slices.Contains(*unheard, member)
}

func (l *loads) led() []*Hosted {
	return slices.DeleteFunc(l.fleet.running()[1:], func(h *Hosted) bool { return !h.Group.Leads() })
}

func (l *loads) own() load { return load{Leads: len(l.led()), Takes: l.takes.Load()} }

func (l *loads) run(ctx context.Context) {
	f, began := l.fleet, time.Now()
	defer l.takes.Store(false)
	l.stays = map[*Hosted]time.Time{}
	for clock.Beat(ctx, time.Second) == nil {
		if l.takes.Store(time.Since(began) > settleTime); len(f.catalog().Channels) == 0 {
			continue
		}
		others := f.others()
		answers, errs := group.AskEach(ctx, others, func(ctx context.Context, member raftnode.Member) (answer load, err error) {
			err = f.home.Raft.Get(ctx, member.PeerURL, loadPath, &answer)
			return answer, err
		})
		var unheard []string
		leads := map[string]int{}
		for i, member := range others {
			if errs[i] != nil {
				unheard = append(unheard, member.Name)
			} else if answers[i].Takes && member.ID != f.catalog().Leaving {
				leads[member.Name] = answers[i].Leads
			}
		}
		l.unheard.Store(&unheard)
		l.balance(ctx, leads)
	}
}

// balance takes what the members that take channels lead.
func (l *loads) balance(ctx context.Context, leads map[string]int) {
	led, since := l.led(), map[*Hosted]time.Time{}
	for _, h := range led {
		since[h] = cmp.Or(l.ledSince[h], time.Now())
	}
	l.ledSince = since
	maps.DeleteFunc(l.stays, func(_ *Hosted, until time.Time) bool { return time.Now().After(until) })
	// Those go first that nobody would notice, and those last that have just come, as an operator may have sent them.
	slices.SortFunc(led, func(a, b *Hosted) int { return cmp.Or(disturbance(a)-disturbance(b), since[a].Compare(since[b])) })
	mine, tries := len(led), 0
	for _, h := range led {
		target, found := leastLoaded(h.Raft.Status().Membership.Voters(), leads, mine)
		if !found || h.State.Settings().Failover.Active() || !l.stays[h].IsZero() {
			continue
		}
		if err := handOver(ctx, h, target); err != nil {
			l.fleet.config.Logger.WithField("channel", h.Group.Channel).WithError(err).Debugf("%s does not take the channel over", target.Name)
			l.stays[h] = time.Now().Add(stayTime)
			if types.StatusOf(err) == http.StatusServiceUnavailable {
				l.stays[h] = time.Now().Add(settleTime)
			}
		} else {
			mine, leads[target.Name] = mine-1, leads[target.Name]+1
		}
		if tries++; tries == handOversAtOnce {
			return
		}
	}
}

func disturbance(h *Hosted) (rank int) {
	for _, noticed := range []bool{h.State.Settings().Syncer.Running, len(h.State.Registry().Jobs) > 0} {
		if noticed {
			rank++
		}
	}
	return rank
}

// leastLoaded finds the voter to give a channel to, if one leads at least two fewer than this member.
func leastLoaded(voters []raftnode.Member, leads map[string]int, mine int) (raftnode.Member, bool) {
	voters = slices.DeleteFunc(voters, func(voter raftnode.Member) bool {
		count, takes := leads[voter.Name]
		return !takes || count+2 > mine
	})
	if len(voters) == 0 {
		return raftnode.Member{}, false
	}
	return slices.MinFunc(voters, func(a, b raftnode.Member) int { return leads[a.Name] - leads[b.Name] }), true
}

// handOver first has the target try the source, as a leader that cannot reach that would stop its commits.
func handOver(ctx context.Context, h *Hosted, target raftnode.Member) error {
	asking, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var refusal *types.Error
	if err := h.Raft.Post(asking, target.PeerURL, canLeadPath, struct{}{}, &refusal); err != nil {
		return types.Unavailable("%v", err)
	} else if refusal != nil {
		return refusal
	}
	return h.Group.BetweenCalls(func() error { return h.Raft.TransferLeadership(ctx, target.Name) })
}
