package failover

import (
	"context"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/server"
	"github.com/google/uuid"
	"github.com/sirupsen/logrus"
	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.etcd.io/raft/v3/raftpb"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/history"
	"binraft/internal/channel/state"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sslmode"
	"binraft/raftnode"
	"binraft/storage"
	"binraft/storage/storagetest"
	"binraft/syncer"
)

type variables = map[string]string

// cluster is one member without a network, its source, and a replica of that.
type cluster struct {
	group.Raft // for the calls that only other members would take
	t          *testing.T
	history.History
	old, candidate *fakeMySQL
	// before, if set, sees each statement that would change a server. An error is the server's answer.
	before func(change string) error

	mu   sync.Mutex // guards the rest, and the servers' fields
	term uint64
	// changes has the statements that changed a server, and the syncer's changes, in order.
	changes []string
	// waits has what the driver has waited for, each with the last change before it.
	waits []string
}

func (c *cluster) waited(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waits = append(c.waits, what+" after "+c.changes[len(c.changes)-1])
}

func newCluster(t *testing.T) *cluster {
	log, err := storage.Open("/data", storage.Options{FS: storagetest.NewFS(), SegmentSize: 1 << 16})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	c := &cluster{t: t, History: history.History{State: state.New(), Log: log}}
	c.old, c.candidate = startMySQL(c, "old"), startMySQL(c, "candidate")
	c.old.globals["rpl_semi_sync_source_enabled"], c.old.globals["rpl_semi_sync_source_timeout"] = "ON", "86400000"
	c.candidate.globals["read_only"] = "ON"
	c.candidate.replica = variables{"replica_io_running": "Yes", "replica_sql_running": "Yes", "sql_delay": "0"}
	source := client.Endpoint{Addr: c.old.addr, User: "root", Password: "secret", TLS: client.TLS{Mode: sslmode.Disabled}}
	c.must(state.Command{SetSyncer: &state.SetSyncer{Syncer: state.Syncer{Source: source, Running: true, SemiSync: true}}})
	c.must(state.Command{StartRun: &state.StartRun{Generation: 1, UUID: c.old.uuid}})
	c.must(state.Command{Observe: &state.Observe{Generation: 1, Safety: state.Safety{Lossless: true}}})
	c.changes = nil
	return c
}

func (c *cluster) must(command state.Command) {
	_, err := command.Commit(c.t.Context(), c, 0)
	assert.NoError(c.t, err)
}

// Commit takes term 0 for the test's own commands.
func (c *cluster) Commit(_ context.Context, term uint64, data []byte) (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if term != 0 && term != c.term {
		return 0, raftnode.ErrNotLeader
	}
	index, _ := c.State.Applied()
	index++
	before := c.State.Settings()
	refused, err := c.State.Apply([]*raftpb.Entry{{Index: &index, Data: data}})
	assert.NoError(c.t, err)
	if now := c.State.Settings(); now.Generation != before.Generation {
		c.changes = append(c.changes, "syncer: "+c.following())
	}
	return index, refused[index]
}

func (c *cluster) ConfirmLeading(_ context.Context, term uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if term != c.term {
		return raftnode.ErrNotLeader
	}
	return nil
}

func (c *cluster) following() string {
	switch now := c.State.Settings().Syncer; {
	case !now.Running:
		return "stopped"
	case now.Source.Addr == c.old.addr:
		return "old"
	default:
		return "candidate"
	}
}

func (c *cluster) Status() raftnode.Status {
	return raftnode.Status{ID: 1, Leader: 1, Membership: raftnode.Membership{ClusterVersion: raftnode.LatestVersion, Members: []raftnode.Member{{ID: 1}}}}
}

// willingSyncer accepts any source at once.
type willingSyncer struct{}

func (willingSyncer) Live() (syncer.Live, <-chan struct{})         { return syncer.Live{}, nil }
func (willingSyncer) Check(context.Context, *state.Settings) error { return nil }
func (willingSyncer) AwaitConnected(context.Context, uint64) error { return nil }

// elect deposes the leader. The next shares only the replicated state and the disk with it, and leads until ctx ends.
func (c *cluster) elect(ctx context.Context) *Driver {
	c.mu.Lock()
	c.term++
	term := c.term
	c.mu.Unlock()
	quiet, _ := test.NewNullLogger()
	g := &group.Group{Raft: c, State: c.State}
	d := New(Config{Group: g, History: c.History, Syncer: willingSyncer{}, Logger: logrus.NewEntry(quiet),
		RefuseOwnPort:    func(context.Context, string) error { return nil },
		AwaitPortsClosed: func(context.Context, uint64) error { c.waited("ports"); return nil }, AwaitHook: func(context.Context) { c.waited("hook") }})
	leads := make(chan struct{})
	var leading sync.WaitGroup
	leading.Go(func() { g.Lead(ctx, term, d.Lead, func(context.Context, uint64) { close(leads) }) })
	c.t.Cleanup(leading.Wait)
	<-leads
	return d
}

func (c *cluster) request() types.FailoverRequest {
	return types.FailoverRequest{MySQLAddr: c.candidate.addr}
}

func (c *cluster) history() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.changes)
}

// setup is what a failover may change on a server.
type setup struct {
	globals, persisted variables
	replica            variables // its row of SHOW REPLICA STATUS, or nil
}

// fakeMySQL answers the statements of a failover as MySQL 8.4 does.
type fakeMySQL struct {
	server.EmptyHandler
	cluster    *cluster
	name, addr string
	uuid       uuid.UUID
	setup
	grants string
	dead   bool
}

func startMySQL(c *cluster, name string) *fakeMySQL {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = listener.Close() })
	m := &fakeMySQL{cluster: c, name: name, addr: listener.Addr().String(), uuid: uuid.New()}
	m.grants = "RELOAD, EVENT, REPLICATION SLAVE, REPLICATION CLIENT, SYSTEM_VARIABLES_ADMIN, REPLICATION_SLAVE_ADMIN"
	m.persisted, m.globals = variables{}, variables{
		"server_uuid": m.uuid.String(), "server_id": "1", "log_bin": "ON", "gtid_mode": "ON", "sync_binlog": "1", "log_replica_updates": "ON",
		"read_only": "OFF", "super_read_only": "OFF", "event_scheduler": "ON",
		"rpl_semi_sync_source_enabled": "OFF", "rpl_semi_sync_source_timeout": "10000", "rpl_semi_sync_source_wait_no_replica": "ON",
		"rpl_semi_sync_source_wait_point": "AFTER_SYNC", "rpl_semi_sync_source_wait_for_replica_count": "1",
	}
	protocol := server.NewServer("8.4.0", mysql.DEFAULT_COLLATION_ID, mysql.AUTH_NATIVE_PASSWORD, nil, nil)
	go func() {
		for socket, err := listener.Accept(); err == nil; socket, err = listener.Accept() {
			go m.serve(protocol, socket)
		}
	}()
	return m
}

func (m *fakeMySQL) serve(protocol *server.Server, socket net.Conn) {
	defer socket.Close()
	m.cluster.mu.Lock()
	dead := m.dead
	m.cluster.mu.Unlock()
	if dead {
		return
	}
	accounts := server.NewInMemoryAuthenticationHandler(mysql.AUTH_NATIVE_PASSWORD)
	assert.NoError(m.cluster.t, accounts.AddUser("root", "secret"))
	for conn, err := protocol.NewCustomizedConn(socket, accounts, m); err == nil && !conn.Closed(); {
		err = conn.HandleCommand()
	}
}

func (m *fakeMySQL) edit(change func()) {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	change()
}

func (m *fakeMySQL) now() (s setup) {
	m.edit(func() { s = setup{maps.Clone(m.globals), maps.Clone(m.persisted), maps.Clone(m.replica)} })
	return s
}

func (m *fakeMySQL) HandleQuery(query string) (*mysql.Result, error) {
	c := m.cluster
	reads := strings.HasPrefix(query, "SELECT") || strings.HasPrefix(query, "SHOW") || strings.HasPrefix(query, "SET NAMES")
	if !reads && c.before != nil {
		if err := c.before(m.name + ": " + query); err != nil {
			return nil, err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if reads {
		return resultOf(m.read(query)), nil
	}
	m.change(query)
	c.changes = append(c.changes, m.name+": "+query)
	assert.False(c.t, !c.old.dead && c.old.globals["read_only"] == "OFF" && c.candidate.globals["read_only"] == "OFF", "both take writes after %q", c.changes)
	return nil, nil
}

func (m *fakeMySQL) read(query string) (rows []variables) {
	from := m.globals
	switch name, isValue := strings.CutPrefix(query, "SELECT @@GLOBAL."); {
	case isValue:
		return []variables{{"value": m.globals[strings.Fields(name)[0]]}}
	case strings.HasPrefix(query, "SELECT GET_LOCK("):
		return []variables{{"value": "1"}}
	case strings.HasPrefix(query, "SELECT CURRENT_USER()"):
		return []variables{{"account": "root@%", "folds": "0"}}
	case query == "SHOW GRANTS":
		return []variables{{"grants": "GRANT " + m.grants + " ON *.* TO `root`@`%`"}}
	case query == "SHOW REPLICA STATUS" && m.replica != nil:
		return []variables{m.replica}
	case strings.Contains(query, "persisted_variables"):
		from = m.persisted
	case !strings.HasPrefix(query, "SHOW GLOBAL VARIABLES"):
		return nil
	}
	for name, value := range from {
		if strings.Contains(query, "'"+name+"'") || strings.HasPrefix(name, "rpl_semi_sync_") && strings.Contains(query, "rpl_semi_sync_") {
			rows = append(rows, variables{"variable_name": name, "value": value})
		}
	}
	return rows
}

var setStatement = regexp.MustCompile(`^SET (GLOBAL|PERSIST) (\w+) = '?(\w+)'?$`)

func (m *fakeMySQL) change(query string) {
	switch set := setStatement.FindStringSubmatch(query); {
	case set != nil:
		name, value := set[2], strings.NewReplacer("true", "ON", "false", "OFF").Replace(set[3])
		if m.globals[name] = value; set[1] == "PERSIST" {
			m.persisted[name] = value
		}
		if name == "super_read_only" && value == "ON" || name == "read_only" && value == "OFF" {
			m.globals["read_only"], m.globals["super_read_only"] = value, value
		}
	case strings.HasPrefix(query, "RESET PERSIST IF EXISTS "):
		delete(m.persisted, strings.Fields(query)[4])
	case query == "RESET REPLICA ALL":
		m.replica = nil
	case query == "STOP REPLICA":
		if m.replica != nil {
			m.replica["replica_io_running"], m.replica["replica_sql_running"] = "No", "No"
		}
	case query == "START REPLICA FOR CHANNEL ''":
		m.replica["replica_io_running"], m.replica["replica_sql_running"] = "Yes", "Yes"
	default:
		m.cluster.t.Errorf("%s got the unexpected %q", m.name, query)
	}
}

// resultOf avoids go-mysql's builder, whose pooled result sets keep the column names of the client in this process.
func resultOf(rows []variables) *mysql.Result {
	if len(rows) == 0 {
		return nil
	}
	set := &mysql.Resultset{RowDatas: make([]mysql.RowData, len(rows))}
	for column := range rows[0] {
		set.Fields = append(set.Fields, &mysql.Field{Name: []byte(column), Type: mysql.MYSQL_TYPE_VAR_STRING})
		for i, row := range rows {
			set.RowDatas[i] = append(set.RowDatas[i], mysql.PutLengthEncodedString([]byte(row[column]))...)
		}
	}
	return mysql.NewResult(set)
}
