package redis

import "context"

const (
	epochScript = `return tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0)`

	raiseScript = `#!lua
local epoch = tonumber(redis.call('HGET', KEYS[1], 'epoch') or 0)
if epoch ~= tonumber(ARGV[1]) then return 0 end
redis.call('HSET', KEYS[1], 'epoch', epoch + 1, 'had', 0)
return epoch + 1`
)

// Epoch implements endpoint.Epochs.
func (s *Store) Epoch(ctx context.Context) (int64, error) { return s.run(ctx, epochScript) }

// Raise implements endpoint.Epochs.
func (s *Store) Raise(ctx context.Context, seen int64) (bool, error) {
	epoch, err := s.run(ctx, raiseScript, seen)
	return epoch != 0, err
}
