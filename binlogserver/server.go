// Package binlogserver is a member's MySQL port. The Port greets clients, and each channel's Server logs them in, streams the committed binlog
// to them over the replication protocol, has package query answer their SQL, and passes the reads
// of pass-through users on to the source. Each client has its own goroutine and reads the log
// for itself, so a slow one delays nobody.
package binlogserver

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/channel/history"
)

// Cluster is what the server needs to know of the other members.
type Cluster interface {
	// CutOff is how long this member has been out of touch with a quorum.
	CutOff() time.Duration
	// Sync waits until this member has applied what the leader has committed.
	Sync(ctx context.Context) error
}

// Audit is the member's audit trail, as audit.Trail has it.
type Audit interface {
	Record(types.AuditRecord)
	Refuse(types.AuditRecord) (delay time.Duration, recorded bool)
	Delay(from, who string) time.Duration
}

// Config is what a Server needs.
type Config struct {
	History history.History
	Cluster Cluster
	Jobs    Jobs
	// Channel is the name under which Audit gets the records.
	Channel string
	Audit   Audit
	// Password, if set, turns an account's stored password into the one that it logs in with.
	Password func(name, stored string) string
	// Grace is how long a member that is cut off keeps the clients that have reached its end.
	Grace          time.Duration
	MaxConnections int
	Logger         *logrus.Entry
}

// Server serves one channel's log on one member.
type Server struct {
	config           Config
	started          time.Time
	buffers          sync.Pool
	codecs           sync.Pool
	workers          sync.WaitGroup
	divergedReplicas divergedReplicas

	mu       sync.Mutex
	stopped  bool
	sessions map[*session]struct{}
}

// New returns a server without clients.
func New(config Config) *Server {
	s := &Server{config: config, started: time.Now(), sessions: map[*session]struct{}{}}
	s.buffers.New = func() any { return new([writeBufferBytes]byte) }
	return s
}

// Serve finishes a login, and serves the client until the connection ends. It closes that.
func (s *Server) Serve(conn *Conn, arrival Arrival) {
	session := newSession(s, conn, arrival)
	s.mu.Lock()
	if s.stopped {
		s.mu.Unlock()
		session.drop()
		return
	}
	s.sessions[session] = struct{}{}
	s.workers.Add(1)
	s.mu.Unlock()
	defer s.workers.Done()
	session.serve()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sessions, session)
}

// Stop closes every connection, and takes no more.
func (s *Server) Stop() {
	s.mu.Lock()
	s.stopped = true
	for session := range s.sessions {
		session.drop()
	}
	s.mu.Unlock()
	s.workers.Wait()
}

// End closes a client's connection, and tells whether there was one of that id.
func (s *Server) End(id uint32) bool {
	all := s.allSessions()
	at := slices.IndexFunc(all, func(other *session) bool { return other.arrival.ID == id })
	if at >= 0 {
		all[at].drop()
	}
	return at >= 0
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
	// Via names the member that passes the connection on, if any.
	Via       string
	TLS       bool
	Connected time.Time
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
