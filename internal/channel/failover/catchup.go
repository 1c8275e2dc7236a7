package failover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/instance"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
)

const (
	// stallTime is how long a channel may bring nothing before the failover uses its own.
	stallTime = 2 * time.Second
	// rateWindow is how far back the estimate of the time left looks.
	rateWindow = 5 * time.Second
)

// catchUp returns when the candidate has applied what the cluster holds now, and
// what it had received already. It leaves the candidate's own channel at work
// for as long as that delivers.
func (s *step) catchUp(ctx context.Context, candidate *client.Conn) error {
	target := s.state.Progress().Executed
	var received gtid.Set
	moved, rerouted := time.Now(), false
	applier := applierProgress{moved: time.Now(), sourceFenced: s.record.Frozen}
	var lacked int64
	var rate clock.Rate
	defer s.progress.Store(nil)
	for first := true; ; first = false {
		channel, err := instance.ActiveChannel(candidate)
		if err != nil {
			return err
		}
		executed, err := candidate.GTIDs("gtid_executed")
		if err != nil {
			return err
		}
		if first {
			target = target.Union(channel.Retrieved)
		}
		if executed.ContainsSet(target) {
			return nil
		}
		lacking := target.Subtract(executed)
		lacked = max(lacked, lacking.Count())
		progress := types.CatchUpProgress{Applied: lacked - lacking.Count(), Left: lacking.Count()}
		if perSecond := rate.PerSecond(progress.Applied, time.Now(), rateWindow); perSecond > 0 {
			progress.SecondsLeft = new(float64(progress.Left) / perSecond)
		}
		s.progress.Store(&progress)
		if err := applier.check(candidate, lacking); err != nil {
			return err
		}
		if now := executed.Union(channel.Retrieved); !now.Equal(received) || !executed.ContainsSet(channel.Retrieved) {
			received, moved = now, time.Now()
		}
		stalled := time.Since(moved) > stallTime
		switch {
		case rerouted && stalled && !channel.Connected:
			return fmt.Errorf("the candidate cannot replicate from the member at %s: %s", channel.Addr, channel.ReceiveError)
		case !rerouted && (stalled || !channel.Connected && executed.ContainsSet(channel.Retrieved)):
			if err := s.reroute(ctx, candidate); err != nil {
				return err
			}
			applier.moved = time.Now() // the time that stopping took is not the applier's
			moved, rerouted, target = time.Now(), true, target.Intersect(s.state.Progress().Executed)
		}
		if err := clock.Sleep(ctx, pollDelay); err != nil {
			return err
		}
	}
}

// reroute has the candidate replicate from a member, on a channel and an account of the failover's own.
func (s *step) reroute(ctx context.Context, candidate *client.Conn) error {
	addr := s.config.MySQLAddr(ctx)
	if addr == "" {
		return errors.New("no member's MySQL port is open for the candidate to catch up from; use `binraft server start`")
	}
	user, exists := s.state.Settings().Users[instance.FailoverChannel]
	if !exists {
		user = state.User{Password: rand.Text()}
		if _, err := (state.Command{SetUser: &state.SetUser{Name: instance.FailoverChannel, User: &user}}).Commit(ctx, s.config.Group, s.term); err != nil {
			return err
		}
	}
	return instance.StartFailoverChannel(ctx, candidate, addr, s.config.Group.Login(instance.FailoverChannel), s.LoginPassword(instance.FailoverChannel, user.Password))
}

// workInterval is how often a candidate that commits nothing is asked whether it works.
const workInterval = time.Second

// applierProgress tells a candidate that applies from one that is blocked. What it only receives is no progress.
type applierProgress struct {
	// sourceFenced means that an abort would let writes go on, so that not even a long transaction is waited for.
	sourceFenced bool

	lacking      gtid.Set
	pageWrites   string
	moved, asked time.Time
}

// check takes what the candidate still lacks, and fails once it has made no progress for too long.
func (p *applierProgress) check(candidate *client.Conn, lacking gtid.Set) error {
	if !lacking.Equal(p.lacking) {
		p.lacking, p.moved = lacking, time.Now()
	}
	if !p.sourceFenced && time.Since(p.moved) > workInterval && time.Since(p.asked) > workInterval {
		status, err := candidate.Pairs("SHOW GLOBAL STATUS LIKE 'Innodb_buffer_pool_write_requests'")
		if err != nil {
			return err
		}
		p.asked = time.Now()
		if writes := status["innodb_buffer_pool_write_requests"]; writes != p.pageWrites {
			p.pageWrites, p.moved = writes, time.Now()
		}
	}
	if time.Since(p.moved) <= stepTimeLimit {
		return nil
	}
	return finalError{fmt.Errorf("%s has applied nothing for %v, and still lacks %d transactions; look in its SHOW PROCESSLIST for a lock or a long transaction, and repeat the failover when it has caught up",
		candidate.Addr(), stepTimeLimit, lacking.Count())}
}
