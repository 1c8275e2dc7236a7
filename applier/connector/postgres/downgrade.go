package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/jackc/pgx/v5/pgconn"
)

var errDowngrade = errors.New("the try with TLS failed though the server did not decline it, so none is made in plain text; to do without TLS, say sslmode=disable")

// tlsTry is the first connection to an address, which asks for TLS.
type tlsTry struct {
	net.Conn
	answered, declined bool
}

// Read notes the server's answer, which is its first byte.
func (t *tlsTry) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if n > 0 && !t.answered {
		t.answered, t.declined = true, p[0] == 'N'
	}
	return n, err
}

// forbidDowngrade lets sslmode=prefer go on in plain text only where the server declines TLS.
// The library would do so after any failure, such as one reset. The config then serves one connect.
func forbidDowngrade(config *pgconn.Config) {
	if config.TLSConfig == nil {
		return
	}
	const rejectedByHBA = "28000"
	tries := map[string]*tlsTry{}
	var latest *tlsTry
	dial, onError := config.DialFunc, config.OnPgError
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if latest = tries[address]; latest != nil {
			return conn, err
		}
		latest = &tlsTry{Conn: conn, declined: network == "unix"}
		if tries[address] = latest; err != nil {
			return nil, err
		}
		return latest, nil
	}
	config.OnPgError = func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
		if err.Code == rejectedByHBA {
			latest.declined = true
		}
		return onError(conn, err)
	}
	config.AfterNetConnect = func(_ context.Context, _ *pgconn.Config, conn net.Conn) (net.Conn, error) {
		if _, encrypted := conn.(*tls.Conn); !encrypted && !latest.declined {
			return conn, errDowngrade
		}
		return conn, nil
	}
}
