package cutover

import (
	"context"
	"errors"
	"fmt"

	"binraft/applier/checkpoint"
	"binraft/applier/cluster"
	"binraft/applier/jobfile"
	"binraft/applier/mysqlwrite"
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
	if err := checkSwitch(ctx, c.options.Switch); err != nil {
		return err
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
	return c.warnOfWriters(ctx)
}

// warnOfWriters names the other jobs that write to a source, unless they are cut over. Only one of a job's shards has its checkpoint.
func (c *cutover) warnOfWriters(ctx context.Context) error {
	writers, retired := make([][]source.Row, len(c.gates)), map[string]bool{}
	for place, g := range c.gates {
		err := with(ctx, g.url, func(conn *source.Bulk) error {
			// A server that no job writes to has no such table.
			writers[place], _ = conn.Query("SELECT DISTINCT job FROM binraft.checkpoints WHERE job != " + source.Quote(c.job.Name))
			for _, writer := range writers[place] {
				if state, _ := checkpoint.LoadProgress(ctx, mysqlwrite.StoreOn(conn, writer["job"])); state != nil && state.Phase == checkpoint.CutOver {
					retired[writer["job"]] = true
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for place, g := range c.gates {
		for _, writer := range writers[place] {
			if !retired[writer["job"]] {
				c.log.Warnf("job %s writes to %s, and passes the guards: if it writes this job's tables, stop it first", writer["job"], g.url)
			}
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
