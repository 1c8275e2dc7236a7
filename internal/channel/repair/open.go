package repair

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/internal/clock"
	"binraft/raftnode"
	"binraft/storage"
)

// startWait is how long a member that cannot start waits for others, which may be starting too.
const startWait, startRetryDelay = 15 * time.Second, 250 * time.Millisecond

// Open is storage.Open, but it first repairs what would keep the member from starting.
func Open(ctx context.Context, dir string, options storage.Options, client *raftnode.Client, logger *logrus.Entry) (*storage.Log, *Repairer, error) {
	r := &Repairer{logger: logger, roundEnded: make(chan struct{})}
	// A directory without an identity has no peers, and the caller refuses one that cannot be read.
	identity, _ := raftnode.LoadIdentity(storage.MetaOnly(dir, options))
	peers := Peers{Client: client, Self: identity.Name, Membership: func() raftnode.Membership { return identity.Membership }}
	deadline := time.Now().Add(startWait)
	mayRetry := func() bool {
		return len(identity.Membership.Members) > 1 && time.Now().Before(deadline) && clock.Sleep(ctx, startRetryDelay) == nil
	}
	if err := r.open(ctx, dir, options, peers, mayRetry); err != nil {
		return nil, nil, err
	}
	// Raft stops at damage in what it replays, which can be more than Open checks.
	if r.log.ScrubFrom(ctx, r.log.Checkpoint().Index+1, 0) != nil {
		for !r.repairAll(ctx, peers) {
			if !mayRetry() {
				break
			}
		}
	}
	return r.log, r, nil
}

func (r *Repairer) open(ctx context.Context, dir string, options storage.Options, peers Peers, mayRetry func() bool) (err error) {
	var repaired storage.DamageError
	for {
		r.log, err = storage.Open(dir, options)
		damage, damaged := errors.AsType[*storage.DamageError](err)
		if !damaged {
			return err
		} else if *damage == repaired {
			return unrepaired(damage, errors.New("the disk does not keep what is written there"))
		}
		_, from, err := peers.try(func(fetch storage.Fetch) (int, error) { return storage.RepairClosed(ctx, dir, options, fetch) })
		if err == nil {
			repaired = *damage
			r.record(damage, from)
		} else if errors.Is(err, storage.ErrUnrepairable) || !mayRetry() {
			return unrepaired(damage, err)
		}
	}
}
