// Package binlogserver is a member's MySQL port. It logs clients in, streams the committed binlog
// to them over the replication protocol, has package query answer their SQL, and passes the reads
// of pass-through users on to the source. Each client has its own goroutine and reads the log
// for itself, so a slow one delays nobody.
package binlogserver

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
)

// Cluster is what the server needs to know of the other members.
type Cluster interface {
	// CutOff is how long this member has been out of touch with a quorum.
	CutOff() time.Duration
	// Sync waits until this member has applied what the leader has committed.
	Sync(ctx context.Context) error
}

// Config is what a Server needs.
type Config struct {
	History history.History
	Cluster Cluster
	Jobs    Jobs
	TLS     *tls.Config
	// Users, if set, are the only accounts, in place of the cluster's.
	Users map[string]state.User
	// Password, if set, turns an account's stored password into the one that it logs in with.
	Password func(name, stored string) string
	// Grace is how long a member that is cut off keeps the clients that have reached its end.
	Grace          time.Duration
	MaxConnections int
	Logger         *logrus.Entry
}

// Server is one member's MySQL port.
type Server struct {
	config           Config
	started          time.Time
	buffers          sync.Pool
	codecs           sync.Pool
	workers          sync.WaitGroup
	divergedReplicas divergedReplicas

	mu       sync.Mutex
	listener net.Listener
	limit    int // Config.MaxConnections, until SetMaxConnections
	sessions map[*session]struct{}
}

// New returns a server that does not listen yet.
func New(config Config) *Server {
	s := &Server{config: config, started: time.Now(), limit: config.MaxConnections, sessions: map[*session]struct{}{}}
	s.buffers.New = func() any { return new([writeBufferBytes]byte) }
	return s
}

// Serve takes clients from the listener in place of any earlier one. Those already connected stay.
func (s *Server) Serve(listener net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != nil {
		_ = s.listener.Close()
	}
	s.listener = listener
	s.workers.Go(func() { s.accept(listener) })
}

// SetMaxConnections changes the limit. Clients that are connected stay.
func (s *Server) SetMaxConnections(limit int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.limit = limit
}

// Connections counts the clients, logged in or not.
func (s *Server) Connections() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sessions)
}

// Stop closes the listener and every connection. Serve may follow it.
func (s *Server) Stop() {
	s.mu.Lock()
	if s.listener != nil {
		_ = s.listener.Close()
		s.listener = nil
	}
	for session := range s.sessions {
		session.drop()
	}
	s.mu.Unlock()
	s.workers.Wait()
}

func (s *Server) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			s.config.Logger.WithError(err).Warn("cannot accept a MySQL client")
			time.Sleep(100 * time.Millisecond)
			continue
		}
		s.admit(listener, conn)
	}
}

func (s *Server) admit(listener net.Listener, conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener != listener || !s.makeRoom() {
		refuseConnection(conn, s.limit)
		return
	}
	session := newSession(s, conn)
	s.sessions[session] = struct{}{}
	s.workers.Go(func() {
		session.serve()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sessions, session)
	})
}

func (s *Server) allSessions() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.sessions))
}

// Client is a logged-in connection at one moment.
type Client struct {
	ID               uint32
	User, RemoteAddr string
	TLS              bool
	Connected        time.Time
	// ServerID, UUID, Host and Port are what a replica says of itself.
	Registered   bool
	ServerID     uint32
	UUID, Host   string
	Port         uint16
	ReportedUser string
	// File and Offset are the end of what a dump has sent. File is 0 until it has found its start.
	Dumping      bool
	File, Offset uint64
	Sent         int64
}

// Clients lists the logged-in connections, oldest first.
func (s *Server) Clients() []Client {
	var clients []Client
	for _, session := range s.allSessions() {
		if client := session.describe(); client.ID != 0 {
			clients = append(clients, client)
		}
	}
	slices.SortFunc(clients, func(a, b Client) int { return a.Connected.Compare(b.Connected) })
	return clients
}

// makeRoom tells whether another client fits under MaxConnections. At the limit it drops the
// connection that has waited longest without logging in, or connections that never log in could shut replicas out.
// The caller holds s.mu.
func (s *Server) makeRoom() bool {
	if len(s.sessions) < s.limit {
		return true
	}
	var oldest *session
	since := time.Now()
	for session := range s.sessions {
		if !session.accepted.After(since) && session.describe().ID == 0 {
			oldest, since = session, session.accepted
		}
	}
	if oldest != nil {
		oldest.drop()
		delete(s.sessions, oldest)
	}
	return oldest != nil
}
