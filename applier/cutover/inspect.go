package cutover

import (
	"context"
	"errors"
	"fmt"

	"binraft/applier/cluster"
	"binraft/applier/jobfile"
	"binraft/internal/source"
)

// inspect refuses what cannot be cut over, before anything is changed.
func (c *cutover) inspect(ctx context.Context) error {
	for _, target := range c.job.Targets {
		if url := target.Shards[0]; url.Scheme != "mysql" {
			return fmt.Errorf("%s is not MySQL: only a job whose targets all are can be cut over", url)
		}
	}
	if c.job.Mode == jobfile.ModeFull {
		return errors.New("a job that only copies cannot be cut over: it needs source.binlog, and mode all or incremental")
	}
	if err := c.requirePrimaries(ctx); err != nil {
		return err
	}
	for place := range c.job.Sources {
		g := newGate(c.job, place)
		c.gates = append(c.gates, g)
		err := with(ctx, g.url, func(conn *source.Bulk) error {
			if err := g.probe(conn); err != nil {
				return err
			}
			// A server that no job writes to has no such table.
			others, _ := conn.Query("SELECT DISTINCT job FROM binraft.checkpoints WHERE job != " + source.Quote(c.job.Name))
			for _, other := range others {
				c.log.Warnf("job %s writes to %s, and passes the guards: if it writes this job's tables, stop it first", other["job"], g.url)
			}
			closed, _, err := g.state(conn)
			if closed {
				return fmt.Errorf(`%s refuses writes since an earlier cutover of this job: if that one did not switch, "binraft job cutover --thaw" undoes it`, g.url)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *cutover) requirePrimaries(ctx context.Context) error {
	for _, from := range c.job.Sources {
		info, err := cluster.Describe(ctx, from.Binlog.Endpoints())
		if err != nil {
			return err
		}
		if err := with(ctx, from.URL, func(conn *source.Bulk) error { return requirePrimary(conn, info) }); err != nil {
			return err
		}
	}
	return nil
}

func requirePrimary(conn *source.Bulk, info cluster.Info) error {
	const advice = "a cutover has to stop the writes where they are made, so point source.url at the primary"
	id, err := conn.Value("@@server_uuid")
	if err != nil {
		return err
	}
	if info.SourceUUID != "" && info.SourceUUID != id {
		return fmt.Errorf("%s is a replica or a former primary, as the cluster follows %s: %s", conn.Addr(), info.SourceAddr, advice)
	}
	access, err := conn.Access()
	if err == nil && access.ReadOnly {
		return fmt.Errorf("%s is read-only, as a replica is: %s", conn.Addr(), advice)
	} else if err != nil {
		return err
	}
	// Seeing the channels takes REPLICATION CLIENT, without which the two tests above have to do.
	if channels, err := conn.Channels(); err == nil {
		for _, channel := range channels {
			if channel.Receiving && channel.Applying {
				return fmt.Errorf("%s is a replica of %s: %s", conn.Addr(), channel.Addr, advice)
			}
		}
	}
	return nil
}
