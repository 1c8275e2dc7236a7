package node

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/raftnode"
)

const (
	// holdsPath is where the leader takes a job's change of a hold, on the peer port. The REST routes are the operator's.
	holdsPath = "/member/holds"
	// relayTimeout ends before a job stops waiting for this member.
	relayTimeout, relayPoll = 3 * time.Second, 20 * time.Millisecond
	maxHoldChangeBytes      = 1 << 20
)

// ChangeHold makes a job's change on any member. It repeats it until a leader has answered, which does no harm to a hold.
func (m *member) ChangeHold(ctx context.Context, change types.HoldChange) error {
	if err := checkHoldName(change.Name); err != nil {
		return err
	} else if max(len(change.Owner), len(change.Checkpoint)) > types.MaxHoldOwnerBytes {
		return types.Invalid("a hold's owner and checkpoint have at most %d bytes each", types.MaxHoldOwnerBytes)
	}
	return untilLed(ctx, func(ctx context.Context) error { return m.passToLeader(ctx, change) })
}

// FindHold returns a hold's name and owner as of the call, or the zero value if there is none.
func (m *member) FindHold(ctx context.Context, name string) (types.Hold, error) {
	if err := untilLed(ctx, m.Sync); err != nil {
		return types.Hold{}, err
	}
	hold, exists := m.state.Registry().Holds[name]
	if !exists {
		return types.Hold{}, nil
	}
	return types.Hold{Name: name, Owner: hold.Owner, Checkpoint: hold.Checkpoint}, nil
}

// untilLed repeats a call until it succeeds or is refused.
func untilLed(ctx context.Context, call func(context.Context) error) error {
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

func (m *member) passToLeader(ctx context.Context, change types.HoldChange) error {
	status := m.raft.Status()
	leader, known := status.Membership.ByID(status.Leader)
	switch url, local := m.Leader(); {
	case local:
		return m.amendHold(ctx, change, byJob)
	case url == "" || !known:
		return errNoLeader
	case status.Membership.InUse() < raftnode.Version2:
		// This leader may lack holdsPath, and no hold has an owner yet.
		client := apiclient.New(url, m.config.Token, &m.network.adminDialer).Routine()
		if change.GTIDSet == nil {
			return ignoreNotFound(client.DeleteHold(ctx, change.Name))
		}
		return client.SetHold(ctx, change.Name, *change.GTIDSet)
	}
	var refusal *types.Error
	if err := m.raft.Post(ctx, leader.PeerURL, holdsPath, change, &refusal); err != nil || refusal == nil {
		return err
	}
	return refusal
}

// serveHoldChange answers null, or an admin.Error.
func (m *member) serveHoldChange(w http.ResponseWriter, r *http.Request) {
	var change types.HoldChange
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, maxHoldChangeBytes)).Decode(&change) != nil {
		http.Error(w, "the request is malformed or too large", http.StatusBadRequest)
		return
	}
	var refusal *types.Error
	if err := m.amendHold(r.Context(), change, byJob); err != nil {
		refusal = &types.Error{Status: types.StatusOf(err), Message: err.Error()}
	}
	_ = json.NewEncoder(w).Encode(refusal)
}
