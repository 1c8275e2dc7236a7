package testbed

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Original is a CDC tool that reads a MySQL server or a member, and prints a line for each message.
// It keeps its position from one start to the next.
type Original struct {
	// Process is that of the latest start.
	*Process

	name            string
	command         func(addr string) *exec.Cmd
	streaming       string // what the tool logs once it has its place in the binlog
	outPath, logDir string
	starts          int
}

// OriginalOptions say how a tool runs.
type OriginalOptions struct {
	// Addr is the server or member to read.
	Addr  string
	Login Login
	// Settings add to the test bed's, or replace them. They have the tool's own names.
	Settings map[string]string
	// JVM has further options, such as -Duser.timezone=Asia/Shanghai. The zone is UTC otherwise.
	JVM []string
}

// DebeziumRecord is a line of Debezium. A missing key, and the value of a tombstone, are the JSON null.
type DebeziumRecord struct {
	Topic      string
	Key, Value json.RawMessage
	Headers    map[string]json.RawMessage
}

// StartDebezium starts Debezium's MySQL connector in its embedded engine, with the topic prefix "source".
// Its lines are DebeziumRecords, by Kafka Connect's JsonConverter: converter.schemas.enable=false leaves the schemas out.
func StartDebezium(t testing.TB, options OriginalOptions) *Original {
	t.Helper()
	dir, login := t.TempDir(), options.Login.orDefault()
	return StartOriginal(t, "Debezium", "Connected to binlog at", options.Addr, func(addr string) *exec.Cmd {
		host, port := SplitAddr(t, addr)
		return JavaProgram(t, "debezium", javaSource(t, "Debezium"), options.jvm(), options.arguments("", map[string]string{
			"name": "debezium", "connector.class": "io.debezium.connector.mysql.MySqlConnector", "topic.prefix": "source",
			"database.hostname": host, "database.port": port, "database.user": login.User, "database.password": login.Password,
			"database.server.id": "5401",
			"offset.storage":     "org.apache.kafka.connect.storage.FileOffsetBackingStore", "offset.storage.file.filename": filepath.Join(dir, "offsets"),
			"schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory", "schema.history.internal.file.filename": filepath.Join(dir, "history"),
		})...)
	})
}

// StartCanal starts Canal's server with the destination "example". Its lines are Canal's flat messages.
// java/Canal.java has the settings that it takes. Canal 1.1.7 needs SHOW MASTER STATUS, so MySQL 8.0 or a member.
func StartCanal(t testing.TB, options OriginalOptions) *Original {
	t.Helper()
	dir, login := t.TempDir(), options.Login.orDefault()
	return StartOriginal(t, "Canal", "find start position successfully", options.Addr, func(addr string) *exec.Cmd {
		return JavaProgram(t, "canal", javaSource(t, "Canal"), options.jvm(), options.arguments("", map[string]string{
			"canal.instance.master.address": addr, "canal.instance.dbUsername": login.User, "canal.instance.dbPassword": login.Password,
			"canal.file.data.dir": dir,
		})...)
	})
}

// StartCanalServer is StartCanal, but it prints nothing and serves Canal's clients at listen. They need no login if clients has no user.
func StartCanalServer(t testing.TB, options OriginalOptions, listen string, clients Login) *Original {
	t.Helper()
	host, port := SplitAddr(t, listen)
	settings := map[string]string{"canal.ip": host, "canal.port": port, "canal.user": clients.User, "canal.passwd": clients.Password}
	maps.Copy(settings, options.Settings)
	options.Settings = settings
	return StartCanal(t, options)
}

// StartMaxwell starts Maxwell with its stdout producer. Settings are its flags, without the dashes.
// It keeps its position, and takes requests for a bootstrap, in the database maxwell on store, under the same login.
// Maxwell 1.22.6 needs mysql_native_password and SHOW MASTER STATUS, so MySQL 8.0 or a member: see CreateMaxwellAccount.
// It stops at a column in utf8mb3, as MySQL 8.0.30 and later call utf8, which is the default of conda-forge's builds.
func StartMaxwell(t testing.TB, options OriginalOptions, store *MySQL) *Original {
	t.Helper()
	login := options.Login.orDefault()
	storeHost, storePort := SplitAddr(t, store.Addr)
	// Without this option of Maxwell's own script, its logger prints among the messages at a stop.
	launcher := []string{"-Dlog4j.shutdownCallbackRegistry=com.djdch.log4j.StaticShutdownCallbackRegistry", "com.zendesk.maxwell.Maxwell"}
	return StartOriginal(t, "Maxwell", "Binlog connected", options.Addr, func(addr string) *exec.Cmd {
		host, port := SplitAddr(t, addr)
		cmd := Java(t, "maxwell", slices.Concat(options.jvm(), launcher, options.arguments("--", map[string]string{
			"producer": "stdout", "host": storeHost, "port": storePort, "user": login.User, "password": login.Password,
			"filter":           "exclude: maxwell.*", // its own tables are in utf8mb3
			"replication_host": host, "replication_port": port, "replication_user": login.User, "replication_password": login.Password,
		}))...)
		return exec.Command(install(t, "java11"), cmd.Args[1:]...)
	})
}

// BootstrapMaxwell asks the Maxwell that keeps its state on this server, and is streaming, for all rows of a table.
func (m *MySQL) BootstrapMaxwell(t testing.TB, schema, table string) {
	t.Helper()
	m.Exec(t, "ALTER TABLE maxwell.bootstrap CONVERT TO CHARACTER SET utf8mb4", // it decodes this table whatever its filter
		"INSERT INTO maxwell.bootstrap (database_name, table_name) VALUES ("+quote(schema)+", "+quote(table)+")")
}

// CreateMaxwellAccount adds an account with the grants of Maxwell's own manual, without a trace in the binlog.
func (m *MySQL) CreateMaxwellAccount(t testing.TB) Login {
	t.Helper()
	account := Account{User: "maxwell", Password: "maxwell-Secret-1"}
	m.Exec(t, "SET sql_log_bin = 0",
		"CREATE USER "+account.Name()+" IDENTIFIED WITH mysql_native_password BY "+quote(account.Password),
		"GRANT ALL ON maxwell.* TO "+account.Name(), "GRANT SELECT, REPLICATION CLIENT, REPLICATION SLAVE ON *.* TO "+account.Name())
	return Login{User: account.User, Password: account.Password}
}

func (o OriginalOptions) jvm() []string {
	return append([]string{"-Duser.timezone=UTC", "-Dfile.encoding=UTF-8"}, o.JVM...)
}

func (o OriginalOptions) arguments(prefix string, settings map[string]string) (args []string) {
	maps.Copy(settings, o.Settings)
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, prefix+name+"="+settings[name])
	}
	return args
}

// StartOriginal starts any such tool on addr. Its standard error must have the text streaming once it has its place in the binlog.
func StartOriginal(t testing.TB, name, streaming, addr string, command func(addr string) *exec.Cmd) *Original {
	t.Helper()
	dir := t.TempDir()
	o := &Original{name: name, command: command, streaming: streaming, outPath: filepath.Join(dir, "lines"), logDir: dir}
	require.NoError(t, os.WriteFile(o.outPath, nil, 0o600))
	t.Cleanup(func() {
		if o.Kill(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", name, logTail(o.logPath(), 60))
		}
	})
	o.Start(t, addr)
	return o
}

// Start starts a stopped or killed tool on its saved position, with addr as the only change.
func (o *Original) Start(t testing.TB, addr string) {
	t.Helper()
	require.False(t, o.Running(), "%s is already running", o.name)
	require.NoError(t, os.Truncate(o.outPath, int64(len(o.wholeLines(t)))))
	out, err := os.OpenFile(o.outPath, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	defer out.Close()
	cmd := o.command(addr)
	cmd.Stdout, cmd.Dir = out, o.logDir
	o.starts++
	o.Process = spawnLogged(t, cmd, o.logPath())
}

// Stop asks the tool to save its position and exit, and waits for that.
func (o *Original) Stop(t testing.TB) {
	t.Helper()
	o.Signal(t, syscall.SIGTERM)
	o.Wait(t)
}

// WaitUntilStreaming waits until the tool has its place in the binlog, past any snapshot. It will see what is committed later.
func (o *Original) WaitUntilStreaming(t testing.TB) {
	t.Helper()
	Eventually(t, o.name+" to stream", func() error {
		require.True(t, o.Running(), "%s exited", o.name)
		if !strings.Contains(o.Log(t), o.streaming) {
			return fmt.Errorf("its log lacks %q", o.streaming)
		}
		return nil
	})
}

// WaitForLine waits for a line that contains text, and returns all lines so far.
func (o *Original) WaitForLine(t testing.TB, text string) []string {
	t.Helper()
	Eventually(t, "a line of "+o.name, func() error {
		require.True(t, o.Running(), "%s exited", o.name)
		if !bytes.Contains(o.wholeLines(t), []byte(text)) {
			return fmt.Errorf("none has %q", text)
		}
		return nil
	})
	return o.Lines(t)
}

// Lines returns the lines of all starts so far.
func (o *Original) Lines(t testing.TB) []string {
	t.Helper()
	return strings.FieldsFunc(string(o.wholeLines(t)), func(r rune) bool { return r == '\n' })
}

// Log returns the standard error of the latest start.
func (o *Original) Log(t testing.TB) string {
	t.Helper()
	return readText(t, o.logPath())
}

func (o *Original) logPath() string { return filepath.Join(o.logDir, fmt.Sprint(o.starts, ".log")) }

// wholeLines leaves out a line that is being written, or that a kill has cut short.
func (o *Original) wholeLines(t testing.TB) []byte {
	t.Helper()
	text, err := os.ReadFile(o.outPath)
	require.NoError(t, err)
	return text[:bytes.LastIndexByte(text, '\n')+1]
}

// JavaProgram is Java for a source file with a main class of its name. It compiles the file once, into
// the cache, so that the compiler costs the program neither time nor memory.
func JavaProgram(t testing.TB, tool, source string, jvm []string, args ...string) *exec.Cmd {
	t.Helper()
	jars, class := filepath.Join(install(t, "java", tool), "*"), strings.TrimSuffix(filepath.Base(source), ".java")
	sum := sha256.Sum256([]byte(jars + readText(t, source)))
	classes := Cached(t, fmt.Sprintf("classes-%s-%x", class, sum[:4]), func(dir string) {
		MustRun(t, exec.Command("javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-encoding", "UTF-8", "-cp", jars, "-d", dir, source))
	})
	return exec.Command("java", slices.Concat([]string{"-cp", classes + ":" + jars}, jvmOptions(), jvm, []string{class}, args)...)
}

func javaSource(t testing.TB, class string) string {
	t.Helper()
	return filepath.Join(moduleRoot(t), "internal", "test", "testbed", "java", class+".java")
}
