package fleet

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"binraft/api"
	"binraft/api/types"
	"binraft/internal/channel"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/raftnode"
)

const (
	// foundingWait is how long adding a channel waits for its first leader, and drainWait how long removing a member waits for its channels to let it go.
	foundingWait, drainWait = 20 * time.Second, 45 * time.Second
	feature                 = "a second channel"
)

// Channels serves the REST calls on the channels. Changes need the default channel's leader.
type Channels struct {
	fleet *Fleet
	// removing is held while this member removes another.
	removing sync.Mutex
}

// HasChannel implements channel.Fleet.
func (c *Channels) HasChannel(name string) bool {
	_, exists := c.fleet.idOf(name)
	return exists
}

// Find returns a channel's backends if this member serves it, and else the admin URLs of the members that may.
func (c *Channels) Find(name string) (backends *api.Backends, elsewhere []string, err error) {
	if !c.HasChannel(name) {
		return nil, nil, types.NoChannel(name)
	} else if h := c.fleet.serving(name); h != nil {
		return h.Backends, nil, nil
	}
	for _, holder := range c.fleet.holders(name) {
		if holder.AdminURL != "" {
			elsewhere = append(elsewhere, holder.AdminURL)
		}
	}
	return nil, elsewhere, nil
}

// AccountsChannel returns the channel of a MySQL account.
func (c *Channels) AccountsChannel(account string) string { return c.fleet.Logins.ChannelOf(account) }

// Channels lists those that the caller may see, the worst first.
func (c *Channels) Channels(ctx context.Context) (all []types.Channel, _ error) {
	for _, v := range c.fleet.gather(ctx, reportRequest{Only: types.CallerOf(ctx).Channel}) {
		all = append(all, v.describe())
	}
	slices.SortStableFunc(all, func(a, b types.Channel) int { return b.Badness() - a.Badness() })
	return all, nil
}

// Channel describes one.
func (c *Channels) Channel(ctx context.Context, name string) (types.Channel, error) {
	views := c.fleet.gather(ctx, reportRequest{Only: name})
	if len(views) == 0 {
		return types.Channel{}, types.NoChannel(name)
	}
	return views[0].describe(), nil
}

// AllUsers lists the accounts of every channel that the caller may see.
func (c *Channels) AllUsers(ctx context.Context) (all []types.User, _ error) {
	if len(c.fleet.catalog().Channels) == 0 {
		return c.fleet.home.Users.Users(ctx)
	}
	for _, v := range c.fleet.gather(ctx, reportRequest{Only: types.CallerOf(ctx).Channel, Users: true}) {
		if v.best().Membership.Version == 0 {
			return nil, types.Unavailable("no member that has the channel %s answers; list the accounts of one channel at a time, with --channel", v.name)
		}
		all = append(all, v.best().Users...)
	}
	slices.SortStableFunc(all, func(a, b types.User) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// SetChannel adds a channel and waits for its first leader, or begins to move one.
func (c *Channels) SetChannel(ctx context.Context, name string, request types.ChannelRequest) (types.Channel, error) {
	f := c.fleet
	exists := c.HasChannel(name)
	switch {
	case exists && request.OnlyIf == types.IfNew:
		return types.Channel{}, errExists(name)
	case !exists && request.OnlyIf == types.IfExists:
		return types.Channel{}, types.NoChannel(name)
	case name == types.DefaultChannel && request.Members != nil && len(*request.Members) > 0:
		return types.Channel{}, types.Conflict("the default channel has the cluster's catalog, so it lives on every member; add another channel for a source that should not")
	case exists && (request.Members == nil || name == types.DefaultChannel):
		return c.Channel(ctx, name)
	}
	var members []string
	if request.Members != nil {
		members = slices.Compact(slices.Sorted(slices.Values(*request.Members)))
	}
	for _, r := range f.gather(ctx, reportRequest{Only: types.DefaultChannel})[0].reports {
		if r.Crowded && (len(members) == 0 || slices.Contains(members, r.Member)) {
			return types.Channel{}, types.Conflict("the default channel fills the disk of %s, and would have to pause beside another; purge it, or name other members", r.Member)
		}
	}
	change := c.add
	if exists {
		change = c.move
	}
	if err := change(ctx, name, members); err != nil {
		return types.Channel{}, err
	}
	waiting, cancel := context.WithTimeout(ctx, foundingWait)
	defer cancel()
	for {
		catalog, changed := f.home.State.WatchCatalog()
		if catalog.Channels[name].Founders == nil {
			return c.Channel(ctx, name)
		}
		select {
		case <-changed:
		case <-waiting.Done():
			return types.Channel{}, types.Unavailable("the channel is added, and has no leader yet; `binraft channel list` says why")
		}
	}
}

func errExists(name string) error {
	return types.Conflict("the cluster has a channel named %q; choose another name, or use `binraft channel move`", name)
}

// placeable refuses members among which a channel could have no leader.
func (c *Channels) placeable(members []string, catalog *state.Catalog) (raftnode.Placement, error) {
	cluster := c.fleet.home.Raft.Status().Membership
	for _, name := range members {
		if _, exists := cluster.ByName(name); !exists {
			return raftnode.Placement{}, &raftnode.UnknownMemberError{Name: name}
		}
	}
	placement := placementOf(state.Channel{Members: members}, catalog, cluster)
	voters := raftnode.Membership{Members: placement.Founders()}.Voters()
	down := slices.DeleteFunc(slices.Clone(voters), func(m raftnode.Member) bool { return c.fleet.home.Raft.Reaches(m.Host) })
	if len(voters) == 0 {
		return placement, types.Conflict("a channel needs a member that votes, and those named are learners")
	} else if 2*len(down) >= len(voters) {
		return placement, types.Conflict("the channel would have no quorum, as %s does not answer; start it, or name other members", down[0].Name)
	}
	return placement, nil
}

func (c *Channels) add(ctx context.Context, name string, members []string) error {
	return c.fleet.home.Group.UpdateCatalog(ctx, feature, func(catalog *state.Catalog) (*state.CatalogUpdate, error) {
		placement, err := c.placeable(members, catalog)
		if err != nil {
			return nil, err
		} else if err := c.admit(name, members, catalog); err != nil {
			return nil, err
		}
		spec, founders := &state.Channel{ID: channel.NewID(), Added: time.Now().UTC(), Members: members}, placement.Founders()
		// The founders take turns at being the first leader.
		founders = slices.Concat(founders[len(catalog.Channels)%len(founders):], founders[:len(catalog.Channels)%len(founders)])
		first := slices.IndexFunc(founders, func(m raftnode.Member) bool { return !m.Learner && c.fleet.home.Raft.Reaches(m.Host) })
		for _, m := range slices.Concat(founders[max(first, 0):], founders[:max(first, 0)]) {
			spec.Founders = append(spec.Founders, state.Founder{Host: m.Host, Name: m.Name, PeerURL: m.PeerURL, Learner: m.Learner})
		}
		return &state.CatalogUpdate{Channels: map[string]*state.Channel{name: spec}}, nil
	})
}

// admit refuses a name that is taken, and a channel past a limit.
func (c *Channels) admit(name string, members []string, catalog *state.Catalog) error {
	// Names become those of directories, which not every disk tells apart by letter case.
	for _, other := range append(slices.Collect(maps.Keys(catalog.Channels)), types.DefaultChannel) {
		if strings.EqualFold(name, other) {
			return errExists(other)
		}
	}
	if len(catalog.Channels) >= types.MaxChannels {
		return types.Conflict("the cluster has %d channels, which is its limit; remove one, or start another cluster", types.MaxChannels)
	}
	most := c.fleet.config.MostChannels
	for _, member := range c.fleet.home.Raft.Status().Membership.Members {
		holds := func(members []string) bool { return len(members) == 0 || slices.Contains(members, member.Name) }
		held := slices.DeleteFunc(slices.Collect(maps.Values(catalog.Channels)), func(spec state.Channel) bool { return !holds(spec.Members) })
		if holds(members) && len(held) >= most {
			return types.Conflict("%s would have more than %d channels, for which a member lacks the file descriptors; "+
				"name other members, or raise the limit with `ulimit -n`, or LimitNOFILE under systemd", member.Name, most)
		}
	}
	return nil
}

func (c *Channels) move(ctx context.Context, name string, members []string) error {
	for _, v := range c.fleet.gather(ctx, reportRequest{Only: name}) {
		if v.best().Leading == 0 && v.spec.Founders == nil {
			return types.Unavailable("only its leader can move the channel, and it has none: start its members, or else run `binraft recover --channel %s` on a survivor", name)
		}
		for _, r := range v.reports {
			if r.HasPorts && len(members) > 0 && !slices.Contains(members, r.Member) {
				return types.Conflict("%s has a write port or read port of the channel, which would close: move its clients, and close it with `binraft router`", r.Member)
			}
		}
	}
	return c.fleet.home.Group.UpdateCatalog(ctx, feature, func(catalog *state.Catalog) (*state.CatalogUpdate, error) {
		spec, exists := catalog.Channels[name]
		if _, err := c.placeable(members, catalog); err != nil {
			return nil, err
		} else if !exists {
			return nil, types.NoChannel(name)
		} else if spec.Founders != nil {
			return nil, types.Conflict("the channel has not had a leader yet; start its members, or remove it and add it anew")
		}
		spec.Members = members
		return &state.CatalogUpdate{Channels: map[string]*state.Channel{name: &spec}}, nil
	})
}

// RemoveChannel removes a channel with its history, accounts, tokens and jobs. It returns the channel as it was.
func (c *Channels) RemoveChannel(ctx context.Context, name string, request types.RemoveChannelRequest) (types.Channel, error) {
	if name == types.DefaultChannel {
		return types.Channel{}, types.Conflict("the default channel has the cluster's catalog, so it stays; stop its source, and purge its files")
	}
	id, _ := c.fleet.idOf(name)
	last, err := c.Channel(ctx, name)
	switch {
	case err != nil:
		return last, err
	case request.Confirm != "" && request.Confirm != name:
		return last, types.Invalid(`field "confirm": want the channel's name`)
	case last.Running && last.SemiSync && last.Leader != "":
		return last, types.Conflict("the commits of %s wait for this channel, and would hang: turn semi-sync off there, and run `binraft --channel %s source stop`", last.Source, name)
	case request.Confirm == "" && (last.Files > 0 || last.Jobs > 0 || last.Leader == ""):
		return last, types.Conflict(`removing %[1]s deletes %[2]s; to go on, send {"confirm": %[1]q}, or pass --yes`, name, last.Loss())
	}
	return last, c.fleet.home.Group.UpdateCatalog(ctx, feature, func(catalog *state.Catalog) (*state.CatalogUpdate, error) {
		if catalog.Channels[name].ID != id {
			return nil, types.NoChannel(name)
		}
		return &state.CatalogUpdate{Channels: map[string]*state.Channel{name: nil}}, nil
	})
}

// WithoutMember runs remove once no channel counts on a member any more. A channel of two would otherwise lose its quorum.
func (c *Channels) WithoutMember(ctx context.Context, name string, remove func() error) error {
	f, home := c.fleet, c.fleet.home
	member, _ := home.Raft.Status().Membership.ByName(name)
	if len(f.catalog().Channels) == 0 || name == f.self() {
		return remove() // a leader first hands over
	} else if err := home.Raft.CheckRemoval(ctx, name); err != nil {
		return err
	} else if !c.removing.TryLock() {
		return types.Conflict("another member is being removed; try again when that is done")
	}
	defer f.wake()
	defer c.removing.Unlock()
	if err := home.Group.UpdateCatalog(ctx, feature, func(catalog *state.Catalog) (*state.CatalogUpdate, error) {
		update := &state.CatalogUpdate{Leaving: &member.ID}
		for other, spec := range catalog.Channels {
			rest := placementOf(spec, catalog.With(update), home.Raft.Status().Membership).Founders()
			if slices.Contains(spec.Members, name) && len(raftnode.Membership{Members: rest}.Voters()) == 0 {
				return nil, types.Conflict("%s is the only voter of the channel %s; move or remove that first", name, other)
			}
		}
		return update, nil
	}); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, drainWait)
	defer cancel()
	for {
		holding := c.holding(ctx, member)
		if len(holding) == 0 {
			return remove()
		} else if clock.Sleep(waiting, 2*busyInterval) != nil {
			return types.Unavailable("%s is not removed, as the channel %s cannot do without it yet; `binraft channel list` says why. "+
				"One that has lost its quorum for good must be recovered or removed first", name, holding[0])
		}
	}
}

// holding names the channels that may still count on a member. It may have the only whole copy of one that has no leader.
func (c *Channels) holding(ctx context.Context, member raftnode.Member) (names []string) {
	for _, v := range c.fleet.gather(ctx, reportRequest{}) {
		if _, holds := v.best().Membership.ByHost(member.ID); v.spec.ID != "" && (holds || v.best().Membership.Version == 0) {
			names = append(names, v.name)
		}
	}
	return names
}

// settle is the leader's upkeep of the catalog. It ends the founding of the channels that have had a leader, and a removal that nobody pursues.
func (c *Channels) settle(ctx context.Context) {
	f := c.fleet
	var founded []string
	for _, spec := range f.catalog().Channels {
		// A leader's first change is to record the members' disks.
		if spec.Founders != nil && f.memberships(ctx, spec.ID)[0].Version > 1 {
			founded = append(founded, spec.ID)
		}
	}
	abandoned := f.catalog().Leaving != 0 && c.removing.TryLock()
	if abandoned {
		defer c.removing.Unlock()
	} else if len(founded) == 0 {
		return
	}
	// What fails is tried again in the next round.
	_ = f.home.Group.UpdateCatalog(ctx, feature, func(catalog *state.Catalog) (*state.CatalogUpdate, error) {
		update := &state.CatalogUpdate{Channels: map[string]*state.Channel{}}
		for name, spec := range catalog.Channels {
			if slices.Contains(founded, spec.ID) {
				spec.Founders = nil
				update.Channels[name] = &spec
			}
		}
		if abandoned {
			update.Leaving = new(uint64)
		}
		return update, nil
	})
}
