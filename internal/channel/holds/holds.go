// Package holds lists and changes a channel's holds: named GTID positions after which retention keeps
// all history. Operators change them over REST, and jobs through the MySQL port of any member.
package holds

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/history"
	"binraft/internal/channel/retention"
	"binraft/internal/channel/state"
	"binraft/internal/jobs/subscription"
	"binraft/internal/mysql/gtid"
	"binraft/raftnode"
)

const (
	maxHolds = 1000
	// These bound the text of one hold's position, and of all together.
	maxHoldBytes, maxHoldsBytes = 64 << 10, 2 << 20
)

// Manager is one member's access to the holds.
type Manager struct {
	Group   *group.Group
	History history.History
	// REST returns a client of another member. Only a cluster of version 1 needs one.
	REST func(adminURL string) *apiclient.Client
}

// Holds lists the positions that retention keeps history for.
func (m *Manager) Holds(ctx context.Context) ([]types.Hold, error) {
	holds, files := m.History.State.Registry().Holds, m.History.State.Files()
	unserved, _ := m.History.Unserved(ctx) // an archive that fails serves nothing
	listed := []types.Hold{}
	for _, name := range slices.Sorted(maps.Keys(holds)) {
		hold := holds[name]
		described := types.Hold{Name: name, GTIDSet: hold.Position.String(), MovedAt: hold.Moved, Missing: unserved.Subtract(hold.Position).String(),
			Owner: hold.Owner, Checkpoint: hold.Checkpoint, Account: hold.Account}
		if first := retention.FirstNeeded(files, hold.Position); first >= 0 {
			described.File, described.Bytes = files[first].Name(), retention.Bytes(files[first:])
		}
		listed = append(listed, described)
	}
	return listed, nil
}

// SetHold creates or moves a hold, which keeps its owner, and its account unless the request names another.
func (m *Manager) SetHold(ctx context.Context, name string, request types.HoldRequest) error {
	if err := checkName(name); err != nil {
		return err
	}
	if _, exists := m.History.State.Settings().Users[request.Account]; !exists && request.Account != "" {
		return types.NotFound("the channel has no account named %.80q; `binraft user list` shows them", request.Account)
	} else if err := m.Group.Status().Membership.Require(raftnode.Version4, "a hold's account"); err != nil && exists {
		return types.Conflict("%v", err)
	}
	return m.commit(ctx, types.HoldChange{Name: name, GTIDSet: request.GTIDSet, Account: request.Account}, byOperator)
}

func checkName(name string) error {
	if err := types.CheckHoldName(name); err != nil {
		return types.Invalid("the hold's name: %v", err)
	}
	if strings.HasPrefix(name, subscription.Prefix) {
		return types.Invalid("holds whose names start with %q belong to subscriptions, and go with `binraft subscription delete`", subscription.Prefix)
	}
	return nil
}

// MoveHold is SetHold without the check of the name, for subscriptions.
func (m *Manager) MoveHold(ctx context.Context, name, gtidSet string) error {
	return m.commit(ctx, types.HoldChange{Name: name, GTIDSet: &gtidSet}, byOperator)
}

// actor is who changes a hold. An operator may change any, and a job its own or one that is nobody's.
type actor int

const (
	byOperator actor = iota
	byJob
)

// commit makes a change, on the leader. One that changes nothing makes no entry.
func (m *Manager) commit(ctx context.Context, change types.HoldChange, by actor) (err error) {
	var position gtid.Set
	if set := change.GTIDSet; set != nil && len(*set) > maxHoldBytes {
		return types.Invalid("the hold's GTID set is over the limit of %d KiB", maxHoldBytes>>10)
	} else if set != nil {
		if position, err = gtid.Parse(*set); err != nil {
			return types.Invalid("the hold's GTID set: %v", err)
		}
	}
	// A member of version 1 would drop the owner, and then differ from the others.
	recordsOwner := by == byJob && m.Group.Reached(raftnode.Version2)
	return m.Group.UpdateRegistry(ctx, func(registry *state.Registry) (*state.RegistryUpdate, error) {
		former, exists := registry.Holds[change.Name]
		// A `job run` that goes on from a submitted job's checkpoint knows the owner, which no account is shown.
		succeeds := former.Submitted && former.Owner != "" && former.Owner == change.Owner
		switch {
		case !exists && change.MustExist:
			return nil, types.NotFound("the cluster has no hold named %.80q; `binraft hold list` shows them", change.Name)
		case by == byJob && !succeeds && !m.mayUse(former, change.Account):
			return nil, types.Conflict("the hold %[1]q is not this account's; use another name, or have an operator run `binraft hold set %[1]s GTID_SET --account NAME`", change.Name)
		case by == byJob && former.Owner != "" && former.Owner != change.Owner:
			return nil, types.Conflict("the hold %q belongs to another job; use another name, or change it with `binraft hold set` or `binraft hold delete`", change.Name)
		case change.GTIDSet == nil && !exists:
			return nil, nil
		case change.GTIDSet == nil:
			return &state.RegistryUpdate{Holds: map[string]*state.Hold{change.Name: nil}}, nil
		}
		next := former
		if recordsOwner {
			next.Owner, next.Checkpoint, next.Submitted = change.Owner, change.Checkpoint, change.Submitted
		}
		switch {
		case !m.Group.Reached(raftnode.Version4):
		case by == byJob || change.Account != "":
			next.Account, next.ByOperator = change.Account, false
		case !exists:
			next.ByOperator = true
		}
		if !exists || !former.Position.Equal(position) {
			next.Position, next.Moved = position, time.Now().UTC().Truncate(time.Second)
		} else if next.Owner == former.Owner && next.Checkpoint == former.Checkpoint && next.Submitted == former.Submitted &&
			next.Account == former.Account && next.ByOperator == former.ByOperator {
			return nil, nil
		}
		growth := len(position.String()) - len(former.Position.String())
		if !exists && len(registry.Holds) >= maxHolds || growth > 0 && holdsBytes(registry)+growth > maxHoldsBytes {
			return nil, types.Conflict("the cluster takes %d holds, with %d MiB of GTID sets in all; remove those of abandoned jobs with `binraft hold delete`", maxHolds, maxHoldsBytes>>20)
		}
		return &state.RegistryUpdate{Holds: map[string]*state.Hold{change.Name: &next}}, nil
	})
}

// mayUse tells whether an account may see and change a hold. A submitted job has the account "", and only an operator can submit one.
// A hold from before accounts, or of a deleted one, is still guarded by its owner.
func (m *Manager) mayUse(hold state.Hold, account string) bool {
	_, stillThere := m.History.State.Settings().Users[hold.Account]
	return account == "" || hold.Account == account || !hold.ByOperator && !hold.Submitted && !stillThere
}

func holdsBytes(registry *state.Registry) (total int) {
	for _, hold := range registry.Holds {
		total += len(hold.Position.String())
	}
	return total
}

// DeleteHold removes a hold. A job that still runs makes it again.
func (m *Manager) DeleteHold(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return m.commit(ctx, types.HoldChange{Name: name, MustExist: true}, byOperator)
}
