package binlogserver

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/internal/clock"
)

const syncRetry = 100 * time.Millisecond

// finish is called when a non-blocking dump has sent all that the member holds. The client takes
// EOF to mean that there is no more, so the first call catches up with the cluster, and the dump reads on.
func (d *dump) finish() error {
	if d.caughtUp {
		return errors.Join(io.EOF, d.out.eof())
	}
	if err := d.out.flush(); err != nil {
		return err
	}
	if err := d.syncThroughElection(); err != nil {
		// Clients know this code as one to try again after.
		return mysql.NewError(mysql.ER_LOCK_WAIT_TIMEOUT,
			"This member has sent all that it holds, but the cluster may have more; read from a member that is in touch with a quorum: "+err.Error())
	}
	d.caughtUp = true
	return nil
}

func (d *dump) syncThroughElection() error {
	ctx, cancel := context.WithTimeout(d.session.ctx, syncTimeout)
	defer cancel()
	for cluster := d.session.server.config.Cluster; ; {
		if err := cluster.Sync(ctx); err == nil || cluster.CutOff() > syncTimeout || clock.Sleep(ctx, syncRetry) != nil {
			return err
		}
	}
}
