package holds

import (
	"context"
	"net/http"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/clock"
	"binraft/raftnode"
)

const (
	// PeerPath is where the leader takes a job's change of a hold, on the peer port. The REST routes are the operator's.
	PeerPath = "/member/holds"
	// relayTimeout ends before a job stops waiting for this member.
	relayTimeout, relayPoll = 3 * time.Second, 20 * time.Millisecond
)

// ChangeHold makes a job's change on any member. It repeats it until a leader has answered, which does no harm to a hold.
func (m *Manager) ChangeHold(ctx context.Context, change types.HoldChange) error {
	if err := checkName(change.Name); err != nil {
		return err
	} else if max(len(change.Owner), len(change.Checkpoint)) > types.MaxHoldOwnerBytes {
		return types.Invalid("a hold's owner and checkpoint have at most %d bytes each", types.MaxHoldOwnerBytes)
	}
	return retry(ctx, func(ctx context.Context) error { return m.passToLeader(ctx, change) })
}

// FindHold returns a hold's name and owner as of the call, or the zero value if the account may see none.
func (m *Manager) FindHold(ctx context.Context, name, account string) (types.Hold, error) {
	if err := retry(ctx, m.Group.Sync); err != nil {
		return types.Hold{}, err
	}
	hold, exists := m.History.State.Registry().Holds[name]
	if !exists || !m.mayUse(hold, account) {
		return types.Hold{}, nil
	}
	return types.Hold{Name: name, Owner: hold.Owner, Checkpoint: hold.Checkpoint}, nil
}

// retry repeats a call until it succeeds, is refused, or has had relayTimeout.
func retry(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	for {
		err := call(ctx)
		status := types.StatusOf(err)
		if err == nil || status != 0 && status < http.StatusInternalServerError || clock.Sleep(ctx, relayPoll) != nil {
			return err
		}
	}
}

func (m *Manager) passToLeader(ctx context.Context, change types.HoldChange) error {
	status := m.Group.Status()
	leader, known := status.Membership.ByID(status.Leader)
	switch url, local := m.Group.Leader(); {
	case local:
		return m.commit(ctx, change, byJob)
	case url == "" || !known:
		return group.ErrNoLeader
	case status.Membership.InUse() < raftnode.Version2:
		// This leader may lack PeerPath, and no hold has an owner yet.
		client := m.REST(url).Routine()
		if change.GTIDSet != nil {
			return client.SetHold(ctx, change.Name, *change.GTIDSet)
		} else if err := client.DeleteHold(ctx, change.Name); types.StatusOf(err) != http.StatusNotFound {
			return err
		}
		return nil
	}
	var refusal *types.Error
	if err := m.Group.Post(ctx, leader.PeerURL, PeerPath, change, &refusal); err != nil || refusal == nil {
		return err
	}
	return refusal
}

// ServePeer answers null, or a types.Error.
func (m *Manager) ServePeer(w http.ResponseWriter, r *http.Request) {
	group.Reply(func(ctx context.Context, change types.HoldChange) *types.Error {
		return group.Refusal(m.commit(ctx, change, byJob))
	})(w, r)
}
