package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"binraft/internal/clock"
)

// A key that is redirected this often is between nodes that disagree, so the job starts over after a pause.
const mostRedirects, redirectPause = 16, 5 * time.Millisecond

var errUnsettled = errors.New("the cluster's nodes disagree on who has a slot")

// route is the master to which a key's commands go. Asking tells that it is only importing the key's slot.
type route struct {
	*node
	asking bool
}

// do sends one command.
func (r route) do(ctx context.Context, args ...any) *goredis.Cmd {
	if !r.asking {
		return r.Do(ctx, args...)
	}
	pipe := r.Pipeline()
	pipe.Do(ctx, "ASKING")
	command := pipe.Do(ctx, args...)
	if _, err := pipe.Exec(ctx); err != nil && command.Err() == nil {
		command.SetErr(err)
	}
	return command
}

// onKey sends one command to the master that has its key, and follows the key if its slot is moving. The caller is inside do.
func (c *conn) onKey(ctx context.Context, key string, args ...any) (at route, reply *goredis.Cmd, err error) {
	if at.node, err = c.masterOf(ctx, key); err != nil {
		return at, nil, err
	}
	for try := range mostRedirects {
		reply = at.do(ctx, args...)
		if addr, ask := goredis.IsAskError(reply.Err()); ask && c.slots != nil {
			at.asking = true
			at.node, err = c.node(ctx, at.resolve(addr))
		} else if addr, moved := goredis.IsMovedError(reply.Err()); moved && c.slots != nil {
			// A master that is new may be a promoted replica, which lacks the latest writes.
			if addr = at.resolve(addr); !slices.Contains(c.masters, addr) {
				return at, nil, fmt.Errorf("slot %d has a new master, %s", slotOf(key), addr)
			}
			c.slots[slotOf(key)], at.asking = addr, false
			at.node, err = c.node(ctx, addr)
		} else if !goredis.IsTryAgainError(reply.Err()) {
			return at, reply, reply.Err()
		}
		if err == nil {
			err = clock.Sleep(ctx, time.Duration(try)*redirectPause)
		}
		if err != nil {
			return at, nil, err
		}
	}
	return at, nil, errUnsettled
}

// masterOf returns the master of a key as far as the connection knows.
func (c *conn) masterOf(ctx context.Context, key string) (*node, error) {
	if c.slots == nil {
		return c.node(ctx, c.masters[0])
	} else if addr := c.slots[slotOf(key)]; addr != "" {
		return c.node(ctx, addr)
	}
	return nil, fmt.Errorf("no master serves slot %d: see `redis-cli --cluster check`", slotOf(key))
}

// writeScript runs commands on one master if its mark KEYS[1] has the writer's token ARGV[1], and returns nil if not.
// MULTI cannot do that, as it takes the keys of only one slot. Each command is its length and its words, of which the
// second is its key. Once a command has failed, no later one of that key runs. The reply has its place, and why.
const writeScript = `#!lua flags=allow-cross-slot-keys
if redis.call('HGET', KEYS[1], 'token') ~= ARGV[1] then return false end
local failed, reply, at = {}, {}, 2
while at <= #ARGV do
  local last, key = at + tonumber(ARGV[at]), ARGV[at + 2]
  if not failed[key] then
    local result = redis.pcall(unpack(ARGV, at + 1, last))
    if type(result) == 'table' and result.err then
      failed[key] = true
      table.insert(reply, at)
      table.insert(reply, result.err)
    end
  end
  at = last + 1
end
return reply`

// refusedKey has the commands of a key, from the first that a master did not run.
type refusedKey struct {
	key      string
	commands [][]any
	cause    error
}

func keyOf(command []any) string { return command[1].(string) }

// spread runs commands on a cluster's masters, side by side, and those of each key in order. The caller is inside do.
func (c *conn) spread(ctx context.Context, commands [][]any) error {
	shares := map[*node][][]any{}
	for _, command := range commands {
		n, err := c.masterOf(ctx, keyOf(command))
		if err != nil {
			return err
		}
		shares[n] = append(shares[n], command)
	}
	refused := make([][]refusedKey, len(c.masters))
	if err := c.eachMaster(ctx, func(i int, n *node) (err error) {
		if len(shares[n]) > 0 {
			refused[i], err = c.runScript(ctx, route{node: n}, shares[n])
		}
		return err
	}); err != nil {
		return err
	}
	for _, r := range slices.Concat(refused...) {
		if err := c.follow(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// follow runs the rest of a key's commands on the master to which it has moved.
func (c *conn) follow(ctx context.Context, r refusedKey) error {
	for range mostRedirects {
		if !strings.Contains(r.cause.Error(), "non local key") {
			return fmt.Errorf("%s %.200q: %w", r.commands[0][0], r.key, r.cause)
		}
		// A script is not told where a key has gone. Its caller is, if it declares the key.
		at, _, err := c.onKey(ctx, r.key, "EVAL", "return 0", 1, r.key)
		if err != nil {
			return err
		} else if at.mark == "" {
			return errNewMaster
		}
		refused, err := c.runScript(ctx, at, r.commands)
		if len(refused) == 0 {
			return err
		}
		r = refused[0]
	}
	return errUnsettled
}

// errNewMaster tells of a master on which the job cannot keep a mark yet, or has none so far.
var errNewMaster = errors.New("a slot is moving to a new master, which the job uses once that has a slot of its own; if the move is stuck, run `redis-cli --cluster fix`")

// scriptError is a refusal that a script has passed on.
type scriptError string

func (e scriptError) Error() string { return string(e) }
func (scriptError) RedisError()     {}

func (c *conn) runScript(ctx context.Context, at route, commands [][]any) (refused []refusedKey, err error) {
	args := []any{"EVAL", writeScript, 1, at.mark, c.fence.token}
	// starts has the place of each command in ARGV, which counts from 1 at the token.
	starts := make([]int64, len(commands))
	for i, command := range commands {
		starts[i] = int64(len(args) - 3)
		args = append(append(args, len(command)), command...)
	}
	failures, err := at.do(ctx, args...).Slice()
	if errors.Is(err, goredis.Nil) {
		return nil, errFenced
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", at.addr, err)
	}
	for i := 0; i+1 < len(failures); i += 2 {
		start, _ := failures[i].(int64)
		first, found := slices.BinarySearch(starts, start)
		if !found {
			return nil, fmt.Errorf("%s reports a command that it was not sent", at.addr)
		}
		r := refusedKey{key: keyOf(commands[first]), cause: scriptError(fmt.Sprint(failures[i+1]))}
		r.commands = slices.DeleteFunc(slices.Clone(commands[first:]), func(command []any) bool { return keyOf(command) != r.key })
		refused = append(refused, r)
	}
	return refused, nil
}
