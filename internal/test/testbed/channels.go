package testbed

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	apiclient "binraft/api/client"
	"binraft/api/types"
)

// In returns a view of the present members whose calls on a source concern that channel.
func (c *Cluster) In(channel string) *Cluster {
	return &Cluster{Members: slices.Clone(c.Members), options: c.options, dialer: c.dialer, channel: channel}
}

// AddChannel adds a channel on the given members, or on all, with the account that Login returns. It returns In of that.
func (c *Cluster) AddChannel(t testing.TB, name string, on ...*Member) *Cluster {
	t.Helper()
	c.Place(t, name, on...)
	view := c.In(name)
	view.SetUser(t, view.Login().User, types.UserRequest{Password: new(Password)})
	return view
}

// Place adds a channel, or begins to move it.
func (c *Cluster) Place(t testing.TB, name string, on ...*Member) {
	t.Helper()
	MustCall(t, c, func(api *apiclient.Client, ctx context.Context) (types.Channel, error) {
		return api.Fleet().SetChannel(ctx, name, types.ChannelRequest{Members: new(Names(on...))})
	})
}

// Names returns those of the members, sorted.
func Names(members ...*Member) []string {
	names := []string{}
	for _, m := range members {
		names = append(names, m.Name)
	}
	slices.Sort(names)
	return names
}

// Login returns the account of a view's channel.
func (c *Cluster) Login() Login { return Login{User: "to_" + c.channel, Password: Password} }

// Attach has a server replicate from a view's channel, through any member.
func (c *Cluster) Attach(t testing.TB, replica *MySQL, via *Member) {
	t.Helper()
	via.WaitForLogin(t, c.Login())
	replica.ReplicateFrom(t, via.MySQLAddr, "SOURCE_USER = "+quote(c.Login().User))
}

// WaitForChannel waits until a view's channel satisfies ok, and returns it.
func (c *Cluster) WaitForChannel(t testing.TB, what string, ok func(types.Channel) bool) (described types.Channel) {
	t.Helper()
	Eventually(t, "the channel "+c.channel+" "+what, func() (err error) {
		if described, err = c.Leader(t).API.Fleet().Channel(t.Context(), c.channel); err == nil && !ok(described) {
			err = fmt.Errorf("it is %+v", described)
		}
		return err
	})
	return described
}

// WaitUntilOn waits until exactly these members hold a view's channel, and nothing is wrong with it.
func (c *Cluster) WaitUntilOn(t testing.TB, members ...*Member) types.Channel {
	t.Helper()
	return c.WaitForChannel(t, fmt.Sprint("to be on ", Names(members...)), func(described types.Channel) bool {
		return slices.Equal(described.Members, Names(members...)) && len(described.Problems) == 0
	})
}

// ChannelDirs returns the directories that a member has of a channel.
func (m *Member) ChannelDirs(name string) []string {
	dirs, _ := filepath.Glob(filepath.Join(m.DataDir, "channels", name+".*")) // the pattern is valid
	return dirs
}
