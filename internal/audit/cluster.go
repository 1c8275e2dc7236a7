package audit

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/raftnode"
)

// PeerPath is the route on the peer port that Cluster.ServePeer answers.
const PeerPath = "/member/audit"

// readTimeout is for a search through all of a trail.
const readTimeout = 20 * time.Second

// Cluster reads the trails of all members.
type Cluster struct {
	*Trail
	Home *group.Group
}

type answer struct {
	Records []types.AuditRecord `json:"records"`
	Refusal *types.Error        `json:"refusal,omitempty"`
}

// Audit returns the newest records that match, by the members' own clocks.
func (c Cluster) Audit(ctx context.Context, query types.AuditQuery) (all types.Audit, _ error) {
	// What an earlier channel of the name did is not the business of this one's tokens.
	if added := c.Home.State.Catalog().Channels[types.CallerOf(ctx).Channel].Added; added.After(query.Since) {
		query.Since = added
	}
	members := c.Home.Status().Membership.Members
	answers, errs := group.AskEachWithin(ctx, readTimeout, members, func(ctx context.Context, member raftnode.Member) (a answer, err error) {
		if member.Name == c.Home.Self {
			a = c.own(ctx, query)
		} else {
			err = c.Home.Post(ctx, member.PeerURL, PeerPath, query, &a)
		}
		if a.Refusal != nil {
			err = a.Refusal
		}
		return a, err
	})
	for i, member := range members {
		if all.Records = append(all.Records, answers[i].Records...); errs[i] != nil {
			all.Missing = append(all.Missing, fmt.Sprintf("%s: %v", member.Name, errs[i]))
		}
	}
	slices.SortStableFunc(all.Records, func(a, b types.AuditRecord) int { return b.Time.Compare(a.Time) })
	all.Records = all.Records[:min(len(all.Records), query.Limit)]
	return all, nil
}

func (c Cluster) own(ctx context.Context, query types.AuditQuery) answer {
	records, err := c.Read(ctx, query)
	return answer{records, group.Refusal(err)}
}

// ServePeer answers another member's Audit.
func (c Cluster) ServePeer(w http.ResponseWriter, r *http.Request) { group.Reply(c.own)(w, r) }
