package binlogserver

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/internal/audit"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/binlog"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sslmode"
	"binraft/storage"
	"binraft/storage/storagetest"
)

// peers stands for the rest of the cluster.
type peers struct {
	cutOff  time.Duration
	syncErr error
	// catchUp, if set, gives the member what it lacks when it asks the leader.
	catchUp func()
}

func (p peers) CutOff() time.Duration { return p.cutOff }

func (p peers) Sync(context.Context) error {
	if p.catchUp != nil {
		p.catchUp()
	}
	return p.syncErr
}

// member serves a log that the test writes.
type member struct {
	history.History
	t    *testing.T
	addr string
}

func startMember(t *testing.T, cluster peers) *member {
	log, err := storage.Open("/data", storage.Options{FS: storagetest.NewFS(), SegmentSize: 64 << 10})
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	m := &member{History: history.History{State: state.New(), Log: log}, t: t, addr: listener.Addr().String()}
	m.command(state.Command{Init: &state.Init{Identity: state.Identity{ServerID: 99, UUID: [16]byte{9}}}})
	m.command(state.Command{SetUser: &state.SetUser{Name: "reader", User: &state.User{Password: "secret"}}})
	m.command(state.Command{SetSyncer: &state.SetSyncer{Syncer: state.Syncer{Running: true}}})
	m.startRun()
	m.openFile(gtid.Set{})

	// The clients here use no TLS, but a server must offer it.
	secure := &tls.Config{Certificates: make([]tls.Certificate, 1), MinVersion: tls.VersionTLS12}
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	server := New(Config{History: m.History, Cluster: cluster, Audit: audit.Open(t.TempDir(), "n1", logger), Grace: time.Second, Logger: logrus.NewEntry(logger)})
	port := NewPort(PortConfig{TLS: secure, Serve: server.Serve, MaxConnections: 100, Logger: logrus.NewEntry(logger),
		Greeting: func() (string, string) { return Greeting([]*Server{server}, false) }})
	port.Serve(listener)
	t.Cleanup(func() {
		port.Stop()
		server.Stop()
		require.NoError(t, log.Close())
	})
	return m
}

func (m *member) commit(all ...[]byte) {
	for _, data := range all {
		entries := []*raftpb.Entry{{Term: new(uint64(1)), Index: new(m.Log.LastIndex() + 1), Data: data}}
		require.NoError(m.t, m.Log.Append(entries, entries[0].GetIndex()))
		refused, err := m.State.Apply(entries)
		require.NoError(m.t, err)
		require.Empty(m.t, refused)
	}
}

func (m *member) command(c state.Command) {
	data, err := c.Encode()
	require.NoError(m.t, err)
	m.commit(data)
}

func (m *member) startRun() { m.command(state.Command{StartRun: &state.StartRun{Generation: 1}}) }

func eventAt(offset uint64, kind binlog.Type, body []byte) binlog.Event {
	event := slices.Concat(make(binlog.Event, binlog.HeaderSize), body, make([]byte, binlog.ChecksumSize))
	event[4] = byte(kind)
	binary.LittleEndian.PutUint32(event[9:], uint32(len(event)))
	event.SetLogPos(offset + uint64(len(event)))
	event.Seal()
	return event
}

func (m *member) openFile(skipped gtid.Set) {
	progress, builder := m.State.Progress(), binlog.Builder{Checksum: true}
	format := eventAt(binlog.FirstOffset, binlog.FormatDescription, append(make([]byte, 56), binlog.HeaderSize, 1))
	open := state.OpenFile{Number: progress.File + 1, Skipped: skipped}
	open.Header = slices.Concat(format, builder.PreviousGTIDs(progress.Executed.Union(skipped), 0, uint64(format.LogPos())))
	if progress.File > 0 {
		open.Rotate = builder.Rotate(binlog.FileName(open.Number), 0, progress.Offset)
	}
	m.command(state.Command{OpenFile: &open})
}

func numbered(numbers ...int64) (set gtid.Set) {
	for _, number := range numbers {
		set.Add(gtid.GTID{SID: gtid.SID{UUID: [16]byte{1}}, Number: number})
	}
	return set
}

// transaction returns the entries of the next one, whose last event comes in two pieces.
func (m *member) transaction(number uint64) [][]byte {
	first := eventAt(m.State.Progress().Offset, binlog.GTID, binary.LittleEndian.AppendUint64([]byte{1: 1, 16: 0}, number))
	second := eventAt(uint64(first.LogPos()), binlog.Payload, make([]byte, 100))
	return [][]byte{
		append([]byte{byte(state.KindOpens)}, first...), append([]byte{0}, second[:50]...),
		state.Trailer{}.Append(append([]byte{byte(state.KindContinues | state.KindCloses)}, second[50:]...)),
	}
}

func (m *member) write(numbers ...uint64) {
	for _, number := range numbers {
		m.commit(m.transaction(number)...)
	}
}

// replica keeps its position as MySQL's does: by rotates, lengths and heartbeats.
type replica struct {
	t      *testing.T
	dump   *client.Dump
	file   string
	offset uint64
}

func (m *member) connect(request client.DumpRequest) *replica {
	conn, err := client.Connect(m.t.Context(), client.Endpoint{Addr: m.addr, User: "reader", Password: "secret", TLS: client.TLS{Mode: sslmode.Disabled}})
	require.NoError(m.t, err)
	dump, err := conn.Dump(request)
	require.NoError(m.t, err)
	return &replica{t: m.t, dump: dump}
}

// next returns the number of the next whole transaction.
func (r *replica) next() (number int64, err error) {
	for {
		event := make(binlog.Event, binlog.HeaderSize)
		if _, err := r.dump.Next(event); err != nil {
			require.Zero(r.t, number, "atomic")
			return 0, err
		}
		event = append(event, make([]byte, event.Size()-len(event))...)
		require.NoError(r.t, r.dump.Read(event[binlog.HeaderSize:]))
		require.True(r.t, event.Intact())
		switch {
		case event.Type() == binlog.Rotate:
			r.file, r.offset, err = event.RotateTarget(true)
			require.NoError(r.t, err)
		case event.Type() == binlog.Heartbeat:
			require.GreaterOrEqual(r.t, uint64(event.LogPos()), r.offset)
			r.offset = uint64(event.LogPos())
		case event.LogPos() != 0:
			r.offset += uint64(len(event))
			require.EqualValues(r.t, r.offset, event.LogPos(), "resumable")
		}
		if event.OpensTransaction() {
			require.Zero(r.t, number, "atomic")
			transaction, err := event.Transaction()
			require.NoError(r.t, err)
			number = transaction.GTID.Number
		} else if event.Type() == binlog.Payload {
			return number, nil
		}
	}
}

// rest reads up to the error that ends the dump.
func (r *replica) rest() (numbers []int64, err error) {
	for {
		number, err := r.next()
		if err != nil {
			return numbers, err
		}
		numbers = append(numbers, number)
	}
}
