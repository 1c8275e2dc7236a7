package raftnode

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAMemberThatIsNotUpgradedMayLackTLS(t *testing.T) {
	for name, c := range map[string]struct {
		cluster, recorded, said int
		want                    bool
	}{
		"never heard of":                    {want: true},
		"an old build":                      {said: Version1, want: true},
		"upgraded, under an old leader":     {said: Version2},
		"upgraded, and silent since":        {recorded: Version2},
		"rolled back":                       {recorded: Version2, said: Version1, want: true},
		"added to a cluster of version 2":   {cluster: Version2},
		"old, in a cluster that has passed": {cluster: Version2, said: Version1},
	} {
		n := &Node{
			membership: Membership{ClusterVersion: c.cluster, Members: []Member{{ID: 2, AdminURL: "http://n2:9595", KnownVersion: c.recorded}}},
			transport:  &transport{peers: map[uint64]*peer{2: {url: "http://n2:9696", hello: hello{KnownVersion: c.said}}}},
		}
		assert.Equal(t, c.want, n.MayLackTLS("http://n2:9696"), name)
		assert.Equal(t, c.want, n.MayLackTLS("http://n2:9595"), name)
		assert.False(t, n.MayLackTLS("http://stranger:9696"), name)
	}
}
