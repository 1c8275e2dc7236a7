package redis

import (
	"context"
	"fmt"
	"time"
)

const (
	// replicaPatience is how long a replica that has kept up so far may take. stalledPatience is for one that has not.
	replicaPatience, stalledPatience = time.Second, 10 * time.Millisecond
	// surveyInterval is how often the sentinels or a cluster's master are asked what has changed.
	surveyInterval = 3 * time.Second
)

// replicas is what a connection knows of its master's.
type replicas struct {
	// healthy counts those that a failover could promote, as of surveyed. Of those, stalled did not confirm the last write in time.
	healthy, stalled int
	surveyed         time.Time
}

func (r *replicas) set(healthy int) {
	r.stalled, r.healthy, r.surveyed = max(0, r.stalled-max(0, r.healthy-healthy)), healthy, time.Now()
}

// replicate waits until the replicas have all that n was sent. One that does not answer is waited for once, and not again
// until it has caught up. Should it be promoted meanwhile, its mark shows what it lacks.
func (c *conn) replicate(ctx context.Context, n *node) error {
	if err := c.surveyIfDue(ctx, n); err != nil || n.replicas.healthy == 0 {
		return err
	}
	r := &n.replicas
	wanted := r.healthy - r.stalled
	confirmed, err := n.Wait(ctx, wanted, replicaPatience).Result()
	if err == nil && r.stalled > 0 && int(confirmed) >= wanted {
		confirmed, err = n.Wait(ctx, r.healthy, stalledPatience).Result()
	}
	if err != nil {
		return fmt.Errorf("WAIT on %s: %w", n.addr, err)
	}
	if r.stalled = max(0, r.healthy-int(confirmed)); int(confirmed) >= wanted {
		return nil
	}
	// The replica may have become the master.
	if err := c.survey(ctx, n); err != nil {
		return err
	}
	if c.log != nil {
		c.log.Warnf("only %d of %d replicas of %s have confirmed the job's writes within %s, so it goes on without the others", confirmed, wanted, n.addr, replicaPatience)
	}
	return nil
}

func (c *conn) surveyIfDue(ctx context.Context, n *node) error {
	if time.Since(n.replicas.surveyed) < surveyInterval {
		return nil
	}
	return c.survey(ctx, n)
}

// survey counts a master's replicas, and fails if it is a master no more. One that Sentinel has replaced may not know it, and still take writes.
func (c *conn) survey(ctx context.Context, n *node) error {
	switch {
	case c.slots != nil:
		view, err := viewOf(ctx, n)
		if err != nil {
			return err
		} else if !view.isMaster {
			return fmt.Errorf("%s is no longer a master", n.addr)
		}
		n.replicas.set(view.replicas)
	case c.sentinels != nil:
		view, err := c.sentinels.master(ctx)
		switch {
		case err != nil:
			view.replicas = n.replicas.healthy // the master serves on while its sentinels are away
		case view.promoting:
			return errPromoting
		case view.addr != n.addr:
			return fmt.Errorf("the sentinels have replaced the master %s with %s", n.addr, view.addr)
		}
		n.replicas.set(view.replicas)
	}
	return nil
}
