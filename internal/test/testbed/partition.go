package testbed

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// Link returns the path of from's messages to to. They flow ToServer.
func (c *Cluster) Link(t testing.TB, from, to *Member) *Link {
	t.Helper()
	require.True(t, c.options.Partitionable, "the cluster needs the Partitionable option")
	return c.link(from.Name, to.Name)
}

func (c *Cluster) link(from, to string) *Link {
	link, _ := c.links.LoadOrStore([2]string{from, to}, &Link{})
	return link.(*Link)
}

// Isolate silently holds every message from and to m, until Heal.
func (c *Cluster) Isolate(t testing.TB, m *Member) {
	t.Helper()
	for _, other := range c.Others(m) {
		c.Link(t, m, other).Blackhole(ToServer)
		c.Link(t, other, m).Blackhole(ToServer)
	}
}

// Heal removes every fault between members.
func (c *Cluster) Heal() {
	for _, link := range c.links.Range {
		link.(*Link).Heal()
	}
}
