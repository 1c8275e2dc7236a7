package read

import (
	"io"
	"net"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

type acceptsAll struct{ server.EmptyHandler }

func (acceptsAll) HandleQuery(string) (*mysql.Result, error) { return &mysql.Result{}, nil }

func TestReaderSessions(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	protocol := server.NewServer("8.4.0", mysql.DEFAULT_COLLATION_ID, mysql.AUTH_NATIVE_PASSWORD, nil, nil)
	ended := make(chan struct{}, 2)
	serve := func(socket net.Conn) {
		defer socket.Close()
		accounts := server.NewInMemoryAuthenticationHandler(mysql.AUTH_NATIVE_PASSWORD)
		assert.NoError(t, accounts.AddUser("root", "secret"))
		for conn, err := protocol.NewCustomizedConn(socket, accounts, acceptsAll{}); err == nil && !conn.Closed(); {
			err = conn.HandleCommand()
		}
		ended <- struct{}{}
	}
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go serve(socket)
		}
	}()
	r, err := Open(t.Context(), endpoint.URL{User: "root", Password: "secret", Hosts: []string{listener.Addr().String()}, TLS: client.TLS{Mode: "disabled"}}, 1)
	require.NoError(t, err)
	borrow := func(result error) (uint32, error) {
		return ask(t.Context(), r.plain, func(conn *client.Bulk) (uint32, error) { return conn.ID(), result })
	}

	first, err := borrow(nil)
	require.NoError(t, err)
	second, err := borrow(io.EOF)
	assert.True(t, endpoint.IsRetryable(err))
	assert.Equal(t, first, second, "an idle session is lent again")
	<-ended // but not one that failed

	require.NoError(t, r.Do(t.Context(), func(*client.Bulk) error {
		r.Close() // must not wait for this loan
		<-ended
		return nil
	}))
	_, err = borrow(nil)
	require.ErrorIs(t, err, errClosed)
}
