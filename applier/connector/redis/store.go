package redis

import (
	"context"
	"errors"
	"fmt"

	goredis "github.com/redis/go-redis/v9"

	"binraft/applier/endpoint"
)

// A checkpoint is the hash storePrefix + job. Its fields are epoch, had (the epoch
// that the latest claim came with), requests, and documentPrefix + name for each document.
const (
	storePrefix    = "binraft:job:"
	documentPrefix = "doc:"
)

// Each script returns an epoch. One that writes starts with #!lua, so that a
// Redis that is full or read-only refuses it as a whole.
const (
	// A runner that lost the reply to its last claim may repeat it: the field had then equals its argument.
	claimScript = `#!lua
local epoch, had = tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0), tonumber(ARGV[1])
if had ~= 0 and epoch > had and redis.call('HGET', KEYS[1], 'had') ~= ARGV[1] then return 0 end
epoch = math.max(epoch, had) + 1
redis.call('HSET', KEYS[1], 'epoch', epoch, 'had', ARGV[1])
return epoch`

	saveScript = `#!lua
local epoch = tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0)
if epoch == tonumber(ARGV[1]) then
  for i = 2, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
return epoch`

	resetScript = `#!lua
local epoch = tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0) + 1
redis.call('DEL', KEYS[1])
redis.call('HSET', KEYS[1], 'epoch', epoch)
return epoch`

	epochScript = `return tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0)`

	raiseScript = `#!lua
local epoch = tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0)
if epoch ~= tonumber(ARGV[1]) then return 0 end
redis.call('HSET', KEYS[1], 'epoch', epoch + 1, 'had', 0)
return epoch + 1`
)

// swapScript replaces the field ARGV[1] if it has the value ARGV[2], and tells whether it did.
const swapScript = `#!lua
if (redis.call('HGET', KEYS[1], ARGV[1]) or '') ~= ARGV[2] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
return 1`

// Store keeps a job's checkpoint in Redis. It is an endpoint.Store.
type Store struct {
	conn *conn
	key  string
	// epoch is that of this runner's claim.
	epoch int64
}

// OpenStore connects to the Redis that holds the job's checkpoint.
func OpenStore(ctx context.Context, url endpoint.URL, jobName string) (*Store, error) {
	conn, err := connect(ctx, url)
	if err != nil {
		return nil, err
	}
	return &Store{conn: conn, key: storePrefix + jobName, epoch: -1}, nil
}

// run runs a script. If that writes, it also waits for the replicas, so that a failover does not take the checkpoint back.
func (s *Store) run(ctx context.Context, writes bool, script string, args ...any) (epoch int64, err error) {
	err = s.conn.do(ctx, func() error {
		at, reply, err := s.conn.onKey(ctx, s.key, append([]any{"EVAL", script, 1, s.key}, args...)...)
		if err != nil {
			return err
		} else if epoch, err = reply.Int64(); err != nil {
			return err
		} else if writes {
			return s.conn.replicate(ctx, at.node)
		}
		return s.conn.surveyIfDue(ctx, at.node)
	})
	return epoch, err
}

// Claim makes the caller the job's only runner.
func (s *Store) Claim(ctx context.Context, had int64) (int64, error) {
	epoch, err := s.run(ctx, true, claimScript, had)
	if err != nil {
		return 0, err
	} else if epoch == 0 {
		return 0, endpoint.ErrTakenOver
	}
	s.epoch = epoch
	return epoch, nil
}

// Load returns the documents.
func (s *Store) Load(ctx context.Context) (map[string][]byte, error) {
	return s.conn.readDocuments(ctx, s.key)
}

// Save replaces the given documents, if the claim still stands.
func (s *Store) Save(ctx context.Context, documents map[string][]byte) error {
	args := []any{s.epoch}
	for name, document := range documents {
		args = append(args, documentPrefix+name, document)
	}
	epoch, err := s.run(ctx, len(documents) > 0, saveScript, args...)
	switch {
	case err != nil:
		return err
	case epoch == 0 && s.epoch > 0:
		return fmt.Errorf("%s has lost the checkpoint %s, as by eviction or FLUSHALL: run the job again to start over, and consider setting checkpoint in its file", s.conn.url, s.key)
	case epoch != s.epoch:
		return endpoint.ErrTakenOver
	}
	return nil
}

// Reset removes the documents, and shuts out the runner.
func (s *Store) Reset(ctx context.Context) error {
	if _, err := s.run(ctx, true, resetScript); err != nil {
		return err
	}
	err := s.conn.do(ctx, func() error {
		marks, err := listMarks(ctx, s.conn, s.key+fenceSuffix, s.key+markInfix)
		if err != nil {
			return err
		}
		for _, key := range append(marks, s.key+fenceSuffix) {
			if _, _, err := s.conn.onKey(ctx, key, "DEL", key); err != nil {
				return err
			}
		}
		return nil
	})
	if goredis.IsPermissionError(err) {
		return nil // such an account has written no fence
	}
	return err
}

// Close closes the connection.
func (s *Store) Close() { s.conn.close() }

// Epoch implements endpoint.Epochs.
func (s *Store) Epoch(ctx context.Context) (int64, error) { return s.run(ctx, false, epochScript) }

// Raise implements endpoint.Epochs.
func (s *Store) Raise(ctx context.Context, seen int64) (bool, error) {
	epoch, err := s.run(ctx, true, raiseScript, seen)
	return epoch != 0, err
}

// ReadRequests implements endpoint.RequestSlot.
func (s *Store) ReadRequests(ctx context.Context) (document []byte, err error) {
	err = s.conn.do(ctx, func() error {
		_, reply, err := s.conn.onKey(ctx, s.key, "HGET", s.key, endpoint.RequestsDocument)
		if errors.Is(err, goredis.Nil) {
			return nil
		} else if err != nil {
			return err
		}
		text, err := reply.Text()
		document = []byte(text)
		return err
	})
	return document, err
}

// SwapRequests implements endpoint.RequestSlot.
func (s *Store) SwapRequests(ctx context.Context, was, next []byte) (bool, error) {
	swapped, err := s.run(ctx, true, swapScript, endpoint.RequestsDocument, string(was), next)
	return swapped == 1, err
}
