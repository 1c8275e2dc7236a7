// Package fleet is all of a cluster's channels, as one member sees them. The default channel's catalog says which
// there are and where each belongs. The member runs those that are placed on it, brings over those that should be,
// and passes clients of the others on. Each channel's leader changes its own members, a step at a time.
package fleet

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"binraft/api"
	"binraft/api/types"
	"binraft/internal/channel"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/metrics"
	"binraft/raftnode"
)

// Config is what a Fleet needs.
type Config struct {
	// Shared gets its Fleet and its Links from New.
	Shared channel.Shared
	// Wire adds the member's own parts to a channel that has started.
	Wire func(*channel.Channel) Wiring
	// MostRelayed is how many clients of other members this one serves. MostChannels is how many it has the descriptors for.
	MostRelayed, MostChannels int
	Logger                    *logrus.Entry
}

// Wiring is what connects a channel to the member's ports.
type Wiring struct {
	PeerRoutes map[string]http.HandlerFunc
	Backends   *api.Backends
	Scrape     func() metrics.Snapshot
	// Open and Close concern the channel's write port and read port. HasPorts tells whether either is open.
	Open     func() error
	Close    func()
	HasPorts func() bool
}

// Hosted is a channel that runs on this member.
type Hosted struct {
	*channel.Channel
	Wiring
	peers http.Handler
	// open is set once it has applied all that it had served before it stopped.
	open atomic.Bool
}

// serves tells whether clients may use this member's copy. One that is still arriving would show them a distant past.
func (h *Hosted) serves() bool {
	status := h.Raft.Status()
	self, listed := status.Membership.ByID(status.ID)
	return h.open.Load() && listed && (!self.Learner || h.Group.CaughtUp()) && h.Raft.Err() == nil
}

// Fleet is safe for concurrent use, once Start has returned.
type Fleet struct {
	config Config
	// home is the default channel.
	home     *Hosted
	Channels *Channels
	Logins   *Logins
	loads    *loads
	quota    *quota
	// wakeup has tend look again.
	wakeup chan struct{}
	// opening bounds the channels that read their disks at once.
	opening *semaphore.Weighted

	mu    sync.RWMutex
	slots map[string]*slot // by the channel's ID
}

// New returns a fleet without channels, whose links last until life ends.
func New(life context.Context, config Config) *Fleet {
	const openingAtOnce = 8
	f := &Fleet{config: config, slots: map[string]*slot{}, wakeup: make(chan struct{}, 1), opening: semaphore.NewWeighted(openingAtOnce)}
	f.Channels, f.Logins = &Channels{fleet: f}, &Logins{fleet: f, relayed: semaphore.NewWeighted(int64(config.MostRelayed))}
	f.loads, f.quota = &loads{fleet: f}, &quota{fleet: f}
	shared := &f.config.Shared
	shared.Fleet = forChannels{f.Channels, f.Logins, f.quota}
	shared.Links = raftnode.NewLinks(life, shared.Client, shared.Name, shared.ElectionTimeout, func(id string) *raftnode.Node {
		if h := f.byID(id); h != nil {
			return h.Raft
		}
		return nil
	})
	return f
}

type forChannels struct {
	*Channels
	*Logins
	*quota
}

// OpenHome reads the default channel's directory. The caller closes its Log.
func (f *Fleet) OpenHome(ctx context.Context) (*channel.Channel, error) {
	return channel.Open(ctx, channel.Config{Shared: f.config.Shared, Channel: types.DefaultChannel, Logger: f.config.Logger,
		WantedArchive: func() string { return f.config.Shared.Archive }})
}

// Start takes the default channel once that has started, with the member's own routes for the peer port.
// The caller opens its ports, and runs and stops it.
func (f *Fleet) Start(home *channel.Channel, routes map[string]http.HandlerFunc) *Hosted {
	maps.Copy(routes, map[string]http.HandlerFunc{
		raftnode.LinkPath: f.config.Shared.Links.Serve, loadPath: group.Answer(f.loads.own), reportPath: group.Reply(f.ownReports),
		accountPath: group.Reply(f.Logins.serveAccount),
	})
	f.home = f.wire(home, routes)
	f.home.open.Store(true)
	return f.home
}

func (f *Fleet) wire(c *channel.Channel, routes map[string]http.HandlerFunc) *Hosted {
	h := &Hosted{Channel: c, Wiring: f.config.Wire(c)}
	maps.Copy(routes, c.PeerRoutes())
	maps.Copy(routes, h.Wiring.PeerRoutes)
	routes[relayPath] = func(w http.ResponseWriter, r *http.Request) { f.Logins.serveRelay(h, w, r) }
	routes[canalPath] = func(w http.ResponseWriter, r *http.Request) { f.serveCanal(h, w, r) }
	routes[canLeadPath] = group.Reply(func(ctx context.Context, _ struct{}) *types.Error { return group.Refusal(c.CanLead(ctx)) })
	routes[replacePath] = group.Reply(func(ctx context.Context, name string) *types.Error {
		return group.Refusal(c.Raft.ReplaceMember(ctx, name))
	})
	h.peers = c.Raft.Handler(routes)
	return h
}

// ServeHTTP serves the peer port. The caller has checked the token.
func (f *Fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if h := f.byID(r.Header.Get(raftnode.GroupHeader)); h != nil {
		h.peers.ServeHTTP(w, r)
	} else {
		http.Error(w, "this member does not run that channel", http.StatusNotFound)
	}
}

// Run runs the channels beside the default one until ctx ends, and returns when each has handed over and stopped.
func (f *Fleet) Run(ctx context.Context) {
	t := &tender{fleet: f}
	t.tasks.Go(func() { f.loads.run(ctx) })
	t.run(ctx)
	t.tasks.Wait()
}

func (f *Fleet) wake() {
	select {
	case f.wakeup <- struct{}{}:
	default:
	}
}

func (f *Fleet) self() string { return f.config.Shared.Name }

func (f *Fleet) catalog() *state.Catalog { return f.home.State.Catalog() }

// idOf returns "" for the default channel.
func (f *Fleet) idOf(name string) (id string, exists bool) {
	spec, exists := f.catalog().Channels[name]
	return spec.ID, exists || name == types.DefaultChannel
}

// byID returns nil for a channel that does not run here.
func (f *Fleet) byID(id string) *Hosted {
	if id == "" {
		return f.home
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	if s := f.slots[id]; s != nil {
		return s.hosted.Load()
	}
	return nil
}

// serving returns nil for a channel whose clients this member must pass on.
func (f *Fleet) serving(name string) *Hosted {
	if id, exists := f.idOf(name); name == types.DefaultChannel {
		return f.home
	} else if h := f.byID(id); exists && h != nil && h.serves() {
		return h
	}
	return nil
}

func (f *Fleet) allSlots() []*slot {
	f.mu.RLock()
	defer f.mu.RUnlock()
	return slices.Collect(maps.Values(f.slots))
}

// running returns the channels that run here, the default one first.
func (f *Fleet) running() []*Hosted {
	all := []*Hosted{f.home}
	for _, s := range f.allSlots() {
		if h := s.hosted.Load(); h != nil {
			all = append(all, h)
		}
	}
	return all
}

// placementOf says where a channel belongs in a cluster.
func placementOf(spec state.Channel, catalog *state.Catalog, cluster raftnode.Membership) raftnode.Placement {
	p := raftnode.Placement{Cluster: cluster, Leaving: catalog.Leaving}
	for _, member := range cluster.Members {
		if member.ID != catalog.Leaving && (len(spec.Members) == 0 || slices.Contains(spec.Members, member.Name)) {
			p.Wanted = append(p.Wanted, member.ID)
		}
	}
	return p
}

// holders returns the other members in the order in which they are likely to serve a channel. During a move, any may.
func (f *Fleet) holders(name string) []raftnode.Member {
	spec, members := f.catalog().Channels[name], f.others()
	rand.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	cost := func(member raftnode.Member) (n int) {
		if len(spec.Members) > 0 && !slices.Contains(spec.Members, member.Name) {
			n++
		}
		if f.loads.silent(member.Name) {
			n += 2
		}
		return n
	}
	slices.SortStableFunc(members, func(a, b raftnode.Member) int { return cost(a) - cost(b) })
	return members
}

func (f *Fleet) others() []raftnode.Member {
	return slices.DeleteFunc(slices.Clone(f.home.Raft.Status().Membership.Members), func(m raftnode.Member) bool { return m.Name == f.self() })
}

// Scraped returns the channels for a caller's scrape: those that run here, and those that fail to.
func (f *Fleet) Scraped(ctx context.Context) []metrics.Channel {
	all := []metrics.Channel{{Name: types.DefaultChannel, Latencies: f.home.Latencies, Snapshot: f.home.Scrape}}
	catalog := f.catalog()
	for _, s := range f.allSlots() {
		if h := s.hosted.Load(); catalog.Channels[s.name].ID != s.id {
			continue
		} else if h != nil && h.open.Load() {
			all = append(all, metrics.Channel{Name: s.name, Latencies: h.Latencies, Snapshot: h.Scrape})
		} else {
			all = append(all, metrics.Channel{Name: s.name})
		}
	}
	return slices.DeleteFunc(all, func(c metrics.Channel) bool { return !types.CallerOf(ctx).Reaches(c.Name) })
}
