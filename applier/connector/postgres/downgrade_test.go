package postgres

import (
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
)

func TestPlainTextOnlyWhereTLSIsDeclined(t *testing.T) {
	for answer, plain := range map[string]bool{"N": true, "S": false, "": false} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		t.Cleanup(func() { _ = listener.Close() })
		var loggedIn atomic.Bool
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				switch message, _ := pgproto3.NewBackend(conn, conn).ReceiveStartupMessage(); message.(type) {
				case *pgproto3.SSLRequest:
					_, _ = conn.Write([]byte(answer))
				case *pgproto3.StartupMessage:
					loggedIn.Store(true)
				}
				_ = conn.Close()
			}
		}()
		url, err := Connectors()[0].ParseURL("postgres://app@"+listener.Addr().String()+"/db?sslmode=prefer", endpoint.Origin{})
		require.NoError(t, err)
		_, err = Connect(t.Context(), url)
		require.True(t, endpoint.IsRetryable(err), err)
		require.Equal(t, plain, loggedIn.Load(), "after the answer %q", answer)
	}
}
