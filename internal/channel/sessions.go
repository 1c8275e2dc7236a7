package channel

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"binraft/api/types"
	"binraft/binlogserver"
	"binraft/internal/channel/group"
	"binraft/raftnode"
)

const sessionsPath = "/member/sessions"

// Sessions serves the REST calls on the connections to a channel's log, on all of its members.
type Sessions struct {
	group  *group.Group
	server *binlogserver.Server
}

type sessionsRequest struct {
	// End, if set, is the session to end. The answer then has only that one.
	End uint32 `json:"end,omitempty"`
}

// Sessions lists those of the members that answer, the oldest first.
func (s Sessions) Sessions(ctx context.Context) ([]types.Session, error) {
	all, _ := s.askAll(ctx, sessionsRequest{})
	slices.SortFunc(all, func(a, b types.Session) int { return a.ConnectTime.Compare(b.ConnectTime) })
	return all, nil
}

// EndSession closes a connection.
func (s Sessions) EndSession(ctx context.Context, id uint32) (types.Session, error) {
	switch ended, silent := s.askAll(ctx, sessionsRequest{End: id}); {
	case len(ended) > 0:
		return ended[0], nil
	case len(silent) > 0:
		return types.Session{}, types.Unavailable("no member that answers has session %d; call %s itself", id, strings.Join(silent, " or "))
	}
	return types.Session{}, types.NotFound("the channel %s has no session %d; `binraft session list` shows them, and --channel chooses another", s.group.Channel, id)
}

func (s Sessions) askAll(ctx context.Context, request sessionsRequest) (all []types.Session, silent []string) {
	members := s.group.Status().Membership.Members
	answers, errs := group.AskEach(ctx, members, func(ctx context.Context, member raftnode.Member) (answer []types.Session, err error) {
		if member.Name == s.group.Self {
			return s.own(request), nil
		}
		err = s.group.Post(ctx, member.PeerURL, sessionsPath, request, &answer)
		return answer, err
	})
	for i, member := range members {
		if errs[i] != nil {
			silent = append(silent, member.Name)
		}
	}
	return slices.Concat(answers...), silent
}

func (s Sessions) own(request sessionsRequest) (sessions []types.Session) {
	for _, c := range s.server.Clients() {
		if request.End == 0 || c.ID == request.End && s.server.End(c.ID) {
			sessions = append(sessions, types.Session{ID: c.ID, Member: s.group.Self, Via: c.Via, User: c.User, RemoteAddr: c.RemoteAddr,
				TLS: c.TLS, Dumping: c.Dumping, ConnectTime: c.Connected.UTC()})
		}
	}
	return sessions
}

func (s Sessions) servePeer(w http.ResponseWriter, r *http.Request) {
	group.Reply(func(_ context.Context, request sessionsRequest) []types.Session { return s.own(request) })(w, r)
}
