package node

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"binraft/internal/admin"
	"binraft/internal/clock"
	"binraft/internal/gtid"
	"binraft/internal/retention"
	"binraft/internal/state"
	"binraft/internal/subscription"
)

const (
	maxHolds = 1000
	// These bound the text of one hold's position, and of all together.
	maxHoldBytes, maxHoldsBytes = 64 << 10, 2 << 20
	// relayTimeout ends before a job stops waiting for this member.
	relayTimeout, relayPoll = 3 * time.Second, 20 * time.Millisecond
)

// Holds lists the positions that retention keeps history for.
func (m *member) Holds(ctx context.Context) ([]admin.Hold, error) {
	holds, files := m.state.Ledger().Holds, m.state.Files()
	unserved, _ := m.history.Unserved(ctx) // an archive that fails serves nothing
	listed := []admin.Hold{}
	for _, name := range slices.Sorted(maps.Keys(holds)) {
		hold := holds[name]
		described := admin.Hold{Name: name, GTIDSet: hold.Position.String(), MovedAt: hold.Moved, Missing: unserved.Subtract(hold.Position).String()}
		if first := retention.Needs(files, hold.Position); first >= 0 {
			described.File, described.Bytes = files[first].Name(), retention.Bytes(files[first:])
		}
		listed = append(listed, described)
	}
	return listed, nil
}

// SetHold creates or moves a hold.
func (m *member) SetHold(ctx context.Context, name, gtidSet string) error {
	if err := checkHoldName(name); err != nil {
		return err
	}
	return m.MoveHold(ctx, name, &gtidSet)
}

func checkHoldName(name string) error {
	if err := admin.CheckHoldName(name); err != nil {
		return admin.Invalid("the hold's name: %v", err)
	}
	if strings.HasPrefix(name, subscription.Prefix) {
		return admin.Invalid("holds whose names start with %q belong to subscriptions, and go with `binraft subscription delete`", subscription.Prefix)
	}
	return nil
}

// MoveHold creates or moves a hold of any name, or with nil removes it. What changes nothing makes no entry.
func (m *member) MoveHold(ctx context.Context, name string, gtidSet *string) error {
	if gtidSet == nil {
		return ignoreNotFound(m.removeHold(ctx, name))
	}
	if len(*gtidSet) > maxHoldBytes {
		return admin.Invalid("the hold's GTID set is over the limit of %d KiB", maxHoldBytes>>10)
	}
	position, err := gtid.Parse(*gtidSet)
	if err != nil {
		return admin.Invalid("the hold's GTID set: %v", err)
	}
	return m.Amend(ctx, func(ledger *state.Ledger) (*state.Amendment, error) {
		former, exists := ledger.Holds[name]
		if exists && former.Position.Equal(position) {
			return nil, nil
		}
		growth := len(position.String()) - len(former.Position.String())
		if !exists && len(ledger.Holds) >= maxHolds || growth > 0 && holdsBytes(ledger)+growth > maxHoldsBytes {
			return nil, admin.Conflict("the cluster takes %d holds, with %d MiB of GTID sets in all; remove those of abandoned jobs with `binraft hold delete`", maxHolds, maxHoldsBytes>>20)
		}
		return &state.Amendment{Holds: map[string]*state.Hold{name: {Position: position, Moved: time.Now().UTC().Truncate(time.Second)}}}, nil
	})
}

func holdsBytes(ledger *state.Ledger) (total int) {
	for _, hold := range ledger.Holds {
		total += len(hold.Position.String())
	}
	return total
}

// DeleteHold removes a hold. A job that still runs makes it again.
func (m *member) DeleteHold(ctx context.Context, name string) error {
	if err := checkHoldName(name); err != nil {
		return err
	}
	return m.removeHold(ctx, name)
}

func (m *member) removeHold(ctx context.Context, name string) error {
	return m.Amend(ctx, func(ledger *state.Ledger) (*state.Amendment, error) {
		if _, exists := ledger.Holds[name]; !exists {
			return nil, admin.NotFound("the cluster has no hold named %.80q; `binraft hold list` shows them", name)
		}
		return &state.Amendment{Holds: map[string]*state.Hold{name: nil}}, nil
	})
}

// holder is the leader: this member, or a client of another.
type holder interface {
	SetHold(ctx context.Context, name, gtidSet string) error
	DeleteHold(ctx context.Context, name string) error
}

// relay repeats a call until a leader has answered it, which does no harm to a hold.
func (m *member) relay(ctx context.Context, call func(context.Context, holder) error) error {
	ctx, cancel := context.WithTimeout(ctx, relayTimeout)
	defer cancel()
	for {
		err := errNoLeader
		if url, local := m.Leader(); local {
			err = call(ctx, m)
		} else if url != "" {
			err = call(ctx, admin.NewClient(url, m.config.Token, &m.network.adminDialer).Routine())
		}
		status := admin.StatusOf(err)
		if err == nil || status != 0 && status < http.StatusInternalServerError || clock.Sleep(ctx, relayPoll) != nil {
			return err
		}
	}
}

// Hold is SetHold on any member.
func (m *member) Hold(ctx context.Context, name, gtidSet string) error {
	return m.relay(ctx, func(ctx context.Context, leader holder) error { return leader.SetHold(ctx, name, gtidSet) })
}

// Release is DeleteHold on any member, and content if the hold is gone already.
func (m *member) Release(ctx context.Context, name string) error {
	return ignoreNotFound(m.relay(ctx, func(ctx context.Context, leader holder) error { return leader.DeleteHold(ctx, name) }))
}

func ignoreNotFound(err error) error {
	if admin.StatusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}
