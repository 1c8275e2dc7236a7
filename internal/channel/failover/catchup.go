package failover

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

const (
	// tempName names the MySQL replication channel, and its account, that a failover makes for itself.
	tempName = "binraft_failover"
	// stallTime is how long a channel may bring nothing before the failover uses its own.
	stallTime = 2 * time.Second
	// stopTimeout covers STOP REPLICA, which can wait a minute for a transaction.
	stopTimeout = 90 * time.Second
)

// catchUp returns when the candidate has applied what the cluster holds now, and
// what it had received already. It leaves the candidate's own channel at work
// for as long as that delivers.
func (s *step) catchUp(ctx context.Context, candidate *client.Conn) error {
	target := s.state.Progress().Executed
	var received gtid.Set
	moved, rerouted := time.Now(), false
	applier := applierProgress{moved: time.Now(), sourceFenced: s.record.Frozen}
	for first := true; ; first = false {
		channel, err := activeChannel(candidate)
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
		if err := applier.check(candidate, target.Subtract(executed)); err != nil {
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

// activeChannel returns the channel whose applier runs, or the zero one.
func activeChannel(candidate *client.Conn) (client.Channel, error) {
	channels, err := candidate.Channels()
	for _, channel := range channels {
		if channel.ApplyError != "" {
			return channel, errors.New("the candidate's applier has stopped: " + channel.ApplyError)
		}
		if channel.Applying {
			return channel, nil
		}
	}
	return client.Channel{}, err
}

// reroute has the candidate replicate from a member, on a channel and an account of the failover's own.
func (s *step) reroute(ctx context.Context, candidate *client.Conn) error {
	host, port, err := net.SplitHostPort(s.config.MySQLAddr(ctx))
	if err != nil {
		return errors.New("no member's MySQL port is open for the candidate to catch up from; use `binraft server start`")
	}
	user, exists := s.state.Settings().Users[tempName]
	if !exists {
		user = state.User{Password: rand.Text()}
		if _, err := (state.Command{SetUser: &state.SetUser{Name: tempName, User: &user}}).Commit(ctx, s.config.Group, s.term); err != nil {
			return err
		}
	}
	change := "CHANGE REPLICATION SOURCE TO SOURCE_HOST = %s, SOURCE_PORT = %s, SOURCE_USER = %s, SOURCE_PASSWORD = %s, " +
		"SOURCE_AUTO_POSITION = 1, SOURCE_SSL = 1, SOURCE_CONNECT_RETRY = 1 FOR CHANNEL %[3]s"
	if candidate.ReplicaWord() == "SLAVE" {
		variables, err := candidate.Pairs("SHOW GLOBAL VARIABLES LIKE 'tls_version'")
		if err != nil {
			return err
		}
		change = inMasterSyntax(change, candidate.Version(), variables["tls_version"])
	}
	if err := s.endReplication(ctx, candidate); err != nil {
		return err
	}
	return candidate.Exec(fmt.Sprintf(change, sqllex.QuoteString(host), port, sqllex.QuoteString(tempName), sqllex.QuoteString(s.LoginPassword(tempName, user.Password))),
		"START "+candidate.ReplicaWord()+" FOR CHANNEL "+sqllex.QuoteString(tempName))
}

// endReplication is stopReplication for a candidate whose source may have died within a transaction.
func (o *operation) endReplication(ctx context.Context, candidate *client.Conn) error {
	if err := o.dropHalfTransaction(ctx, candidate); err != nil {
		return err
	}
	return stopReplication(candidate)
}

func stopReplication(server *client.Conn) error { return stopChannels(server, "") }

// stopChannels takes a FOR CHANNEL clause, or "" for all.
func stopChannels(server *client.Conn, which string) error {
	server.Timeout = stopTimeout
	defer func() { server.Timeout = statementTimeout }()
	return server.Exec("STOP " + server.ReplicaWord() + which)
}

func dropOwnChannel(server *client.Conn) error {
	channels, err := server.Channels()
	for _, channel := range channels {
		if own := " FOR CHANNEL " + sqllex.QuoteString(tempName); channel.Name == tempName {
			if err := stopChannels(server, own); err != nil {
				return err
			}
			return server.Exec("RESET " + server.ReplicaWord() + " ALL" + own)
		}
	}
	return err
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

// inMasterSyntax rewrites a CHANGE REPLICATION SOURCE statement for a server before 8.0.23. It keeps
// TLS unless the server is a 5.7 build whose tls_version lacks 1.2, the oldest that a member accepts.
func inMasterSyntax(change, version, tlsVersions string) string {
	if !client.VersionAtLeast(version, 8, 0, 0) && !strings.Contains(tlsVersions, "TLSv1.2") {
		change = strings.Replace(change, "SOURCE_SSL = 1, ", "", 1)
	}
	return strings.NewReplacer("REPLICATION SOURCE", "MASTER", "SOURCE_", "MASTER_").Replace(change)
}
