package subscription

import (
	"context"
	"io"
	"sync/atomic"

	"binraft/applier"
	"binraft/applier/jobfile"
	"binraft/internal/jobstore"
)

// session is one run of a subscription's pipeline. Its mailbox outlasts the run, to be drained.
type session struct {
	*cursor
	stop context.CancelFunc
	// running ends with the run, after which err is set.
	running context.Context
	err     error
	status  atomic.Pointer[applier.Status]
}

// start runs the pipeline from the replicated cursor, until ctx ends or the session is closed.
func (m *Manager) start(ctx context.Context, name string, s spec) (*session, error) {
	job, err := jobOf(name, s.Request)
	if err != nil {
		return nil, err
	}
	c := &cursor{durable: jobstore.Open(m.host, Prefix+name), mailbox: newMailbox()}
	c.moveHold = func(ctx context.Context, gtidSet *string) error {
		return jobstore.Classify(m.host.MoveHold(ctx, Prefix+name, gtidSet))
	}
	binlog, closePort, err := m.host.OpenPrivatePort(c.hold)
	if err != nil {
		return nil, err
	}
	job.Sources[0].Binlog = binlog
	if job.Mode == jobfile.ModeFull {
		job.Sources[0].Binlog = jobfile.URL{} // or it would hold history after its end
	}

	runCtx, stop := context.WithCancel(ctx)
	running, ended := context.WithCancel(context.Background())
	started, log := &session{cursor: c, stop: stop, running: running}, m.logger.WithField("subscription", name)
	started.status.Store(&applier.Status{})
	go func() {
		defer ended()
		defer closePort()
		status, err := applier.Run(runCtx, job, applier.Options{
			Log: log, Stdout: io.Discard, Store: c, Writer: c.openWriter, Report: func(status applier.Status) { started.status.Store(&status) },
		})
		started.status.Store(&status)
		if started.err = err; err != nil && runCtx.Err() == nil {
			log.WithError(err).Warn("the subscription has stopped")
		}
		if err := c.alignHold(ctx); err != nil && ctx.Err() == nil {
			log.WithError(err).Warn("the subscription's hold stays behind its cursor")
		}
	}()
	return started, nil
}

// outcome tells whether the run has ended, and how.
func (s *session) outcome() (ended bool, err error) {
	if s.running.Err() == nil {
		return false, nil
	}
	return true, s.err
}

func (s *session) close() {
	s.stop()
	<-s.running.Done()
}
