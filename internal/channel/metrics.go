package channel

import (
	"cmp"
	"context"
	"errors"
	"time"

	"binraft/api/types"
	"binraft/internal/metrics"
	"binraft/internal/mysql/binlog"
	mysqlclient "binraft/internal/mysql/client"
)

// scrapeTimeout bounds the parts of a scrape that may wait for a quorum, another member or the archive.
const scrapeTimeout = time.Second

// Readers lists the clients that dump the binlog from this member.
func (c *Channel) Readers() []types.Slave {
	readers := []types.Slave{}
	for _, client := range c.Server.Clients() {
		if !client.Dumping {
			continue
		}
		reader := types.Slave{
			ServerID: client.ServerID, ServerUUID: client.UUID, HostName: client.Host, Port: client.Port, User: client.User,
			ConnectTime: client.Connected.UTC(), ConnectionID: client.ID, RemoteAddr: client.RemoteAddr, TLS: client.TLS, SentBytes: client.Sent,
		}
		if client.Host == mysqlclient.OwnReaderHost {
			reader.Job = client.ReportedUser
		}
		if client.File != 0 {
			reader.BinlogFile, reader.BinlogPosition = binlog.FileName(client.File), client.Offset
			reader.LagBytes = c.State.BytesAfter(client.File, client.Offset)
		}
		readers = append(readers, reader)
	}
	return readers
}

// Metrics gathers what one scrape shows. ready is the member's answer to /readyz, and ports describes its write port and read port.
func (c *Channel) Metrics(ready bool, ports func(context.Context) (types.Router, error)) metrics.Snapshot {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	router := begin(ctx, byPointer(ports))
	status, progress := c.Raft.Status(), c.State.Progress()
	_, appliedBytes := c.State.Applied()
	repairs := c.repairer.Status()
	s := metrics.Snapshot{
		Ready: ready, Raft: status, Term: c.Log.HardState().Term,
		AppliedBytes: appliedBytes, Transactions: progress.Executed.Count(), LastCommit: progress.LastTime, Damaged: repairs.Problem != nil, Repaired: repairs.Count,
		Readers: c.Readers(),
	}
	usage, diskErr := c.Log.Usage()
	if diskErr == nil {
		s.Disk = &usage
	}
	var clusterErr error
	if _, leads := c.Group.Leader(); leads {
		s.Cluster, clusterErr = c.clusterSnapshot(ctx)
	}
	if err := errors.Join(diskErr, clusterErr, router(&s.Router)); err != nil {
		s.Incomplete = true
		c.config.Logger.WithError(err).Debug("a scrape lacks a part")
	}
	return s
}

// clusterSnapshot returns what it could get, also with an error.
func (c *Channel) clusterSnapshot(ctx context.Context) (*metrics.Cluster, error) {
	holds, subscriptions, jobs := begin(ctx, c.Holds.Holds), begin(ctx, c.Subscriptions.Subscriptions), begin(ctx, c.jobsInTime)
	instances, policy := begin(ctx, c.Supervisor.Instances), begin(ctx, byPointer(c.Supervisor.Policy))
	settings := c.State.Settings()
	s := &metrics.Cluster{Source: c.Source.syncer.Status(), Halted: settings.Syncer.Halted != "", Paused: c.Source.syncer.Paused(), FailingOver: settings.Failover.Active()}
	if settings.Failover != nil {
		s.LastAutomaticFailover = settings.Failover.CooldownFrom
	}
	var retentionErr error
	s.Retention, retentionErr = c.Retention.Retention(ctx)
	return s, errors.Join(retentionErr, holds(&s.Holds), subscriptions(&s.Subscriptions), jobs(&s.Jobs), instances(&s.Instances), policy(&s.Policy))
}

// jobsInTime gives up on a silent member early, so that the jobs of the others still make it into the scrape.
func (c *Channel) jobsInTime(ctx context.Context) ([]types.Job, error) {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout/2)
	defer cancel()
	return c.Jobs.Jobs(ctx)
}

// byPointer lets a part that is left out be told from one whose values are zero.
func byPointer[T any](get func(context.Context) (T, error)) func(context.Context) (*T, error) {
	return func(ctx context.Context) (*T, error) {
		value, err := get(ctx)
		return &value, err
	}
}

// begin starts get, and returns a function that waits for its value until ctx ends.
// A context alone would not do: get may be waiting for a lock that is held across a commit.
func begin[T any](ctx context.Context, get func(context.Context) (T, error)) (await func(into *T) error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = get(ctx)
		done <- cmp.Or(err, ctx.Err())
	}()
	return func(into *T) error {
		// A value that came in time counts, even if another part has used up the time since.
		if len(done) == 0 {
			select {
			case err := <-done:
				done <- err
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		err := <-done
		if err == nil {
			*into = value
		}
		return err
	}
}
