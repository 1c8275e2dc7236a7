package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/raftnode"
)

const (
	reportPath    = "/member/channels"
	reportTimeout = 3 * time.Second
)

type reportRequest struct {
	// Only, if set, names the one channel to report on.
	Only string `json:"only,omitempty"`
	// Users asks for the accounts.
	Users bool `json:"users,omitempty"`
}

// report is what one member knows of a channel that is on its disk.
type report struct {
	Member  string        `json:"member"`
	ID      string        `json:"id"`
	Summary types.Channel `json:"summary"`
	// Leading is the term that the member leads, or 0.
	Leading    uint64              `json:"leading,omitempty"`
	Applied    uint64              `json:"applied"`
	Membership raftnode.Membership `json:"membership"`
	// Problem says why clients should not use this copy, and Obstacle why its leader cannot move it.
	Problem  string       `json:"problem,omitempty"`
	Obstacle string       `json:"obstacle,omitempty"`
	HasPorts bool         `json:"has_ports,omitempty"`
	Users    []types.User `json:"users,omitempty"`
	// Crowded tells that the member's disk has no room for a second channel.
	Crowded bool `json:"crowded,omitempty"`
}

func (f *Fleet) ownReports(ctx context.Context, request reportRequest) []report {
	home := &slot{name: types.DefaultChannel}
	home.hosted.Store(f.home)
	slots := slices.DeleteFunc(append(f.allSlots(), home), func(s *slot) bool { return cmp.Or(request.Only, s.name) != s.name })
	reports := make([]report, len(slots))
	var reporting sync.WaitGroup
	for i, s := range slots {
		reporting.Go(func() {
			reports[i] = s.report(ctx, request.Users)
			reports[i].Member, reports[i].ID, reports[i].Summary.Name = f.self(), s.id, s.name
			reports[i].Crowded = s == home && f.quota.crowded()
		})
	}
	reporting.Wait()
	return reports
}

func (s *slot) report(ctx context.Context, withUsers bool) (r report) {
	h := s.hosted.Load()
	if h == nil {
		return report{Problem: cmp.Or(s.failed(), errors.New("it is starting")).Error()}
	}
	status := h.Raft.Status()
	r = report{Summary: h.Summary(ctx), Applied: status.Applied, Membership: status.Membership, HasPorts: h.HasPorts()}
	if r.Summary.Readers = len(h.Readers()); h.Group.Leads() {
		r.Leading = status.Leading
	}
	if err := h.Health.Problem(); err != nil {
		r.Problem = err.Error()
	}
	if err := s.obstacle.Load(); err != nil {
		r.Obstacle = (*err).Error()
	}
	if withUsers {
		r.Users, _ = h.Users.Users(ctx) // it cannot fail
	}
	return r
}

// view is what all members have said of one channel.
type view struct {
	name string
	// reports has the leader's first, or else that of the member which has applied most.
	reports   []report
	placement raftnode.Placement
	spec      state.Channel
	// silent names the members that did not answer.
	silent []string
}

// gather asks every member, and returns a view of each channel in the catalog, by name.
func (f *Fleet) gather(ctx context.Context, request reportRequest) []view {
	catalog, cluster := f.catalog(), f.home.Raft.Status().Membership
	answers, errs := group.AskEachWithin(ctx, reportTimeout, cluster.Members, func(ctx context.Context, member raftnode.Member) (reports []report, err error) {
		if member.Name == f.self() {
			return f.ownReports(ctx, request), nil
		} else if f.loads.silent(member.Name) {
			// It may be back, but is not worth a long wait.
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, reportTimeout/6)
			defer cancel()
		}
		err = f.home.Raft.Post(ctx, member.PeerURL, reportPath, request, &reports)
		return reports, err
	})
	var silent []string
	for i, member := range cluster.Members {
		if errs[i] != nil {
			silent = append(silent, member.Name)
		}
	}
	byID := map[string][]report{}
	for _, r := range slices.Concat(answers...) {
		byID[r.ID] = append(byID[r.ID], r)
	}
	var views []view
	for _, name := range slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(catalog.Channels)), types.DefaultChannel))) {
		if spec := catalog.Channels[name]; cmp.Or(request.Only, name) == name {
			reports := byID[spec.ID]
			slices.SortFunc(reports, func(a, b report) int {
				return cmp.Or(cmp.Compare(b.Leading, a.Leading), cmp.Compare(b.Applied, a.Applied))
			})
			views = append(views, view{name: name, reports: reports, spec: spec, silent: silent, placement: placementOf(spec, catalog, cluster)})
		}
	}
	return views
}

// best is zero if no member has reported.
func (v view) best() report {
	if len(v.reports) == 0 {
		return report{}
	}
	return v.reports[0]
}

func (v view) describe() types.Channel {
	best := v.best()
	c := best.Summary
	c.Name, c.Placement, c.Readers = v.name, v.spec.Members, 0
	if best.Leading != 0 {
		c.Leader = best.Member
	} else {
		c.Note(types.ChannelDown, group.ErrNoLeader.Error())
	}
	for _, r := range v.reports {
		c.Readers += r.Summary.Readers
	}
	for _, member := range best.Membership.Members {
		c.Members = append(c.Members, member.Name)
		switch at := slices.IndexFunc(v.reports, func(r report) bool { return r.Member == member.Name }); {
		case slices.Contains(v.silent, member.Name):
			c.Note(types.ChannelDegraded, member.Name+" does not answer")
		case member.Promote && (at < 0 || v.reports[at].Applied > 0 || v.reports[at].Membership.Version > 0):
			c.Note(types.ChannelMoving, member.Name+" is catching up, or waits for its turn")
		case at < 0:
			c.Note(types.ChannelDegraded, member.Name+" lacks the channel")
		case v.reports[at].Problem != "" && (best.Leading != 0 || !strings.HasPrefix(v.reports[at].Problem, "raft:")):
			c.Note(types.ChannelDegraded, "on "+member.Name+", "+v.reports[at].Problem)
		}
	}
	for _, r := range v.reports {
		if !slices.Contains(c.Members, r.Member) && r.Problem != "" && r.Membership.Version == 0 {
			c.Note(types.ChannelDegraded, "on "+r.Member+", "+r.Problem)
		}
	}
	for _, name := range v.spec.Members {
		if _, exists := v.placement.Cluster.ByName(name); !exists {
			c.Note(types.ChannelDegraded, name+" is no member of the cluster; place the channel anew with `binraft channel move`")
		} else if len(v.reports) == 0 {
			c.Note(types.ChannelDown, name+" does not answer, or lacks the channel")
		}
	}
	if leader, _ := best.Membership.ByName(c.Leader); v.spec.ID != "" && best.Leading != 0 && v.placement.Due(best.Membership, leader.ID) {
		c.Note(types.ChannelMoving, cmp.Or(best.Obstacle, "its members are changing"))
	}
	slices.Sort(c.Members)
	return c
}
