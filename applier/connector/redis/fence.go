package redis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"binraft/applier/endpoint"
)

// fenceSuffix follows the checkpoint's key in that of a hash with a token for each target, and the names of its marks.
// No job's name has a #.
const fenceSuffix = "#writers"

// errFenced is retryable: the job's next claim tells a takeover from a key that was evicted.
var errFenced = errors.New("another runner has begun to write, or the key that tells so is gone")

// fence lets a connection write only while the token that it set is in place.
// In a cluster the token is in each master's mark, as a master cannot read another's keys.
type fence struct{ key, field, token string }

// connectWriter connects, and shuts out the job's earlier writers of the target. Marks is nil for a target that keeps none.
func connectWriter(ctx context.Context, settings endpoint.WriterSettings) (*conn, endpoint.Marks, error) {
	c, err := connect(ctx, settings.URL)
	if err != nil {
		return nil, nil, err
	}
	c.log = settings.Log
	single := c.slots == nil && c.sentinels == nil
	// A single server that has the checkpoint loses it along with the data.
	marked := !single || !settings.Policy.Checkpoint.IsZero() || settings.Target+settings.Shard > 0
	// A late delete from a cache that its application fills costs only a miss.
	harmless := settings.Claim == nil || settings.Options.Cache == "delete"
	if harmless && !marked {
		return c, nil, nil
	}
	f := &fence{key: storePrefix + settings.Job + fenceSuffix, field: fmt.Sprintf("%d.%d", settings.Target, settings.Shard), token: rand.Text()}
	mark := storePrefix + settings.Job + markInfix + f.field
	err = c.do(ctx, func() error {
		if c.slots != nil {
			return f.raiseInCluster(ctx, c, mark)
		}
		n := c.nodes[c.masters[0]]
		if marked {
			if _, err := c.readHash(ctx, mark); err != nil {
				return err
			}
			n.mark = mark
		}
		return f.raise(ctx, n)
	})
	switch denied := goredis.IsPermissionError(err); {
	case err == nil && marked:
		c.fence = f
		return c, marksOf(c), nil
	case err == nil:
		c.fence = f
	case denied && marked:
		err = fmt.Errorf("%w: the job needs the keys ~%s%s* to notice what a failover or a restart has lost", err, storePrefix, settings.Job)
	case denied && harmless:
		err = nil
	case denied:
		c.claim, err = settings.Claim, settings.Claim.AwaitSole(ctx)
	}
	if err != nil {
		c.close()
		return nil, nil, err
	}
	return c, nil, nil
}

func (f *fence) raise(ctx context.Context, n *node) error {
	fields := []any{f.field, f.token}
	if n.mark != "" {
		fields = append(fields, n.mark, "")
	}
	if err := n.HSet(ctx, f.key, fields...).Err(); err != nil {
		return err
	}
	return f.watch(ctx, n)
}

// raiseInCluster takes the token out of every mark that an earlier writer may use, and gives each master a mark with the new one.
// A writer lists a mark before it uses it, so none is missed, however the slots have moved since.
func (f *fence) raiseInCluster(ctx context.Context, c *conn, prefix string) error {
	earlier, err := listMarks(ctx, c, f.key, prefix+"{")
	if err != nil {
		return err
	}
	for _, mark := range earlier {
		if _, _, err := c.onKey(ctx, mark, "HDEL", mark, tokenField); err != nil {
			return err
		}
	}
	for _, addr := range c.masters {
		if err := f.place(ctx, c, addr, prefix); err != nil {
			return err
		}
	}
	return nil
}

// place finds a hash tag that puts a mark on a master, in a slot that is not leaving it.
func (f *fence) place(ctx context.Context, c *conn, addr, prefix string) error {
	// The numbers below this reach every slot.
	const tags = 110_000
	n, err := c.node(ctx, addr)
	if err != nil {
		return err
	}
	for tag := range tags {
		mark := prefix + "{" + strconv.Itoa(tag) + "}"
		if c.slots[slotOf(mark)] != addr {
			continue
		} else if _, _, err := c.onKey(ctx, f.key, "HSET", f.key, mark, ""); err != nil {
			return err
		}
		err := n.HSet(ctx, mark, tokenField, f.token).Err()
		if _, leaving := goredis.IsAskError(err); !leaving {
			n.mark = mark
			return err
		}
	}
	return fmt.Errorf("all slots of %s are moving; if that is stuck, run `redis-cli --cluster fix`", addr)
}

// listMarks returns the names of marks in the fence's hash that have a prefix. The caller is inside do.
func listMarks(ctx context.Context, c *conn, key, prefix string) (names []string, err error) {
	fields, err := c.readHash(ctx, key)
	for name := range fields {
		if strings.HasPrefix(name, prefix) {
			names = append(names, name)
		}
	}
	return names, err
}

// watch makes the session's next EXEC fail unless the token is still in place then.
func (f *fence) watch(ctx context.Context, session *node) error {
	var token *goredis.StringCmd
	_, err := session.Pipelined(ctx, func(pipe goredis.Pipeliner) error {
		pipe.Do(ctx, "UNWATCH")
		pipe.Do(ctx, "WATCH", f.key)
		token = pipe.HGet(ctx, f.key, f.field)
		return nil
	})
	if errors.Is(err, goredis.Nil) || err == nil && token.Val() != f.token {
		return errFenced
	}
	return err
}
