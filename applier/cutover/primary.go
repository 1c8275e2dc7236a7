package cutover

import (
	"context"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/applier/connector/mysql/cluster"
	"binraft/applier/jobfile"
	"binraft/internal/mysql/client"
)

func (c *cutover) requirePrimaries(ctx context.Context) error {
	for _, from := range c.job.Sources {
		if err := with(ctx, from.URL, func(conn *client.Bulk) error { return requirePrimary(ctx, conn, from) }); err != nil {
			return err
		}
	}
	return nil
}

func requirePrimary(ctx context.Context, conn *client.Bulk, from jobfile.Source) error {
	const advice = "a cutover has to stop the writes where they are made, so point source.url at the primary"
	info, err := cluster.Describe(ctx, from.Binlog.Endpoints())
	if err != nil {
		return err
	}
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
	channels, err := conn.Channels()
	if client.ErrorCode(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		// The preflight refuses that, with the grant.
		return nil
	}
	for _, channel := range channels {
		// Replicated rows fire no trigger, so no guard stops them.
		if channel.Receiving || channel.Applying {
			return fmt.Errorf("%s is a replica of %s: %s, or stop its replication", conn.Addr(), channel.Addr, advice)
		}
	}
	return err
}
