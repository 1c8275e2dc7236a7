package compat

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/canal"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

func (s start) goMySQLPosition() mysql.Position {
	return mysql.Position{Name: s.at.file, Pos: s.at.offset}
}

func (s start) goMySQLSet(t *testing.T) mysql.GTIDSet {
	t.Helper()
	set, err := mysql.ParseMysqlGTIDSet(s.has.String())
	require.NoError(t, err)
	return set
}

func TestBinlogSyncer(t *testing.T) {
	t.Parallel()
	top := follow(t, testbed.StartMySQL(t, testbed.MySQLOptions{}), 1)
	member := top.cluster.Members[0]
	host, portText := testbed.SplitAddr(t, member.MySQLAddr)
	port, err := strconv.ParseUint(portText, 10, 16)
	require.NoError(t, err)

	for _, by := range []string{"position", "GTID"} {
		t.Run("by "+by, func(t *testing.T) {
			from := start{logEnd(t, member), top.source.Executed(t)}
			written := top.insert(t)
			// A member declines semi-sync, and the library goes on without it.
			syncer := replication.NewBinlogSyncer(replication.BinlogSyncerConfig{
				ServerID: 77, Host: host, Port: uint16(port), User: testbed.User, Password: testbed.Password, Logger: slog.New(slog.DiscardHandler),
				VerifyChecksum: true, SemiSyncEnabled: true, HeartbeatPeriod: 50 * time.Millisecond, DisableRetrySync: true,
			})
			defer syncer.Close()
			var stream *replication.BinlogStreamer
			if by == "GTID" {
				stream, err = syncer.StartSyncGTID(from.goMySQLSet(t))
			} else {
				stream, err = syncer.StartSync(from.goMySQLPosition())
			}
			require.NoError(t, err)
			written = written.Union(top.rotate(t))

			ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
			defer cancel()
			var received []string
			for commits := int64(0); commits < written.Count(); {
				event, err := stream.GetEvent(ctx)
				require.NoError(t, err)
				switch decoded := event.Event.(type) {
				case *replication.GTIDEvent:
					id, err := decoded.GTIDNext()
					require.NoError(t, err)
					received = append(received, id.String())
				case *replication.XIDEvent:
					commits++
				}
			}
			require.Equal(t, inOrder(t, top.source, written), received)
		})
	}
}

func TestGoMySQLCanal(t *testing.T) {
	t.Parallel()
	top, member := startForCDC(t)
	for _, by := range []string{"position", "GTID"} {
		t.Run("by "+by, func(t *testing.T) {
			config := canal.NewDefaultConfig()
			config.Addr, config.User, config.Password = member.MySQLAddr, cdcLogin().User, cdcLogin().Password
			config.Dump.ExecutionPath, config.Logger = "", slog.New(slog.DiscardHandler)
			client, err := canal.NewCanal(config)
			require.NoError(t, err)
			defer client.Close()
			require.NoError(t, client.CheckBinlogRowImage("FULL"))
			handler := &canalHandler{changes: make(chan change, 16)}
			client.SetEventHandler(handler)

			requireChangesArrive(t, top, func(from start) <-chan change {
				set := from.goMySQLSet(t)
				run := func() error { return client.RunFrom(from.goMySQLPosition()) }
				if by == "GTID" {
					run = func() error { return client.StartFromGTID(set) }
				}
				go func() { handler.changes <- change{Action: fmt.Sprint("canal ended: ", run())} }()
				return handler.changes
			})

			end, err := client.GetMasterPos()
			require.NoError(t, err)
			require.Equal(t, logEnd(t, member), position{end.Name, end.Pos})
			executed, err := client.GetMasterGTIDSet()
			require.NoError(t, err)
			require.Equal(t, top.source.Executed(t).String(), executed.String())
		})
	}
}

type canalHandler struct {
	canal.DummyEventHandler
	changes chan change
}

func (h *canalHandler) OnRow(event *canal.RowsEvent) error {
	row := map[string]string{}
	for i, value := range event.Rows[len(event.Rows)-1] {
		row[event.Table.Columns[i].Name] = fmt.Sprint(value)
	}
	h.changes <- change{event.Action, row}
	return nil
}
