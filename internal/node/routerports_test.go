package node

import (
	"net"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/router"
	"binraft/internal/config"
	"binraft/storage"
	"binraft/storage/storagetest"
)

// idleRelays leaves its listeners alone, and notes which ports lose their connections.
type idleRelays struct {
	relays
	closed []router.Kind
}

func (*idleRelays) Serve(router.Kind, *net.TCPListener, func() int) {}
func (*idleRelays) Status() types.Router                            { return types.Router{} }
func (r *idleRelays) Close(kind router.Kind)                        { r.closed = append(r.closed, kind) }

func newLog(t *testing.T) *storage.Log {
	log, err := storage.Open("/data", storage.Options{FS: storagetest.NewFS(), SegmentSize: 1 << 20})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, log.Close()) })
	return log
}

func resumePorts(t *testing.T, log *storage.Log, cfg config.Config) (*routerPorts, error) {
	quiet, _ := test.NewNullLogger()
	p := &routerPorts{relays: &idleRelays{}, config: cfg, log: log, share: func(bool) {}, logger: logrus.NewEntry(quiet)}
	t.Cleanup(p.stop)
	return p, p.resume()
}

func takenAddr(t *testing.T, addr string) string {
	listener, err := net.Listen("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

const anyPort = "127.0.0.1:0"

func TestTheRouterPortsOutlastARestartOverTheFlags(t *testing.T) {
	log, cfg := newLog(t), config.Config{WriteAddr: anyPort}
	p, err := resumePorts(t, log, cfg)
	require.NoError(t, err)
	before, _ := p.Router(t.Context())
	moved, err := p.SetRouter(t.Context(), types.RouterRequest{WriteAddr: new(""), ReadAddr: &before.WriteAddr})
	require.NoError(t, err)
	require.Equal(t, types.Router{ReadAddr: before.WriteAddr}, moved)
	assert.Equal(t, []router.Kind{router.Write}, p.relays.(*idleRelays).closed)
	p.stop()

	p, err = resumePorts(t, log, cfg)
	require.NoError(t, err)
	after, _ := p.Router(t.Context())
	assert.Equal(t, moved, after)
	p.stop()

	// Only REST can mend an address that came over it.
	taken := takenAddr(t, moved.ReadAddr)
	p, err = resumePorts(t, log, cfg)
	require.NoError(t, err)
	after, _ = p.Router(t.Context())
	assert.Empty(t, after.ReadAddr)
	assert.Contains(t, after.LastError, "cannot open the read port")

	_, err = resumePorts(t, newLog(t), config.Config{WriteAddr: taken})
	require.ErrorContains(t, err, "change --write-addr")
}

func TestAFailedChangeOfTheRouterPortsChangesNothing(t *testing.T) {
	log := newLog(t)
	p, err := resumePorts(t, log, config.Config{WriteAddr: anyPort, ReadAddr: anyPort})
	require.NoError(t, err)
	before, _ := p.Router(t.Context())
	taken := takenAddr(t, anyPort)
	for want, request := range map[string]types.RouterRequest{
		"cannot open the read port":  {WriteAddr: new(""), ReadAddr: &taken},
		"cannot open the write port": {WriteAddr: &taken, ReadAddr: &before.WriteAddr},
		"loopback only":              {WriteAddr: new("0.0.0.0:" + portOf(before.WriteAddr))},
	} {
		_, err := p.SetRouter(t.Context(), request)
		require.ErrorContains(t, err, want)
		after, _ := p.Router(t.Context())
		require.Equal(t, before, after, want)
		for _, addr := range []string{after.WriteAddr, after.ReadAddr} {
			conn, err := net.Dial("tcp", addr)
			require.NoError(t, err, want)
			require.NoError(t, conn.Close())
		}
	}
	assert.Empty(t, p.relays.(*idleRelays).closed)
	assert.Error(t, storage.ReadJSON(log, routerFile, new(types.RouterRequest)))
}
