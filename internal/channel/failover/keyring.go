package failover

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/storage"
)

const (
	keyFile = "failover"
	// unusedKeyLife is how long a key waits for its record, in a cluster that has a leader.
	unusedKeyLife = time.Minute
)

// keyring is a member's file of keys. A quorum has a key on disk before its record is proposed, so
// every later leader can get it. There are several keys only while requests race to begin a failover.
type keyring struct {
	log    *storage.Log
	peers  peers
	logger *logrus.Entry

	mu   sync.Mutex
	keys []key
	// waitingSince is when a key last came, or the member last knew no leader.
	waitingSince time.Time
}

func newKeyring(log *storage.Log, others peers, logger *logrus.Entry) *keyring {
	r := &keyring{log: log, peers: others, logger: logger, waitingSince: time.Now()}
	if err := storage.ReadJSON(log, keyFile, &r.keys); err != nil && !errors.Is(err, fs.ErrNotExist) {
		logger.WithError(errors.Join(err, r.save(nil))).Warn("the failover's key cannot be read; another member will be asked for it")
	}
	return r
}

func (r *keyring) save(keys []key) (err error) {
	if len(keys) == 0 {
		err = r.log.RemoveMeta(keyFile)
	} else {
		err = storage.WriteJSON(r.log, keyFile, keys)
	}
	if err == nil {
		r.keys = keys
	}
	return err
}

func (r *keyring) get(id string) (key, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if at := slices.IndexFunc(r.keys, func(k key) bool { return k.ID == id }); at >= 0 {
		return r.keys[at], true
	}
	return key{}, false
}

func (r *keyring) add(k key) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waitingSince = time.Now()
	others := slices.DeleteFunc(slices.Clone(r.keys), func(held key) bool { return held.ID == k.ID })
	return r.save(append(others, k))
}

// share returns when a quorum has the key on disk.
func (r *keyring) share(ctx context.Context, k key) error {
	failures := r.add(k)
	lacking := r.peers.raft.Status().Membership.Quorum()
	if failures == nil {
		lacking--
	}
	for answers := r.peers.askAll(ctx, peerRequest{Keep: &k}); lacking > 0; {
		answer, more := <-answers
		if !more {
			return types.Unavailable("the failover has not begun, as no quorum could store its key: %v", failures)
		}
		if failures = errors.Join(failures, answer.err); answer.err == nil && answer.voter {
			lacking--
		}
	}
	return nil
}

// fetch returns a key from this member's file, or else from another's.
func (r *keyring) fetch(ctx context.Context, id string) (key, error) {
	if k, held := r.get(id); held {
		return k, nil
	}
	for answer := range r.peers.askAll(ctx, peerRequest{KeyID: id}) {
		if answer.Key != nil {
			return *answer.Key, r.add(*answer.Key)
		}
	}
	return key{}, errors.New("no member within reach has the key to the failover's passwords")
}

// prune deletes the keys that no failover will use. record is the latest that this member has applied, or nil.
func (r *keyring) prune(record *state.Failover, knowsLeader bool, now time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !knowsLeader {
		r.waitingSince = now
	}
	kept := slices.DeleteFunc(slices.Clone(r.keys), func(k key) bool {
		if record.Active() && record.KeyID == k.ID {
			return false
		}
		return record != nil && record.Revision > k.Revision || now.Sub(r.waitingSince) > unusedKeyLife
	})
	if len(kept) == len(r.keys) {
		return nil
	}
	return r.save(kept)
}

// maintain has this member hold the key of the failover under way, and no other, until ctx ends.
func (r *keyring) maintain(ctx context.Context, replicated *state.State) {
	for ctx.Err() == nil {
		settings, changed := replicated.WatchSettings()
		record := settings.Failover
		if record.Active() && record.KeyID != "" {
			_, _ = r.fetch(ctx, record.KeyID) // the leader reports it, if it fails there too
		}
		if err := r.prune(record, r.peers.raft.Status().Leader != 0, time.Now()); err != nil {
			r.logger.WithError(err).Warn("the key of an ended failover could not be deleted yet")
		}
		select {
		case <-changed:
		case <-time.After(clock.UntilBeat(peerInterval)):
		case <-ctx.Done():
		}
	}
}
