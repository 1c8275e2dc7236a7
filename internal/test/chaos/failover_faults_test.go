//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func (r *failoverRun) do(s step) {
	switch s.action {
	case killSource:
		r.lose(r.source).Kill()
	case freezeSource:
		r.lose(r.source).Freeze(r.t)
	case cutOffSource:
		r.lose(r.source).Link.Blackhole(testbed.ToServer)
		fallthrough
	case muteSource:
		r.lose(r.source).Link.Blackhole(testbed.ToClient)
	case stopSource:
		r.lose(r.source).Stop(r.t)
	case restartSource:
		r.source.Kill()
		r.source.Start(r.t)
	case strand:
		r.strand(r.members[s.target])
	case stopStranded:
		r.stopStranded()
	case holdAppliers:
		r.holdAppliers()
	case killCandidate:
		r.loseCandidate(s.amount, func(candidate *testbed.Instance) { candidate.Kill() })
	case freezeCandidate:
		r.loseCandidate(s.amount, func(candidate *testbed.Instance) { candidate.Freeze(r.t) })
	case switchToBest:
		r.switchOver()
	case large:
		r.load.writeLarge(pick(r.random, r.members...).WriteAddr, s.amount)
	case awaitSuccessor, awaitDecision:
		r.awaitSuccessor(s.action == awaitDecision)
	case healMembers:
		r.endFaults()
	case returnInstances:
		r.returnInstances()
	case heal:
		r.heal()
	default:
		r.doToMembers(s)
	}
}

// lose notes that the instance is about to get a fault.
func (r *failoverRun) lose(instance *testbed.Instance) *testbed.Instance {
	if !slices.Contains(r.lost, instance) {
		r.lost = append(r.lost, instance)
	}
	return instance
}

func (r *failoverRun) returnInstances() {
	for _, instance := range r.lost {
		if instance.Running() {
			instance.Thaw(r.t)
		} else {
			instance.Start(r.t)
		}
		instance.Link.Heal()
	}
	r.lost = nil
}

// strand leaves a client of m waiting for a commit that the cluster never gets, and m with no way to hear of the fence.
func (r *failoverRun) strand(m *testbed.Member) {
	connected, muted := make(chan struct{}), make(chan struct{})
	r.load.running.Go(func() {
		for tried := false; !tried && r.load.active(); time.Sleep(writerRest) {
			r.load.connect(m.WriteAddr, func(conn session) {
				tried = true
				close(connected)
				select {
				case <-muted:
					_ = r.load.commit(conn, 1, 0) // the checkers judge it if it returns
				case <-r.load.ctx.Done():
				}
			})
		}
	})
	testbed.Receive(r.t, "a login through "+m.String(), connected)
	r.lose(r.source).Link.Blackhole(testbed.ToClient)
	close(muted)
	time.Sleep(5 * writerRest) // for the commit to arrive, well before the source is taken for dead
	r.source.Link.Blackhole(testbed.ToServer)
	r.cluster.Isolate(r.t, m)
}

// stopStranded has the old source answer OK to its waiting commits, as it does when it stops without a semi-sync replica.
// Its link opens as soon as it takes no more logins, so the leader cannot fence it, and only the write port is in the way of that OK.
func (r *failoverRun) stopStranded() {
	old := r.source
	testbed.Eventually(r.t, old.Name+" to give up on the syncer", func() error {
		endDumps(r.t, old.MySQL)
		if clients := old.SemiSyncStatus(r.t, "clients"); clients != "0" {
			return fmt.Errorf("it has %s semi-sync replicas", clients)
		}
		return nil
	})
	require.NoError(r.t, syscall.Kill(old.PID(), syscall.SIGTERM))
	testbed.Eventually(r.t, old.Name+" to close its port", func() error {
		conn, err := net.Dial("tcp", old.Addr)
		if err != nil {
			return nil
		}
		conn.Close()
		return errors.New("it is open")
	})
	old.Link.Heal()
	testbed.Eventually(r.t, old.Name+" to stop", func() error {
		if old.Running() {
			return errors.New("it runs")
		}
		return nil
	})
}

// holdAppliers keeps the next failover in the step in which its candidate catches up.
func (r *failoverRun) holdAppliers() {
	for _, replica := range r.replicas() {
		conn := replica.Connect(r.t)
		testbed.Query(r.t, conn, "LOCK TABLES chaos.written READ")
		r.locks = append(r.locks, conn)
	}
	r.load.awaitCommits(r.t, writers+1)
}

func (r *failoverRun) loseCandidate(delayMillis int, fault func(*testbed.Instance)) {
	var status types.FailoverStatus
	testbed.Eventually(r.t, "a failover to begin", func() error {
		if status = testbed.MustCall(r.t, r.cluster, (*apiclient.Client).FailoverStatus); status.State != types.FailoverRunning || status.Candidate == "" {
			return fmt.Errorf("its status is %+v", status)
		}
		return nil
	})
	candidate := r.lose(r.instanceAt(status.Candidate))
	if delayMillis == 0 {
		fault(candidate)
	}
	for _, conn := range r.locks {
		conn.Close()
	}
	r.locks = nil
	if delayMillis > 0 {
		time.Sleep(time.Duration(delayMillis) * time.Millisecond)
		fault(candidate)
	}
}

func (r *failoverRun) switchOver() {
	began := time.Now()
	r.operate("switching over", func(ctx context.Context, api *apiclient.Client) error {
		if status, err := api.FailoverStatus(ctx); err != nil || status.State == types.FailoverDone && status.StartedAt.After(began) {
			return err
		}
		_, err := api.Failover(ctx, types.FailoverRequest{})
		return err
	})
}

// awaitSuccessor waits until an instance without a fault acknowledges a commit.
func (r *failoverRun) awaitSuccessor(mayRefuse bool) {
	earlier := len(r.load.returned())
	testbed.Eventually(r.t, "a commit on a successor", func() error {
		for _, commit := range r.load.returned()[earlier:] {
			if !slices.ContainsFunc(r.lost, func(i *testbed.Instance) bool { return i.UUID == commit.Server }) {
				return nil
			}
		}
		if mayRefuse && slices.ContainsFunc(r.cluster.Events(r.t, r.healedAt), func(e types.Event) bool { return e.Kind == types.EventFailoverRefused }) {
			return nil
		}
		return errors.New("there is none")
	})
}
