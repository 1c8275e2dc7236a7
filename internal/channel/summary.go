package channel

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/retention"
	"binraft/internal/channel/state"
	mysqlclient "binraft/internal/mysql/client"
)

// Summary describes the channel for the list of all. Only the leader knows the state of its source, instances and jobs.
func (c *Channel) Summary(ctx context.Context) types.Channel {
	settings, source, files := c.State.Settings(), c.Source.syncer.Status(), c.State.Files()
	s := types.Channel{
		Name: c.Group.Channel, Health: types.ChannelOK, Source: source.MySQLAddr, Running: settings.Syncer.Running, Connected: source.Connected,
		SemiSync: source.SemiSync, Lossless: source.Lossless, LagSeconds: source.LagSeconds, ExecutedGTIDSet: source.ExecutedGTIDSet,
		Files: len(files), HeldBytes: retention.Bytes(files), Jobs: len(c.State.Registry().Jobs),
	}
	if !s.Running {
		s.Health = types.ChannelIdle
	}
	if !c.Group.Leads() {
		return s
	}
	switch {
	case settings.Syncer.Halted != "":
		s.Note(types.ChannelDown, "the syncer has stopped itself: "+settings.Syncer.Halted)
	case settings.Failover.Active():
		s.Note(types.ChannelDown, "a failover is under way")
	case s.Running && !s.Connected:
		s.Note(types.ChannelDown, "the source is not connected: "+cmp.Or(source.LastError, "the syncer is connecting"))
	case c.Source.syncer.Paused():
		s.Note(types.ChannelDown, source.Warnings...)
	case s.Running && s.SemiSync && !s.Lossless:
		s.Note(types.ChannelDegraded, "not lossless: "+source.LosslessReason)
	case s.LagSeconds != nil && *s.LagSeconds >= notableLag.Seconds():
		s.Note(types.ChannelDegraded, fmt.Sprintf("it is %.0f s behind its source", *s.LagSeconds))
	}
	s.Note(types.ChannelDegraded, c.Retention.Warnings()...)
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	c.noteParts(ctx, &s, settings)
	return s
}

const notableLag = 30 * time.Second

// noteParts adds what is wrong with instances and jobs, as far as that is known in time.
func (c *Channel) noteParts(ctx context.Context, s *types.Channel, settings *state.Settings) {
	var instances []types.Instance
	var policy types.Policy
	var jobs []types.Job
	if len(settings.Topology.Instances) > 0 && begin(ctx, c.Supervisor.Instances)(&instances) == nil {
		for _, instance := range instances {
			if instance.State != types.InstanceOK {
				s.Note(types.ChannelDegraded, fmt.Sprintf("the instance %s is %s", instance.Name, instance.State))
			}
		}
	}
	if settings.Policy().Auto && begin(ctx, c.Supervisor.Policy)(&policy) == nil && !policy.Ready {
		s.Note(types.ChannelDegraded, "automatic failover is not ready: "+policy.ReadyReason)
	}
	if s.Jobs > 0 && begin(ctx, c.jobsInTime)(&jobs) == nil {
		for _, job := range jobs {
			if job.State == types.JobFailed {
				s.Note(types.ChannelDegraded, fmt.Sprintf("the job %s has failed", job.Name))
			}
		}
	}
}

// CanLead fails if this member would not be able to follow the source.
func (c *Channel) CanLead(ctx context.Context) error {
	syncer := c.State.Settings().Syncer
	if err := c.Health.Problem(); err != nil || !syncer.Running {
		return err
	}
	conn, err := mysqlclient.Connect(ctx, syncer.Source)
	if err != nil {
		return types.Conflict("%s does not reach the source: %v", c.Group.Self, err)
	}
	conn.Close()
	return nil
}
