package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "binraft.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func mustParse(t *testing.T, args ...string) Config {
	t.Helper()
	c, err := Parse(args...)
	require.NoError(t, err)
	return c
}

func TestDefaults(t *testing.T) {
	assert.Equal(t, Config{
		Name: "n1", DataDir: "binraft-data",
		AdminURL: "http://127.0.0.1:9595", PeerURL: "http://127.0.0.1:9696", MySQLAddr: "127.0.0.1:3390",
		ListenAdmin: "127.0.0.1:9595", ListenPeer: "127.0.0.1:9696", ListenMySQL: "127.0.0.1:3390", MySQLAddrDefaulted: true,
		InitialCluster: []Peer{{"n1", "http://127.0.0.1:9696"}}, InitialClusterState: StateNew,
		SegmentSize: 1 << 30, BinlogFileSize: 256 << 20, RetainSize: 20 << 30, RetainAge: 168 * time.Hour,
		HeartbeatInterval: 100 * time.Millisecond, ElectionTimeout: time.Second, ReaderGrace: 30 * time.Second,
		RouterWait: 30 * time.Second, HookTimeout: 5 * time.Second,
		LogMemory: 512 << 20, BacklogRate: 32 << 20,
		MaxConnections: 4096, JobMemory: 1 << 30, SubscriptionMemory: 2 << 30, LogLevel: logrus.InfoLevel,
	}, mustParse(t))
}

func TestPrecedence(t *testing.T) {
	env := map[string]string{
		"BINRAFT_CONFIG":   writeFile(t, "name: file\ndata-dir: file\ntoken: 0123\nreserve-data-size: 5\nlog-dir:\n"),
		"BINRAFT_NAME":     "env",
		"BINRAFT_DATA_DIR": "env",
	}
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	AddFlags(flags)
	require.NoError(t, flags.Parse([]string{"--name", "flag", "--retain-size", "0"}))
	c, err := Load(flags, func(name string) string { return env[name] })
	require.NoError(t, err)
	assert.Equal(t, []any{"flag", "env", "0123", int64(0), ""}, []any{c.Name, c.DataDir, c.Token, c.RetainSize, c.LogDir})
}

func TestPeerCompression(t *testing.T) {
	for suffix, want := range map[string]bool{"": true, "=zstd": true, "=true": true, "=none": false, "=off": false} {
		assert.Equal(t, want, mustParse(t, "--peer-compression"+suffix).PeerCompression, suffix)
	}
	assert.True(t, mustParse(t, "--config", writeFile(t, "peer-compression: zstd")).PeerCompression)
	_, err := Parse("--peer-compression=gzip")
	require.ErrorContains(t, err, "want zstd or none")
}

func TestTheHookGetsAnAbsolutePath(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	require.NoError(t, os.WriteFile("on-event.sh", []byte("#!/bin/sh\n"), 0o700))
	assert.Equal(t, filepath.Join(dir, "on-event.sh"), mustParse(t, "--config", writeFile(t, "hook: on-event.sh")).Hook)
}

func TestKingbusFile(t *testing.T) {
	c := mustParse(t, "--config", "testdata/kingbus.yaml")
	assert.Equal(t, []Peer{{"bus_a", "http://127.0.0.1:7101"}, {"bus_b", "http://127.0.0.1:7102"}}, c.InitialCluster)
	assert.Equal(t,
		[]any{"bus_b", StateExisting, int64(8 << 30), 250 * time.Millisecond, 3 * time.Second, logrus.WarnLevel, "/srv/bus/log", "127.0.0.1:7001"},
		[]any{c.Name, c.InitialClusterState, c.RetainSize, c.HeartbeatInterval, c.ElectionTimeout, c.LogLevel, c.LogDir, c.ListenAdmin})

	text, err := os.ReadFile("testdata/kingbus.yaml")
	require.NoError(t, err)
	const cluster = "bus_a=http://127.0.0.1:7101,bus_b=http://127.0.0.1:7102"
	for name, variant := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(string(text), "\n", "\r\n"),
		"markers":      "---\n" + string(text) + "---\n",
		"milliseconds": strings.ReplaceAll(string(text), "0ms", "0"),
		"list":         strings.Replace(string(text), cluster, "\n  - "+strings.Replace(cluster, ",", "\n  - ", 1), 1),
		"map":          strings.Replace(string(text), cluster, "\n  "+strings.NewReplacer(",", "\n  ", "=", ": ").Replace(cluster), 1),
	} {
		assert.Equal(t, c, mustParse(t, "--config", writeFile(t, variant)), name)
	}
}

func TestAddressesBehindNAT(t *testing.T) {
	c := mustParse(t, "--token=t", "--admin-url=http://n1.example:80", "--listen-admin=:9595", "--mysql-addr=0.0.0.0:3306",
		"--join=http://n2.example:80", "--initial-cluster=n9=http://n9.example:1", "--learner")
	assert.Equal(t, []string{":9595", "0.0.0.0:3306", "n1.example:3306"}, []string{c.ListenAdmin, c.ListenMySQL, c.MySQLAddr})
	assert.False(t, c.MySQLAddrDefaulted)
	assert.Nil(t, c.InitialCluster)
	assert.True(t, c.Learner)
}

func TestRefusedFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--admin-url=http://10.0.0.1:9595":                            "set --token",
		"--listen-peer=:9696":                                         "set --token",
		"--mysql-addr=0.0.0.0:3390":                                   "set --token",
		"--admin-url=http://n1:9595 --listen-admin=127.0.0.1:9595":    "without --token",
		"--mysql-addr=127.0.0.1:9595":                                 "would both listen",
		"--peer-url=127.0.0.1:9696":                                   `--peer-url is "127.0.0.1:9696": want http://HOST:PORT`,
		"--join=http://u:hunter2@n2:1":                                "no login",
		"--token=hunter2é":                                            "--token: want printable",
		"--segment-size=1023KiB":                                      "from 1MiB to 4GiB",
		"--binlog-file-size=2GiB":                                     "from 4KiB to 1GiB",
		"--retain-age=7":                                              "with its unit",
		"--retain-size=1GiB --reserve-data-size=4":                    "keep one",
		"--election-timeout=499ms":                                    "at least 5 times",
		"--heartbeat-interval=0":                                      "from 1ms",
		"--read-token=hunter2":                                        "needs --token",
		"--read-token=hunter2 --token=hunter2":                        "a secret of its own",
		"--read-token=hunter2é --token=t":                             "printable ASCII",
		"--metrics-addr=0.0.0.0:7201":                                 "beyond loopback",
		"--metrics-addr=127.0.0.1:9595":                               "another port listens",
		"--write-addr=0.0.0.0:6446":                                   "the write port would listen on 0.0.0.0:6446, beyond loopback",
		"--read-addr=127.0.0.1:3390":                                  "another port listens",
		"--write-addr=127.0.0.1:6446 --read-addr=127.0.0.1:6446":      "--read-addr is 127.0.0.1:6446, where another",
		"--canal-addr=0.0.0.0:11111":                                  "the canal port would listen on 0.0.0.0:11111, beyond loopback",
		"--canal-addr=127.0.0.1:9595":                                 "--canal-addr is 127.0.0.1:9595, where another",
		"--write-addr=6446":                                           "want HOST:PORT",
		"--router-wait=0":                                             "from 100ms to 1h",
		"--hook-timeout=1h":                                           "from 100ms to 10m",
		"--hook=testdata/none":                                        "no such file",
		"--hook=testdata":                                             "not a file",
		"--hook=testdata/kingbus.yaml":                                "chmod +x",
		"--max-connections=0":                                         "1 or more",
		"--log-level=degub":                                           "did you mean debug?",
		"--initial-cluster-state=exists":                              "did you mean existing?",
		"--initial-cluster-state=existing":                            "needs the other members",
		"--learner":                                                   "needs --join",
		"--join=http://127.0.0.1:9595":                                "own --admin-url",
		"--initial-cluster=http://a:1":                                "want NAME=URL",
		"--initial-cluster=n2=http://a:1":                             "lacks this member",
		"--initial-cluster=n1=http://a:1":                             "make them the same",
		"--initial-cluster=n1=http://a:1,n1=http://a:2":               "n1 is listed twice",
		"--initial-cluster=n1=http://a:1,n2=http://A:1/":              "http://a:1 is listed twice",
		"--initial-cluster=n1=http://127.0.0.1:9696,n2=https://a:1":   "all http or all https",
		"--admin-url=https://127.0.0.1:9595":                          "needs --tls-cert",
		"--peer-url=https://127.0.0.1:9696 --tls-cert=c --tls-key=k":  "--tls-ca",
		"--tls-cert=c":                                                "go together",
		"--tls-mysql-cert=testdata/none --tls-mysql-key=testdata/key": "--tls-mysql-cert and --tls-mysql-key: open",
		"--tls-ca=testdata/kingbus.yaml":                              "no PEM certificate",
		"--config=testdata/none":                                      "--config: open",
	} {
		cfg, err := Parse(strings.Fields(args)...)
		if err == nil {
			err = cfg.CheckFirstStart()
		}
		require.ErrorContains(t, err, want, args)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRefusedFiles(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\ndata_dir: x":              `binraft.yaml:2: unknown key "data_dir": did you mean "data-dir"?`,
		"name: a\nname: b":                  "binraft.yaml:2: name is given twice",
		"\nsegment-size: lots":              `binraft.yaml:2: segment-size is "lots"`,
		"token: [hunter2]":                  "takes a single value",
		"\n":                                "is empty",
		"\ufeff\r\n":                        "is empty",
		"\xff\xfe\r\x00\n\x00":              "is empty",
		"name: caf\xe9":                     "not UTF-8",
		"token=hunter2":                     `"key: value"`,
		"{token:hunter2}":                   "unknown key",
		"initial-cluster: &a [*a]":          "takes a single value",
		"name: a\n  b: c":                   "line 2",
		strings.Repeat("#", maxFileBytes+1): "1 MiB",
	} {
		_, err := Parse("--config", writeFile(t, text))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{"", "name: a\nlearner: yes", "initial-cluster: {a: 'http://a:1'}", "a: &x [*x]", "---\n---\nretain-age: 1d"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		all := settings(new(Config))
		values, err := parseFile("file.yaml", data, all)
		if err == nil {
			err = values.apply(all)
		}
		if err != nil {
			require.ErrorContains(t, err, "file.yaml")
		}
	})
}
