package canal

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/internal/jobs/subscription"
)

const (
	loginTimeout = 10 * time.Second
	// defaultIdle is Canal's, for a client that names no limit.
	defaultIdle = time.Hour
	seedBytes   = 20
	// watchInterval is how often a lease is renewed and a token checked.
	watchInterval = subscription.CanalLease / 5
)

// session is one connection. An error with a status is sent to the client, and any error closes the connection.
type session struct {
	port   *port
	socket socket
	in     *bufio.Reader
	from   netip.AddrPort
	log    logrus.FieldLogger
	// ctx ends with the port, or when the client has hung up, sent a bad packet or lost its rights. Its cause says which.
	ctx context.Context
	end context.CancelCauseFunc

	caller types.Caller
	// requests is filled by a goroutine of its own, so that a get which waits notices a hang-up or an acknowledgement.
	requests chan request
	// next is a request that such a get has taken, and left for after its reply.
	next *request
	// consumer is nil until the client names a destination.
	consumer *consumer
	helpers  sync.WaitGroup
}

func newSession(ctx context.Context, p *port, conn net.Conn) *session {
	s := &session{port: p, socket: newSocket(conn), requests: make(chan request), log: p.Logger.WithField("client", conn.RemoteAddr().String())}
	s.in = bufio.NewReader(s.socket)
	s.from, _ = netip.ParseAddrPort(conn.RemoteAddr().String())
	s.ctx, s.end = context.WithCancelCause(ctx)
	return s
}

// drop closes the connection without a word.
func (s *session) drop() {
	s.end(nil)
	_ = s.socket.Close()
}

func (s *session) run() {
	defer s.drop()
	// A read or write that waits must not outlast the session. This leaves time for a refusal.
	context.AfterFunc(s.ctx, func() { time.AfterFunc(2*lingerTimeout, s.drop) })
	login, err := s.logIn()
	if err == nil {
		defer s.port.loggedIn.Release(1)
		err = s.serve(login)
	}
	if types.StatusOf(err) != 0 {
		s.socket.refuse(err)
	}
	_ = s.socket.Close()
	if s.end(nil); s.consumer != nil {
		s.consumer.leave()
	}
}

// logIn takes a place among port.loggedIn if it succeeds.
func (s *session) logIn() (request, error) {
	seed := make([]byte, seedBytes)
	_, _ = rand.Read(seed) // it never fails
	_ = s.socket.SetReadDeadline(time.Now().Add(loginTimeout))
	if _, err := s.socket.Write(handshake(seed)); err != nil {
		return request{}, err
	}
	login, err := readRequest(s.in, maxLoginBytes)
	if err != nil {
		return login, err
	} else if login.kind != loginPacket {
		return login, types.Errorf(http.StatusUnauthorized, "the first packet must be a login")
	}
	scramble, _ := hex.DecodeString(login.password) // what is not hexadecimal proves nothing
	if s.caller, err = s.port.Access.IdentifyScramble(login.user, seed, scramble); err == nil && !s.caller.Has(types.RoleConsumer) {
		err = types.Errorf(http.StatusForbidden, "the token %q has the role %s, and this needs %s", s.caller.Name, s.caller.Role, types.RoleConsumer)
	}
	if err != nil {
		return login, s.refuse(s.caller.Channel, err)
	} else if !s.port.loggedIn.TryAcquire(1) {
		return login, types.Unavailable("this member has %d Canal clients, which is its limit; use another member", s.port.MaxConnections)
	}
	s.port.arrived(s)
	s.port.Audit.Record(types.AuditRecord{Kind: types.AuditLogin, Channel: s.caller.Channel, Who: s.caller.Name, From: s.from.String(), What: "a Canal login"})
	return login, nil
}

// refuse records an error, and returns it once a client that has had many has waited.
func (s *session) refuse(channel string, err error) error {
	delay, _ := s.port.Audit.Refuse(types.AuditRecord{Channel: channel, Who: s.caller.Name, From: s.from.String(),
		What: "a Canal client: " + err.Error(), Status: types.StatusOf(err)})
	_ = clock.Sleep(s.ctx, delay)
	return err
}

// serve answers requests until the first error.
func (s *session) serve(login request) (err error) {
	_ = s.socket.SetReadDeadline(time.Time{})
	s.helpers.Go(s.readRequests)
	defer func() {
		if s.ctx.Err() != nil && !errors.Is(err, errCutShort) {
			err = context.Cause(s.ctx)
		}
		if types.StatusOf(err) != 0 {
			s.log.WithError(err).Warn("a Canal client's connection is closed")
		}
		s.end(nil)
		_ = s.socket.SetReadDeadline(time.Now())
		s.helpers.Wait()
	}()
	s.watch(func() {
		if err := s.authorize(s.ctx); types.StatusOf(err) == http.StatusForbidden && s.ctx.Err() == nil {
			s.end(s.refuse(s.caller.Channel, err))
		}
	})
	if login.destination != "" {
		err = s.subscribe(login)
	} else {
		_, err = s.socket.Write(success())
	}
	for idle := cmp.Or(login.idle, defaultIdle); err == nil; {
		var r request
		if r, err = s.nextRequest(idle); err == nil {
			err = s.answer(r)
		}
	}
	return err
}

func (s *session) readRequests() {
	for {
		r, err := readRequest(s.in, maxPacketBytes)
		if err != nil {
			s.end(err)
			return
		}
		select {
		case s.requests <- r:
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *session) nextRequest(idle time.Duration) (request, error) {
	if r := s.next; r != nil {
		s.next = nil
		return *r, nil
	}
	select {
	case r := <-s.requests:
		return r, nil
	case <-s.ctx.Done():
		return request{}, s.ctx.Err()
	case <-time.After(idle):
		return request{}, types.Errorf(http.StatusRequestTimeout, "the client has been silent for %s, which is its idle timeout", idle)
	}
}

// watch repeats a task until the session ends.
func (s *session) watch(task func()) {
	s.helpers.Go(func() {
		for clock.Sleep(s.ctx, watchInterval) == nil {
			task()
		}
	})
}

// authorize fails with 403 once a named token is revoked or has expired, and with 503 while this member cannot tell.
func (s *session) authorize(ctx context.Context) error {
	if s.caller.Name == types.RootCaller {
		return nil
	} else if _, err := s.port.Access.Vouched(ctx, s.caller.Voucher()); err != nil {
		return err
	} else if err := s.port.Access.Current(); err != nil {
		return types.Unavailable("this member cannot tell whether the token has been revoked: %v", err)
	}
	return nil
}

func (s *session) answer(r request) error {
	switch r.kind {
	case loginPacket:
		return types.Invalid("this connection has logged in already")
	case subscribePacket:
		return s.subscribe(r)
	}
	if err := s.choose(r.destination); err != nil {
		return err
	}
	switch r.kind {
	case getPacket:
		return s.get(r)
	case ackPacket:
		return s.consumer.ack(r.batchID)
	case rollbackPacket:
		s.consumer.rollback(r.batchID)
		return nil
	}
	s.consumer.leave()
	_, err := s.socket.Write(success())
	return err
}

// choose makes the connection a consumer of a destination, which is NAME or CHANNEL/NAME, unless it is that already.
func (s *session) choose(destination string) error {
	channel, name, found := strings.Cut(destination, "/")
	if !found {
		channel, name = cmp.Or(s.caller.Channel, types.DefaultChannel), destination
	}
	if c := s.consumer; c != nil && c.channel == channel && c.subscription == name {
		return nil
	} else if c != nil {
		return types.Invalid("this connection is for the destination %s; open another for %.120q", c.subscription, destination)
	} else if err := cmp.Or(types.CheckChannelName(channel), types.CheckMemberName(name)); err != nil {
		return types.Invalid("the destination %.120q is not a subscription's NAME, or CHANNEL/NAME: %v", destination, err)
	} else if !s.caller.Reaches(channel) {
		return s.refuse(channel, types.Errorf(http.StatusForbidden, "the token %q is for the channel %s alone", s.caller.Name, s.caller.Channel))
	}
	s.consumer = newConsumer(s, channel, name)
	s.watch(s.consumer.renew)
	return nil
}

func (s *session) subscribe(r request) error {
	if err := s.choose(r.destination); err != nil {
		return err
	} else if err := s.consumer.subscribe(r.filter); err != nil {
		return err
	}
	_, err := s.socket.Write(success())
	return err
}

// get replies as soon as there are entries, or the client's time is up.
func (s *session) get(r request) error {
	for began := time.Now(); s.next == nil; {
		id, err := s.consumer.get(r.size, r.wait-time.Since(began))
		switch {
		case err != nil:
			return err
		case id != types.NoBatch && r.autoAck:
			return s.consumer.ack(id)
		case id != types.NoBatch:
			return nil
		case time.Since(began) >= r.wait:
			_, err := s.socket.Write(batchStart(types.NoBatch, 0))
			return err
		}
		if err := s.answerMeanwhile(); err != nil {
			return err
		}
	}
	_, err := s.socket.Write(batchStart(types.NoBatch, 0))
	return err
}

// answerMeanwhile takes what another thread of the client has sent during a get, which may be waiting for just that
// acknowledgement. A request that needs a reply is left in s.next.
func (s *session) answerMeanwhile() error {
	for {
		select {
		case r := <-s.requests:
			if r.kind != ackPacket && r.kind != rollbackPacket {
				s.next = &r
				return nil
			} else if err := s.answer(r); err != nil {
				return err
			}
		default:
			return s.ctx.Err()
		}
	}
}
