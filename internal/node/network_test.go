package node

import (
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/internal/audit"
	"binraft/internal/channel/state"
	"binraft/internal/config"
	"binraft/internal/httpport"
	"binraft/internal/test/testbed"
	"binraft/raftnode"
	"binraft/storage"
)

func TestPlainPeerConnectionsEndWithTheUpgrade(t *testing.T) {
	quiet, _ := test.NewNullLogger()
	logger := quiet.WithField("member", "n1")
	cfg, err := config.Parse("--token", "t")
	require.NoError(t, err)
	n, err := newNetwork(cfg, audit.Open(t.TempDir(), "n1", logger), logger)
	require.NoError(t, err)

	// A learner that never starts keeps the cluster at version 1.
	membership := raftnode.Founding([]raftnode.Member{{Name: "n1"}, {Name: "old", PeerURL: "http://" + testbed.FreeAddr(t), Learner: true}})
	membership.ClusterVersion = 0
	log, err := storage.Open(t.TempDir(), storage.Options{SegmentSize: 1 << 20})
	require.NoError(t, err)
	defer log.Close()
	identity, err := raftnode.Claim(log, membership, "n1")
	require.NoError(t, err)
	raft, err := raftnode.Start(raftnode.Config{
		Log: log, Identity: identity, Machine: state.New(), HeartbeatInterval: 20 * time.Millisecond, ElectionTimeout: 200 * time.Millisecond, Logger: logger,
	})
	require.NoError(t, err)
	defer func() { require.NoError(t, raft.Stop()) }()
	n.raft.Store(raft)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer httpport.Serve(listener, n.guardPeers(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})), n.peer)()
	request, err := http.NewRequest("GET", "http://"+listener.Addr().String(), nil)
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer t")
	client := http.Client{Transport: &http.Transport{}, Timeout: testbed.Patience}
	defer client.CloseIdleConnections()

	stream, err := client.Do(request)
	require.NoError(t, err)
	defer stream.Body.Close()
	require.Equal(t, http.StatusOK, stream.StatusCode)
	testbed.Eventually(t, "the old member to be removed", func() error { return raft.RemoveMember(t.Context(), "old") })
	_, err = io.ReadAll(stream.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)

	refused, err := client.Do(request)
	require.NoError(t, err)
	defer refused.Body.Close()
	require.Equal(t, http.StatusUpgradeRequired, refused.StatusCode)
}
