package postgres

import (
	"context"
	"net"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
)

// pooler stands in for PgBouncer. It refuses the parameters that it does not track, and makes up its process ids.
type pooler struct {
	*fixture
	// shared has the backends that serve all clients' statements in turn. Without any, each client gets its own.
	mu     sync.Mutex
	shared []*pgproto3.Frontend
}

func (p *pooler) backend() (*pgproto3.Frontend, net.Conn, error) {
	conn, err := pgconn.Connect(context.Background(), p.pg.DirectURL())
	if err != nil {
		return nil, nil, err
	}
	return conn.Frontend(), conn.Conn(), nil
}

func (f *fixture) startPooler(sharedBackends int) endpoint.URL {
	p := &pooler{fixture: f}
	for range sharedBackends {
		backend, conn, err := p.backend()
		require.NoError(f, err)
		f.Cleanup(func() { _ = conn.Close() })
		p.shared = append(p.shared, backend)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f, err)
	f.Cleanup(func() { _ = listener.Close() })
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.serve(client, sharedBackends == 0)
		}
	}()
	url, err := Connectors()[0].ParseURL("postgres://app@"+listener.Addr().String()+"/db?sslmode=disable", endpoint.Origin{})
	require.NoError(f, err)
	return url
}

func (p *pooler) serve(conn net.Conn, ownSession bool) {
	defer conn.Close()
	client := pgproto3.NewBackend(conn, conn)
	message, _ := client.ReceiveStartupMessage()
	startup, is := message.(*pgproto3.StartupMessage)
	if !is {
		return
	}
	for name := range startup.Parameters {
		if name != "user" && name != "database" && name != "application_name" && name != "client_encoding" {
			client.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "08P01", Message: "unsupported startup parameter: " + name})
		}
	}
	client.Send(&pgproto3.AuthenticationOk{})
	client.Send(&pgproto3.BackendKeyData{ProcessID: 1 << 30, SecretKey: make([]byte, 4)})
	client.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	var own *pgproto3.Frontend
	if ownSession {
		backend, session, err := p.backend()
		if err != nil {
			return
		}
		defer session.Close()
		own = backend
	}
	for client.Flush() == nil && p.relay(client, own) == nil {
	}
}

// relay passes on one request and its reply.
func (p *pooler) relay(client *pgproto3.Backend, backend *pgproto3.Frontend) error {
	request, err := client.Receive()
	if _, ends := request.(*pgproto3.Terminate); err != nil || ends {
		return net.ErrClosed
	}
	if backend == nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		backend, p.shared = p.shared[0], append(p.shared[1:], p.shared[0])
	}
	for ; err == nil; request, err = client.Receive() {
		backend.Send(request)
		_, synced := request.(*pgproto3.Sync)
		if _, simple := request.(*pgproto3.Query); synced || simple {
			err = backend.Flush()
			break
		}
	}
	for ready := false; err == nil && !ready; {
		var reply pgproto3.BackendMessage
		if reply, err = backend.Receive(); err == nil {
			client.Send(reply)
			_, ready = reply.(*pgproto3.ReadyForQuery)
		}
	}
	return err
}

func testPooler(f *fixture) {
	f.pg.Exec(f, "ALTER DATABASE db_pooler SET extra_float_digits = -3", "ALTER DATABASE db_pooler SET bytea_output = 'escape'", "ALTER DATABASE db_pooler SET datestyle = 'German'",
		`CREATE TABLE t AS SELECT 0.1234567890123456::float8 AS x, '\x00'::bytea AS b, date '2024-02-01' AS day`)
	f.url = f.startPooler(0)
	_, rows, bad := f.read("t")
	require.Empty(f, bad)
	require.Equal(f, row("0.1234567890123456", "\x00", "2024-02-01"), rows[0])

	for backends := 1; backends <= 3; backends++ {
		_, err := Connect(f.Context(), f.startPooler(backends))
		require.ErrorIs(f, err, errSharedSession)
		require.False(f, endpoint.IsRetryable(err))
	}
}
