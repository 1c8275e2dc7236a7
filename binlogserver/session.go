package binlogserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/binlogserver/query"
	"binraft/internal/channel/state"
	"binraft/internal/clock"
)

const (
	// maxCommandBytes holds a GTID set with half a million holes.
	maxCommandBytes = 8 << 20
	idleTimeout     = 8 * time.Hour
	// transferTimeout bounds the rest of a packet that has begun, and each write.
	transferTimeout = 60 * time.Second
)

var errDropped = errors.New("the member closed the connection")

// session is one client's connection.
type session struct {
	server  *Server
	socket  *Conn
	arrival Arrival
	logger  *logrus.Entry
	ctx     context.Context
	// end stops a dump. A cause that is a MySQL error is sent to the client.
	end context.CancelCauseFunc

	// These four are set by the login.
	account     state.User
	conn        *server.Conn
	sql         *query.Session
	passthrough *passthrough // nil for most users

	mu     sync.Mutex
	client Client
}

func newSession(s *Server, conn *Conn, arrival Arrival) *session {
	ctx, end := context.WithCancelCause(context.Background())
	context.AfterFunc(conn.Closed(), func() { end(errDropped) })
	return &session{server: s, socket: conn, arrival: arrival, ctx: ctx, end: end, logger: s.config.Logger.WithField("client", arrival.From.String())}
}

// auditRecord describes something that the client does.
func (s *session) auditRecord(kind, what string) types.AuditRecord {
	record := types.AuditRecord{Kind: kind, Channel: s.server.config.Channel, Who: s.arrival.User, From: s.arrival.From.String(), Via: s.arrival.Via, What: what}
	if private := s.arrival.Private; private != nil {
		record.Who = "(" + private.Of + ")"
	}
	return record
}

// refuse records a refused login, and holds back its answer if there have been many.
func (s *session) refuse(reason string) {
	delay, recorded := s.server.config.Audit.Refuse(s.auditRecord(types.AuditRefusal, "a MySQL login with "+reason))
	if recorded {
		s.logger.WithField("user", fmt.Sprintf("%.80s", s.arrival.User)).WithField("reason", reason).Info("refused a login")
	}
	_ = clock.Sleep(s.ctx, delay)
}

// drop closes the connection with no error packet, so that a replica tries again.
func (s *session) drop() {
	s.end(errDropped)
	_ = s.socket.Close()
}

func (s *session) describe() Client {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.client
}

func (s *session) note(change func(*Client)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.client)
}

// stream is the connection under go-mysql's packets: compression and TLS, if the client chose them.
func (s *session) stream() net.Conn { return s.conn.Conn.Conn }

func (s *session) serve() {
	defer s.drop()
	defer func() {
		// go-mysql trusts some lengths in a login.
		if value := recover(); value != nil && s.conn == nil {
			s.logger.Debug("closed a connection with a malformed login")
		} else if value != nil {
			s.logger.Errorf("closed a connection after a fault: %v\n%s", value, debug.Stack())
		}
	}()
	attempt, err := s.login()
	if err != nil {
		return
	}
	s.setUp(attempt)
	s.server.workers.Go(s.watchAccount)
	s.compress()
	for err == nil {
		var command []byte
		if command, err = s.readCommand(); err == nil {
			err = s.execute(command)
		}
	}
}

func (s *session) setUp(attempt *login) {
	arrival := s.arrival
	client := query.Client{ID: arrival.ID, User: arrival.User, Host: arrival.From.String(), TLSCipher: arrival.TLSCipher, TLSVersion: arrival.TLSVersion}
	if s.socket.LoggedIn(); arrival.Private == nil {
		s.server.config.Audit.Record(s.auditRecord(types.AuditLogin, "a MySQL login with "+cmp.Or(arrival.TLSVersion, "no TLS")))
	}
	s.account = attempt.user
	var member query.Backend = backend{s}
	if attempt.user.Passthrough {
		s.passthrough = &passthrough{session: s, database: attempt.database}
		member = passthroughBackend{backend{s}, s.passthrough}
	}
	s.sql = query.NewSession(member, client)
	s.sql.Use(attempt.database)
	s.note(func(c *Client) {
		*c = Client{ID: client.ID, User: client.User, RemoteAddr: client.Host, Via: arrival.Via, TLS: client.TLSCipher != "", Connected: time.Now()}
	})
}

// readCommand allocates only for bytes that have arrived.
func (s *session) readCommand() ([]byte, error) {
	var header [4]byte
	if err := s.socket.SetDeadline(time.Now().Add(idleTimeout)); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(s.stream(), header[:]); err != nil {
		return nil, err
	}
	if err := s.socket.SetDeadline(time.Now().Add(transferTimeout)); err != nil {
		return nil, err
	}
	s.conn.Sequence = header[3] + 1
	size := int64(binary.LittleEndian.Uint32(header[:])) & int64(mysql.MaxPayloadLen)
	if size > maxCommandBytes {
		return nil, s.fail(mysql.NewError(mysql.ER_NET_PACKET_TOO_LARGE, fmt.Sprintf("Got a packet bigger than 'max_allowed_packet' (%d) bytes", maxCommandBytes)))
	}
	if size == 0 || header[3] != 0 {
		return nil, s.fail(mysql.NewDefaultError(mysql.ER_MALFORMED_PACKET))
	}
	var command bytes.Buffer
	_, err := io.CopyN(&command, s.stream(), size)
	return command.Bytes(), err
}

// fail sends an error that ends the connection.
func (s *session) fail(refusal *mysql.MyError) error {
	err := s.conn.WriteValue(refusal)
	if refusal.Code == mysql.ER_NET_PACKET_TOO_LARGE {
		// The client reads only once it has sent all, and a close before that would reset it.
		_ = s.socket.SetDeadline(time.Now().Add(closeGrace))
		_, _ = io.Copy(io.Discard, s.socket.socket)
	}
	return errors.Join(refusal, err)
}

// execute returns an error only to end the connection.
func (s *session) execute(command []byte) error {
	if err := s.checkAccount(); err != nil {
		return err
	}
	if s.passthrough != nil {
		if handled, err := s.passthrough.execute(command); handled {
			return err
		}
	}
	switch code, body := command[0], command[1:]; code {
	case mysql.COM_QUIT:
		return io.EOF
	case mysql.COM_PING:
		return s.reply(nil, nil)
	case mysql.COM_QUERY:
		return s.reply(s.sql.Execute(string(body)))
	case mysql.COM_INIT_DB:
		s.sql.Use(string(body))
		return s.reply(nil, nil)
	case mysql.COM_RESET_CONNECTION:
		s.sql.Reset()
		return s.reply(nil, nil)
	case mysql.COM_STATISTICS:
		statistics := fmt.Sprintf("Uptime: %d  Threads: %d", int(time.Since(s.server.started).Seconds()), len(s.server.allSessions()))
		return s.conn.WritePacket(append(make([]byte, 4), statistics...))
	case mysql.COM_REGISTER_SLAVE:
		return s.reply(nil, s.register(body))
	case mysql.COM_BINLOG_DUMP, mysql.COM_BINLOG_DUMP_GTID:
		request, err := parseDumpRequest(code, body)
		if err != nil {
			return s.fail(mysql.NewError(mysql.ER_MALFORMED_PACKET, "Malformed binlog dump request: "+err.Error()))
		}
		return s.dump(request)
	case mysql.COM_STMT_PREPARE:
		// Connectors answer this code by preparing the statement themselves.
		return s.reply(nil, mysql.NewDefaultError(mysql.ER_UNSUPPORTED_PS))
	case mysql.COM_STMT_CLOSE, mysql.COM_STMT_SEND_LONG_DATA:
		return nil // these have no reply
	default:
		return s.reply(nil, mysql.NewError(mysql.ER_UNKNOWN_COM_ERROR, fmt.Sprintf("Unknown command %d: a binraft member serves only its binlog", code)))
	}
}

func (s *session) reply(result *mysql.Result, err error) error {
	if err != nil {
		return s.conn.WriteValue(err)
	}
	return s.conn.WriteValue(result)
}

func (s *session) register(body []byte) error {
	replica, err := parseRegistration(body)
	if err != nil {
		return mysql.NewError(mysql.ER_MALFORMED_PACKET, "Malformed replica registration: "+err.Error())
	}
	s.note(func(c *Client) {
		c.Registered, c.ServerID, c.Host, c.Port = true, replica.serverID, replica.host, replica.port
		c.ReportedUser = replica.user
	})
	return nil
}
