package binlogserver

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"

	"binraft/internal/channel/state"
	"binraft/internal/clock"
	"binraft/internal/mysql/client"
)

const (
	loginTimeout = 10 * time.Second
	// maxLoginBytes covers the 64 KiB of attributes that MySQL allows.
	maxLoginBytes = 128 << 10
	// firstTaggedVersion is given until a source is known. Replicas leave tagged
	// GTIDs out of their request to a server that is older than 8.3.
	firstTaggedVersion = "8.4.0"
	utf8mb4GeneralCI   = 45 // known to clients of every version
)

var errLoginTooLarge = mysql.NewError(mysql.ER_HANDSHAKE_ERROR, "Bad handshake: the login is larger than 128 KiB")

// Version is the source's, so that clients choose the statements and formats that fit its events.
func (s *Server) Version() string {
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

// Greeting returns what suits the clients of all these servers: the newest version, and the oldest way of logging in.
// others tells of channels on other members, of which nothing is known. A replica leaves its tagged GTIDs out for an old version.
func Greeting(servers []*Server, others bool) (version, plugin string) {
	if plugin = mysql.AUTH_CACHING_SHA2_PASSWORD; others || len(servers) == 0 {
		version = firstTaggedVersion + "-binraft"
	}
	for _, s := range servers {
		if own := s.Version(); version == "" || isNewer(own, version) {
			version = own
		}
		if own := AuthPlugin(s.config.History.State.Settings(), state.User{}); own == mysql.AUTH_NATIVE_PASSWORD {
			plugin = own
		}
	}
	return version, plugin
}

func isNewer(version, than string) bool {
	var major, minor, patch int
	_, _ = fmt.Sscanf(than, "%d.%d.%d", &major, &minor, &patch)
	number, _, _ := strings.Cut(version, "-")
	return client.VersionAtLeast(number, major, minor, patch+1)
}

// login is one attempt, in the shape of the handlers that go-mysql calls.
type login struct {
	server.EmptyHandler
	server.DefaultAuthenticationProvider
	session  *session
	conn     *handshakeConn
	plugin   string
	user     state.User // as stored
	known    bool
	expected string // the password that the client must prove
	database string
}

func (s *session) login() (*login, error) {
	if err := s.socket.SetDeadline(time.Now().Add(loginTimeout)); err != nil {
		return nil, err
	}
	config := s.server.config
	settings := config.History.State.Settings()
	attempt := &login{session: s, conn: newHandshakeConn(s.socket, s.arrival)}
	attempt.user, attempt.known = settings.Users[s.arrival.Account]
	if private := s.arrival.Private; private != nil {
		attempt.user, attempt.known = state.User{Password: private.Password}, true
	} else if !attempt.known {
		attempt.user.Password = rand.Text() // so that the reply does not tell who exists
	}
	if attempt.expected, attempt.plugin = attempt.user.Password, AuthPlugin(settings, attempt.user); config.Password != nil {
		attempt.expected = config.Password(s.arrival.Account, attempt.user.Password)
	}
	// The greeting that this server makes is never sent. With TLS settings, it spares the connection a buffer.
	greeter := server.NewServerWithAuth(s.server.Version(), utf8mb4GeneralCI, mysql.AUTH_NATIVE_PASSWORD, nil, new(tls.Config), attempt)
	var err error
	if s.conn, err = greeter.NewCustomizedConn(attempt.conn, attempt, attempt); err == nil {
		s.conn.Conn.Conn = s.socket
	}
	return attempt, err
}

func (l *login) GetCredential(string) (server.Credential, bool, error) {
	return server.Credential{Passwords: []string{l.expected}, AuthPluginName: l.plugin}, true, nil
}

// Authenticate tells only a client with the right password, from an allowed host, that it needs TLS.
func (l *login) Authenticate(conn *server.Conn, plugin string, proof []byte) error {
	s, denial := l.session, "a wrong password"
	switch {
	case !l.known:
		denial = "no such account"
	case !l.proves(plugin, proof):
	case !l.user.Admits(s.arrival.From.Addr()):
		denial = "a host that the account does not allow"
	case l.user.RequireTLS && s.arrival.TLSCipher == "":
		s.refuse("no TLS, which the account requires")
		return mysql.NewError(mysql.ER_ACCESS_DENIED_ERROR, fmt.Sprintf("Access denied for user '%s': the account requires TLS, so connect with --ssl-mode=REQUIRED or SOURCE_SSL = 1", s.arrival.User))
	default:
		_ = clock.Sleep(s.ctx, s.server.config.Audit.Delay(s.arrival.From.String(), s.arrival.User))
		if plugin != mysql.AUTH_CACHING_SHA2_PASSWORD {
			return nil
		}
		return conn.WritePacket([]byte{0, 0, 0, 0, mysql.MORE_DATE_HEADER, mysql.CACHE_SHA2_FAST_AUTH})
	}
	s.refuse(denial)
	usesPassword := map[bool]string{true: "YES", false: "NO"}[len(proof) > 1]
	return mysql.NewDefaultError(mysql.ER_ACCESS_DENIED_ERROR, s.arrival.User, s.arrival.From.String(), usesPassword)
}

// proves always takes the fast path of caching_sha2_password, which needs neither TLS nor a public key.
// go-mysql's cache would make each member's first login need one, and would keep a changed password valid.
func (l *login) proves(plugin string, proof []byte) bool {
	if plugin != mysql.AUTH_CACHING_SHA2_PASSWORD {
		return subtle.ConstantTimeCompare(proof, mysql.CalcNativePassword(bytes.Clone(l.conn.salt), []byte(l.expected))) == 1
	}
	hash := sha256.Sum256([]byte(l.expected))
	stored := sha256.Sum256(hash[:])
	fits := func(saltEnd string) bool {
		want := sha256.Sum256(slices.Concat(stored[:], l.conn.salt, []byte(saltEnd)))
		subtle.XORBytes(want[:], want[:], hash[:])
		return subtle.ConstantTimeCompare(proof, want[:]) == 1
	}
	// After a switch of plugins, go-mysql's client takes the NUL that ends the packet for a part of the salt.
	// MySQL then lets it in by the slow path, which a member does not have.
	return fits("") || fits("\x00")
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
