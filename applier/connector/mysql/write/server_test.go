package write

import (
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
)

// fakeTarget speaks MySQL's protocol. It records statements, and answers by their beginnings.
type fakeTarget struct {
	server.EmptyHandler
	mutex      sync.Mutex
	statements []string
	replies    map[string]reply
}

// reply is one value in a named column, an error's code, or a count of rows.
type reply struct {
	column, value string
	code          uint16
	rows          uint64
}

func (f *fakeTarget) HandleQuery(query string) (*mysql.Result, error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.statements = append(f.statements, query)
	var r reply
	for prefix, given := range f.replies {
		if strings.HasPrefix(query, prefix) {
			r = given
		}
	}
	switch {
	case r.code != 0:
		return nil, mysql.NewError(r.code, "refused")
	case r.column != "":
		// go-mysql's builders take their result from a pool, with the column names that a client left in it.
		return mysql.NewResult(&mysql.Resultset{Fields: []*mysql.Field{{Name: []byte(r.column), Type: mysql.MYSQL_TYPE_VAR_STRING}},
			RowDatas: []mysql.RowData{mysql.PutLengthEncodedString([]byte(r.value))}}), nil
	}
	return &mysql.Result{AffectedRows: r.rows}, nil
}

func (f *fakeTarget) answer(prefix string, r reply) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.replies[prefix] = r
}

// take returns the statements that begin with one of the prefixes, and forgets all.
func (f *fakeTarget) take(prefixes ...string) (found []string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for _, statement := range f.statements {
		for _, prefix := range prefixes {
			if strings.HasPrefix(statement, prefix) {
				found = append(found, statement)
			}
		}
	}
	f.statements = nil
	return found
}

func openOnFake(t *testing.T) (*Writer, *fakeTarget) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	fake := &fakeTarget{replies: map[string]reply{
		"SELECT @@max_allowed_packet": {column: "value", value: "1048576"},
		"SELECT MAX(slot)":            {column: "epoch", value: "7"},
		"SELECT GET_LOCK":             {column: "value", value: "1"},
		"UPDATE binraft.checkpoints":  {rows: 1},
	}}
	protocol := server.NewServer("8.4.0", mysql.DEFAULT_COLLATION_ID, mysql.AUTH_NATIVE_PASSWORD, nil, nil)
	serve := func(socket net.Conn) {
		defer socket.Close()
		accounts := server.NewInMemoryAuthenticationHandler(mysql.AUTH_NATIVE_PASSWORD)
		assert.NoError(t, accounts.AddUser("root", "secret"))
		for conn, err := protocol.NewCustomizedConn(socket, accounts, fake); err == nil && !conn.Closed(); {
			err = conn.HandleCommand()
		}
	}
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go serve(socket)
		}
	}()
	url := endpoint.URL{Scheme: "mysql", User: "root", Password: "secret", Hosts: []string{listener.Addr().String()}, TLS: client.TLS{Mode: "disabled"}}
	w, err := Open(t.Context(), endpoint.WriterSettings{Job: "j", URL: url, Sources: 1, Workers: 1, Epoch: 7})
	require.NoError(t, err)
	t.Cleanup(w.Close)
	return w, fake
}
