package binlogserver

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"

	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
)

const (
	loginTimeout = 10 * time.Second
	// maxLoginBytes covers a TLS handshake and the 64 KiB of attributes that MySQL allows.
	maxLoginBytes = 128 << 10
	// firstTaggedVersion is given until a source is known. Replicas leave tagged
	// GTIDs out of their request to a server that is older than 8.3.
	firstTaggedVersion = "8.4.0"
	utf8mb4GeneralCI   = 45 // known to clients of every version
)

var errLoginTooLarge = mysql.NewError(mysql.ER_HANDSHAKE_ERROR, "Bad handshake: the login is larger than 128 KiB")

// version is the source's, so that clients choose the statements and formats that fit its events.
func (s *Server) version() string {
	settings := s.config.History.State.Settings()
	number, _, _ := strings.Cut(cmp.Or(settings.Seen.Version, firstTaggedVersion), "-")
	if !client.VersionAtLeast(number, 8, 3, 0) && s.config.History.State.Progress().Executed.HasTags() {
		number = firstTaggedVersion
	}
	return number + "-binraft"
}

// AuthPlugin is how a user logs in: by default, as on a new account of the source.
func AuthPlugin(settings *state.Settings, user state.User) string {
	switch {
	case user.AuthPlugin != "":
		return user.AuthPlugin
	case settings.Seen.Version != "" && !client.VersionAtLeast(settings.Seen.Version, 8, 0, 0):
		return mysql.AUTH_NATIVE_PASSWORD
	default:
		return mysql.AUTH_CACHING_SHA2_PASSWORD
	}
}

// login is one attempt, in the shape of the handlers that go-mysql calls.
type login struct {
	server.EmptyHandler
	server.DefaultAuthenticationProvider
	conn     *handshakeConn
	settings *state.Settings
	users    map[string]state.User
	password func(name, stored string) string
	user     state.User // as stored
	expected string     // the password that the client must prove
	database string
}

func (s *session) login() (*login, error) {
	if err := s.socket.SetDeadline(time.Now().Add(loginTimeout)); err != nil {
		return nil, err
	}
	limited := &loginConn{Conn: s.socket}
	attempt := &login{conn: &handshakeConn{Conn: limited, tls: s.server.config.TLS}, users: s.server.config.Users, password: s.server.config.Password}
	attempt.settings = s.server.config.History.State.Settings()
	if attempt.users == nil {
		attempt.users = attempt.settings.Users
	}
	greeter := server.NewServerWithAuth(s.server.version(), utf8mb4GeneralCI, AuthPlugin(attempt.settings, state.User{}), nil, s.server.config.TLS, attempt)
	var err error
	if s.conn, err = greeter.NewCustomizedConn(attempt.conn, attempt, attempt); err == nil {
		s.conn.Conn.Conn, limited.done = attempt.conn.Conn, true
	}
	return attempt, err
}

// GetCredential gives an unknown user a password that nobody has, so that the reply does not tell who exists.
func (l *login) GetCredential(name string) (server.Credential, bool, error) {
	var known bool
	if l.user, known = l.users[name]; !known {
		l.user.Password = rand.Text()
	}
	if l.expected = l.user.Password; l.password != nil {
		l.expected = l.password(name, l.user.Password)
	}
	return server.Credential{Passwords: []string{l.expected}, AuthPluginName: AuthPlugin(l.settings, l.user)}, true, nil
}

// Authenticate always takes the fast path of caching_sha2_password, which
// needs neither TLS nor a public key. go-mysql's cache would make each
// member's first login need one, and would keep a changed password valid.
func (l *login) Authenticate(conn *server.Conn, plugin string, proof []byte) error {
	if plugin != mysql.AUTH_CACHING_SHA2_PASSWORD || len(proof) <= 1 {
		return l.DefaultAuthenticationProvider.Authenticate(conn, plugin, proof)
	}
	hash := sha256.Sum256([]byte(l.expected))
	stored := sha256.Sum256(hash[:])
	proves := func(saltEnd string) bool {
		want := sha256.Sum256(slices.Concat(stored[:], l.conn.salt, []byte(saltEnd)))
		subtle.XORBytes(want[:], want[:], hash[:])
		return subtle.ConstantTimeCompare(proof, want[:]) == 1
	}
	// After a switch of plugins, go-mysql's client takes the NUL that ends the packet for a part of the salt.
	// MySQL then lets it in by the slow path, which a member does not have.
	if !proves("") && !proves("\x00") {
		return server.ErrAccessDenied
	}
	return conn.WritePacket([]byte{0, 0, 0, 0, mysql.MORE_DATE_HEADER, mysql.CACHE_SHA2_FAST_AUTH})
}

func (l *login) UseDB(name string) error {
	l.database = name
	return nil
}

func (l *login) OnAuthSuccess(conn *server.Conn) error {
	conn.SetStatus(mysql.SERVER_STATUS_AUTOCOMMIT)
	return nil
}

func (l *login) OnAuthFailure(*server.Conn, error) {}

// loginConn bounds what a client that has not logged in can make the server read.
type loginConn struct {
	net.Conn
	read int
	done bool
}

func (c *loginConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.done {
		return n, err
	}
	if c.read += n; c.read > maxLoginBytes {
		return 0, errors.Join(errLoginTooLarge, err)
	}
	return n, err
}
