package liveness

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/client"
)

func TestWhatAFailedLoginTellsOfItsServer(t *testing.T) {
	tooMany := append([]byte{23, 0, 0, 0, 0xff, 0x10, 0x04}, "Too many connections"...)
	for name, test := range map[string]struct {
		serve func(net.Conn) // nil closes the port
		want  Answer
		heard bool
	}{
		"nothing listens":         {nil, Refused, true},
		"a proxy hangs up":        {func(c net.Conn) { _ = c.Close() }, Dropped, true},
		"an error is life":        {func(c net.Conn) { _, _ = c.Write(tooMany); _ = c.Close() }, Unread, true},
		"a frozen server is mute": {func(c net.Conn) { t.Cleanup(func() { _ = c.Close() }) }, Dropped, false},
	} {
		t.Run(name, func(t *testing.T) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			defer listener.Close()
			if test.serve == nil {
				require.NoError(t, listener.Close())
			}
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					test.serve(conn)
				}
			}()
			source, took := client.Endpoint{Addr: listener.Addr().String(), User: "u"}, time.Duration(0)
			if !test.heard {
				source.LoginTimeout, took = 10*time.Millisecond, Patience
			}
			_, err = client.Connect(context.Background(), source)
			answer, heard := OfLogin(err, took)
			require.Equal(t, []any{test.want, test.heard}, []any{answer, heard}, "%v", err)
		})
	}
}
