package client

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// Refusals of a login that go-mysql has no name for.
const (
	errPluginNotLoaded = 1524
	errNoPassword      = 1698
	errPasswordExpired = 1862
	errOfflineMode     = 3032
	errAccountLocked   = 3118
	errTLSRequired     = 3159
)

// TooManyConnections tells a login that was refused for want of a free connection, on the server or for the account.
func TooManyConnections(err error) bool {
	code := ErrorCode(err)
	return code == mysql.ER_CON_COUNT_ERROR || code == mysql.ER_TOO_MANY_USER_CONNECTIONS || code == mysql.ER_USER_LIMIT_REACHED
}

// explain adds to a failed connection what to check.
func (e Endpoint) explain(err error) error {
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		if hint := loginHint(refusal.Code); hint != "" {
			return fmt.Errorf("%s refused the login of %q (%s): %w", e.Addr, e.User, hint, refusal)
		}
		return fmt.Errorf("%s refused the login of %q: %w", e.Addr, e.User, refusal)
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return fmt.Errorf("cannot connect to %s: %w; give the certificate's name as the TLS server name, or use the mode verify_ca", e.Addr, err)
	}
	if brokeInHandshake(err) {
		// ErrBadConn makes it Retryable.
		return fmt.Errorf("cannot connect to %s, as the TLS handshake keeps breaking off (%w): %w", e.Addr, mysql.ErrBadConn, err)
	}
	return fmt.Errorf("cannot connect to %s: %w", e.Addr, err)
}

// loginHint is empty where the server's own message says all.
func loginHint(code uint16) string {
	switch code {
	case mysql.ER_ACCESS_DENIED_ERROR, errNoPassword:
		return "check the user, its host and its password"
	case errPluginNotLoaded:
		return "check the user, its host and its password; MySQL also blames a plugin when the user does not exist"
	case mysql.ER_CON_COUNT_ERROR:
		return "it takes no connection now; if it has none free, raise max_connections"
	case mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_USER_LIMIT_REACHED:
		return "the account has reached a limit such as max_user_connections; raise it"
	case mysql.ER_HOST_IS_BLOCKED:
		return "this host has passed max_connect_errors; flush the server's host cache"
	case mysql.ER_HOST_NOT_PRIVILEGED:
		return "no account is for this host; create one"
	case errPasswordExpired, mysql.ER_MUST_CHANGE_PASSWORD:
		return "set a new password with ALTER USER"
	case errAccountLocked:
		return "unlock it with ALTER USER … ACCOUNT UNLOCK"
	case errOfflineMode:
		return "set offline_mode=OFF"
	case errTLSRequired:
		return "it takes only TLS; use the TLS mode preferred or required"
	}
	return ""
}

// ErrorCode returns the MySQL error number in err, or 0.
func ErrorCode(err error) uint16 {
	if refusal, ok := errors.AsType[*mysql.MyError](err); ok {
		return refusal.Code
	}
	return 0
}

// Answered tells whether a connection failed on a reply of the server, which therefore lives.
func Answered(err error) bool {
	// crypto/tls gives the other side's alert this name, and no type of its own.
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "remote error" {
		return true
	}
	return ErrorCode(err) != 0 || errors.As(err, new(noUsableTLSError)) || errors.As(err, new(*tls.CertificateVerificationError)) ||
		errors.As(err, new(x509.UnknownAuthorityError)) || errors.As(err, new(x509.CertificateInvalidError))
}

// Disconnected tells a connection that was made, and then closed or timed out without an error from the server.
func Disconnected(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, mysql.ErrBadConn) || errors.Is(err, syscall.ECONNRESET)
}

// Retryable tells an error that may go away by itself: a lost or refused
// connection, a server that is stopping or full, or a clash with another session.
func Retryable(err error) bool {
	const lockDeadlock, sessionKilled, idleTimeout = 3058, 3169, 4031
	switch ErrorCode(err) {
	case 0:
		_, network := errors.AsType[net.Error](err)
		return network || Disconnected(err)
	case mysql.ER_CON_COUNT_ERROR, mysql.ER_SERVER_SHUTDOWN, mysql.ER_QUERY_INTERRUPTED, mysql.ER_LOCK_WAIT_TIMEOUT,
		mysql.ER_LOCK_DEADLOCK, mysql.ER_TOO_MANY_USER_CONNECTIONS, mysql.ER_NET_READ_INTERRUPTED,
		mysql.ER_NET_WRITE_INTERRUPTED, mysql.ER_NET_READ_ERROR, mysql.ER_NET_ERROR_ON_WRITE, mysql.ER_CANT_CREATE_THREAD,
		mysql.ER_ABORTING_CONNECTION, errOfflineMode, lockDeadlock, sessionKilled, idleTimeout:
		return true
	}
	return false
}

// RefusedLogin tells the refusals that a correct login also gets from a server that is starting
// or stopping, when its accounts or its authentication plugins are not loaded.
func RefusedLogin(err error) bool {
	switch ErrorCode(err) {
	case mysql.ER_ACCESS_DENIED_ERROR, mysql.ER_HOST_NOT_PRIVILEGED, mysql.ER_HANDSHAKE_ERROR, mysql.ER_NEW_ABORTING_CONNECTION, errPluginNotLoaded:
		return true
	}
	return false
}
