package binlogserver

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
	"github.com/sirupsen/logrus"

	"binraft/binlogserver/query"
	"binraft/internal/channel/state"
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
	server   *Server
	socket   net.Conn
	accepted time.Time
	logger   *logrus.Entry
	ctx      context.Context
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

func newSession(s *Server, socket net.Conn) *session {
	ctx, end := context.WithCancelCause(context.Background())
	return &session{server: s, socket: socket, accepted: time.Now(), ctx: ctx, end: end, logger: s.config.Logger.WithField("client", socket.RemoteAddr().String())}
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
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		s.logger.WithField("reason", refusal.Message).Info("refused a login")
	}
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
	client := query.Client{ID: s.conn.ConnectionID(), User: s.conn.GetUser(), Host: s.socket.RemoteAddr().String()}
	if secure, ok := s.stream().(*tls.Conn); ok {
		client.TLSCipher = tls.CipherSuiteName(secure.ConnectionState().CipherSuite)
		client.TLSVersion = strings.Replace(tls.VersionName(secure.ConnectionState().Version), " ", "v", 1)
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
		*c = Client{ID: client.ID, User: client.User, RemoteAddr: client.Host, TLS: client.TLSCipher != "", Connected: time.Now()}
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
		_, _ = io.Copy(io.Discard, s.socket)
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

// refuseConnection answers in place of the greeting. So few bytes never wait for the client.
func refuseConnection(conn net.Conn, limit int) {
	message := fmt.Sprintf("Too many connections: this member takes %d (--max-connections)", limit)
	packet := binary.LittleEndian.AppendUint32(nil, uint32(3+len(message)))
	packet = binary.LittleEndian.AppendUint16(append(packet, mysql.ERR_HEADER), mysql.ER_CON_COUNT_ERROR)
	_, _ = conn.Write(append(packet, message...))
	_ = conn.Close()
}
