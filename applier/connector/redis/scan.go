package redis

import (
	"context"
	"slices"
)

// unlinkAll deletes the keys that match a glob and a test, on every master.
//
// A key escapes a pass if it moves from a master that is yet to be scanned to one that has been. So a pass
// is enough only if no slot was moving, and two are if no slot has moved twice.
func (c *conn) unlinkAll(ctx context.Context, glob string, fits func(key string) bool) error {
	before, err := c.placement(ctx)
	if err != nil {
		return err
	}
	for earlier := placement(nil); ; {
		for _, addr := range c.masters {
			if err := c.unlinkOn(ctx, addr, glob, fits); err != nil {
				return err
			}
		}
		after, err := c.placement(ctx)
		if err != nil || atRest(before, after) || earlier != nil && movedOnce(earlier, before, after) {
			return err
		}
		earlier, before = before, after
	}
}

func (c *conn) unlinkOn(ctx context.Context, addr, glob string, fits func(key string) bool) error {
	for cursor := uint64(0); ; {
		var found []string
		if err := c.do(ctx, func() (err error) {
			found, cursor, err = c.nodes[addr].Scan(ctx, cursor, glob, maxCommands).Result()
			return err
		}); err != nil {
			return err
		}
		var commands [][]any
		for _, key := range found {
			if fits(key) {
				commands = append(commands, []any{"UNLINK", key})
			}
		}
		if err := c.write(ctx, commands); err != nil || cursor == 0 {
			return err
		}
	}
}

// placement has, for each slot, the masters that may have keys of it, by their places in conn.masters.
type placement [][]int

// placement is nil unless the target is a cluster. It fails if keys may be on a master that the connection does not have.
func (c *conn) placement(ctx context.Context) (p placement, err error) {
	if c.slots == nil {
		return nil, nil
	}
	p, views := make(placement, slotCount), make([]nodeView, len(c.masters))
	return p, c.do(ctx, func() error {
		if err := c.eachMaster(ctx, func(i int, n *node) (err error) {
			views[i], err = viewOf(ctx, n)
			return err
		}); err != nil {
			return err
		}
		for i, view := range views {
			for _, id := range view.exportsTo {
				if !slices.ContainsFunc(views, func(other nodeView) bool { return other.id == id }) {
					return errNewMaster
				}
			}
			for _, held := range view.holds {
				for slot := held.first; slot <= held.last; slot++ {
					p[slot] = append(p[slot], i)
				}
			}
		}
		for slot, holders := range p {
			if len(holders) == 0 && c.slots[slot] != "" {
				return errUnsettled
			}
		}
		return nil
	})
}

func atRest(before, after placement) bool {
	return slices.EqualFunc(before, after, func(was, now []int) bool { return len(was) <= 1 && slices.Equal(was, now) })
}

// movedOnce tells that each slot has at most gone from one master to one other.
func movedOnce(first, second, third placement) bool {
	for slot := range first {
		holders := slices.Concat(first[slot], second[slot], third[slot])
		slices.Sort(holders)
		count := len(slices.Compact(holders))
		returned := count == 2 && len(first[slot]) == 1 && slices.Equal(first[slot], third[slot])
		if count > 2 || returned {
			return false
		}
	}
	return true
}
