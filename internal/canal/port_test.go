package canal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/jobs/subscription"
	"binraft/internal/test/testbed"
)

// openAccess is that of a cluster without a token.
type openAccess struct{ Access }

func (openAccess) IdentifyScramble(string, []byte, []byte) (types.Caller, error) {
	return types.Caller{Name: types.RootCaller, Role: types.RoleAdmin}, nil
}

type noAudit struct{}

func (noAudit) Record(types.AuditRecord)                       {}
func (noAudit) Refuse(types.AuditRecord) (time.Duration, bool) { return 0, true }

type replyFunc = func(int64, io.Reader) error

// startPort serves two clients at a time. leader gets each call but those that renew a lease, and may be nil.
func startPort(t *testing.T, leader func(subscription.CanalCall, replyFunc) error) (addr string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	logger, _ := test.NewNullLogger()
	t.Cleanup(Serve(t.Context(), listener, Config{Access: openAccess{}, Audit: noAudit{}, MaxConnections: 2, Logger: logger,
		Call: func(_ context.Context, _ string, call subscription.CanalCall, reply replyFunc) error {
			if leader == nil || call.Op == subscription.CanalRenew {
				return nil
			}
			return leader(call, reply)
		}}))
	return listener.Addr().String()
}

func logIn(t *testing.T, addr string, fields ...any) *testbed.CanalConn {
	conn := testbed.DialCanal(t, addr, "orders")
	require.NoError(t, conn.LogIn("", "", fields...))
	return conn
}

func replyWith(reply replyFunc, id int64, entry string) error {
	batch := append(binary.BigEndian.AppendUint64(nil, uint64(id)), testbed.NewProto(2, entry)...)
	return reply(int64(len(batch)), bytes.NewReader(batch))
}

func requireClosedWith(t *testing.T, conn *testbed.CanalConn, refusal string) {
	t.Helper()
	_, err := conn.Receive()
	require.ErrorContains(t, err, refusal)
	_, err = conn.Receive()
	require.ErrorIs(t, err, io.EOF)
	require.NoError(t, conn.Close())
}

func framed(packet []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(packet))), packet...)
}

func TestBadPacketsGetAnErrorAndAClosedConnection(t *testing.T) {
	packet, fields := testbed.CanalPacket, testbed.NewProto
	for _, bad := range []struct {
		loggedIn bool
		data     []byte
		refusal  string
	}{
		{false, []byte("GET / HTTP/1.1\r\n\r\n"), "the limit is 4096"},
		{false, framed(make([]byte, maxLoginBytes+1)), "the limit is 4096"},
		{false, packet(6, fields(1, "orders")), "401: the first packet must be a login"},
		{true, []byte{0xff, 0xff, 0xff, 0xff}, "the limit is 131072"},
		{true, framed(make([]byte, 4<<20)), "the limit is 131072"},
		{true, framed(nil), "type 0"},
		{true, framed([]byte{0x2a, 0x7f}), "not a protobuf message"},
		{true, framed(bytes.Repeat([]byte{0x0b}, 100_000)), "not a protobuf message"},
		{true, framed(fields(3, 6, 4, 3)), "compressed"},
		{true, packet(10, nil), "type 10"},
		{true, packet(6, fields(1, "orders", 3, "ten")), "the body"},
		{true, packet(4, fields(1, "\xff")), "the body"},
		{true, packet(4, nil), "not a subscription's NAME"},
		{true, packet(4, fields(1, "a/b/c")), "not a subscription's NAME"},
		{true, packet(4, fields(1, "orders", 7, strings.Repeat("a", 70_000))), "the limit is 65536"},
		{true, packet(8, fields(1, "orders")), "needs the id of a batch"},
		{true, append(packet(12, fields(1, "orders")), packet(6, fields(1, "other"))...), "open another"},
		{true, packet(2, nil), "logged in already"},
	} {
		conn := testbed.DialCanal(t, startPort(t, nil), "orders")
		if bad.loggedIn {
			require.NoError(t, conn.LogIn("", ""))
		}
		_, err := conn.Write(bad.data)
		require.NoError(t, err)
		requireClosedWith(t, conn, bad.refusal)
	}
}

func TestLimitsOnConnections(t *testing.T) {
	addr := startPort(t, nil)
	oldest := testbed.DialCanal(t, addr, "")
	testbed.DialCanal(t, addr, "")
	first := logIn(t, addr)
	_, err := oldest.Receive()
	require.ErrorIs(t, err, io.EOF, "one that does not log in makes room")

	logIn(t, addr)
	require.ErrorContains(t, testbed.DialCanal(t, addr, "").LogIn("", ""), "503: this member has 2 Canal clients")
	require.NoError(t, first.Subscribe(""))
	requireClosedWith(t, logIn(t, startPort(t, nil), loginReadTimeout, 1), "idle timeout")
}

func TestAGetNamesTheLatestBatchThatTheClientIsKnownToHold(t *testing.T) {
	calls, last := make(chan subscription.CanalCall, 100), int64(0)
	conn := logIn(t, startPort(t, func(call subscription.CanalCall, reply replyFunc) error {
		if calls <- call; call.Op == subscription.CanalGet {
			last++
			return replyWith(reply, last, "entry")
		} else if call.BatchID == 3 {
			return types.Unavailable("the leader has changed")
		}
		return nil
	}))
	requireCall := func(op subscription.CanalOp, id int64) {
		t.Helper()
		if op == subscription.CanalGet {
			batch, err := conn.Get(1, -1)
			require.NoError(t, err)
			require.Equal(t, []testbed.Proto{testbed.Proto("entry")}, batch.Entries)
		}
		call := testbed.Receive(t, "a call", calls)
		require.Equal(t, []any{op, id}, []any{call.Op, call.BatchID})
	}
	requireCall(subscription.CanalGet, types.NoBatch)
	requireCall(subscription.CanalGet, 1)
	require.NoError(t, errors.Join(conn.Rollback(2), conn.Ack(2), conn.Ack(-1), conn.Ack(77)))
	requireCall(subscription.CanalGet, 1)
	requireCall(subscription.CanalGet, 3)
	require.NoError(t, errors.Join(conn.Ack(1), conn.Ack(3), conn.Ack(4)))
	requireCall(subscription.CanalAck, 1)
	requireCall(subscription.CanalAck, 3)
	requireCall(subscription.CanalGet, types.NoBatch)

	require.NoError(t, errors.Join(conn.Rollback(0), conn.Call(6, getAutoAck, 1)))
	_, err := conn.Receive()
	require.NoError(t, err)
	<-calls
	requireCall(subscription.CanalAck, 6)
	requireCall(subscription.CanalGet, types.NoBatch)
	require.NoError(t, errors.Join(conn.Ack(7), conn.Close()))
	requireCall(subscription.CanalAck, 7)
	requireCall(subscription.CanalLeave, 0)
}

func TestAGetThatWaitsTakesAnAcknowledgement(t *testing.T) {
	acked := false
	conn := logIn(t, startPort(t, func(call subscription.CanalCall, reply replyFunc) error {
		if acked = acked || call.Op == subscription.CanalAck; call.Op == subscription.CanalGet && call.BatchID == types.NoBatch {
			return replyWith(reply, map[bool]int64{false: 1, true: 2}[acked], "entry")
		}
		return nil
	}))
	first, err := conn.Get(1, 0)
	require.NoError(t, errors.Join(err, conn.Call(6, getTimeout, 0), conn.Ack(first.ID)))
	second, err := conn.Receive()
	require.NoError(t, err)
	require.EqualValues(t, 2, second.Number(messagesBatchID))
}

func TestFailuresThatReachTheClient(t *testing.T) {
	failures := []error{types.ErrNotLeader, types.Errorf(subscription.StatusStopped, "killed"), types.Errorf(subscription.StatusStopped, "its history is purged")}
	conn := logIn(t, startPort(t, func(call subscription.CanalCall, _ replyFunc) (err error) {
		if call.Op == subscription.CanalGet {
			err, failures = failures[0], failures[1:]
		}
		return err
	}))
	require.NoError(t, conn.Call(6))
	requireClosedWith(t, conn, "its history is purged")

	conn = logIn(t, startPort(t, func(call subscription.CanalCall, reply replyFunc) error {
		if call.Op == subscription.CanalGet {
			return reply(100, bytes.NewReader(make([]byte, 20)))
		}
		return nil
	}))
	_, err := conn.Get(1, -1)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF, "nothing may follow a batch that is cut short")
}

func TestTimeouts(t *testing.T) {
	for given, want := range map[[2]int64]time.Duration{
		{-1, 2}: 0, {0, 2}: forever, {1500, 2}: 1500 * time.Millisecond, {2, 3}: 2 * time.Second, {7, 0}: 7, {1 << 60, 6}: forever, {3, 99}: 3 * time.Millisecond,
	} {
		require.Equal(t, want, waitOf(given[0], given[1]), given)
	}
}

func FuzzReadRequest(f *testing.F) {
	f.Add(testbed.CanalPacket(2, testbed.NewProto(1, "reader", 2, "00ff", 3, 60_000, 5, "orders", 7, "shop.*")))
	f.Add(testbed.CanalPacket(4, testbed.NewProto(1, "orders", 2, "1001", 7, `shop\.(?!x).*,a[b-c]{2}`)))
	f.Add(testbed.CanalPacket(6, testbed.NewProto(1, "orders", 3, 100, 4, -1, 5, 2, 6, 1)))
	f.Add(testbed.CanalPacket(8, testbed.NewProto(1, "orders", 3, 4711)))
	f.Fuzz(func(t *testing.T, data []byte) {
		// Also framed, as a mutation seldom keeps the length right.
		for _, packet := range [][]byte{data, framed(data[min(lengthBytes, len(data)):])} {
			r, err := readRequest(bytes.NewReader(packet), maxPacketBytes)
			if err == nil {
				require.True(t, r.wait >= 0 && r.idle >= 0 && (r.size > 0 || r.kind != getPacket), "%+v", r)
				err = subscription.CheckCanalFilter(r.filter)
			}
			if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
				require.EqualValues(t, http.StatusBadRequest, testbed.Proto(refusal(err)[lengthBytes:]).Number(packetBody, replyCode))
			}
		}
	})
}
