package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

func run(env map[string]string, stdin string, args ...string) (string, error) {
	root := newRoot(func(name string) string { return env[name] })
	var out bytes.Buffer
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetIn(strings.NewReader(stdin))
	root.SetArgs(args)
	err := root.Execute()
	return out.String(), err
}

// cannedMember answers each path with the given data and reports each request.
func cannedMember(t *testing.T, data map[string]string) (env map[string]string, requests <-chan string) {
	seen := make(chan string, 64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		seen <- strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, body))
		fmt.Fprintf(w, `{"message":"success","data":%s}`, cmp.Or(data[r.URL.Path], "null"))
	}))
	t.Cleanup(server.Close)
	return map[string]string{"BINRAFT_ADMIN_URL": server.URL}, seen
}

func TestCommandsSendTheirRequests(t *testing.T) {
	env, requests := cannedMember(t, nil)
	for args, want := range map[string]string{
		"source start --mysql-addr db:1 --mysql-user u --mysql-password p --semi-sync":   `PUT /binlog/syncer/start {"mysql_addr":"db:1","mysql_user":"u","mysql_password":"p","semi_sync":true}`,
		"source start --semi-sync=false --bytes-per-second 1MiB --dry-run":               `PUT /binlog/syncer/start {"semi_sync":false,"bytes_per_second":1048576,"dry_run":true}`,
		"source start --syncer-id 7 --syncer-uuid x --start-from now --accept-missing s": `PUT /binlog/syncer/start {"syncer_id":7,"syncer_uuid":"x","start_from":"now","accept_missing":"s"}`,
		"source start --tls verify_ca --mysql-tls-ca -":                                  `PUT /binlog/syncer/start {"tls":{"mode":"verify_ca","ca":"piped\r\n"}}`,
		"source start":  `PUT /binlog/syncer/start {}`,
		"source stop":   `PUT /binlog/syncer/stop`,
		"source status": `GET /binlog/syncer/status`,
		"server start --addr h:1 --user u --password p": `PUT /binlog/server/start {"addr":"h:1","user":"u","password":"p"}`,
		"server stop":   `PUT /binlog/server/stop`,
		"server status": `GET /binlog/server/status`,
		"member list":   `GET /members`,
		"member add n4 --peer-url p --member-admin-url a --learner": `POST /members {"name":"n4","peer_url":"p","admin_url":"a","learner":true}`,
		"member update n2 --new-peer-url p":                         `PUT /members {"name":"n2","new_peer_url":"p"}`,
		"member remove n2":                                          `DELETE /members {"name":"n2"}`,
		"member replace n2":                                         `POST /members/replace {"name":"n2"}`,
		"member leader n2":                                          `POST /leader {"name":"n2"}`,
		"user list":                                                 `GET /users`,
		"user set u --password-file -":                              `PUT /users/u {"password":"piped"}`,
		"user set u --auth-plugin a --passthrough":                  `PUT /users/u {"auth_plugin":"a","passthrough":true}`,
		"user set u --channel c --hosts a,b --require-tls":          `PUT /channels/c/users/u {"hosts":["a","b"],"require_tls":true}`,
		"user set u --hosts=":                                       `PUT /users/u {"hosts":[]}`,
		"--channel c source stop":                                   `PUT /channels/c/binlog/syncer/stop`,
		"--channel c member list":                                   `GET /members`,
		"--channel c session end 7":                                 `DELETE /channels/c/sessions/7`,
		"channel add c":                                             `PUT /channels/c {"only_if":"new"}`,
		"channel move c --all":                                      `PUT /channels/c {"members":[],"only_if":"exists"}`,
		"channel remove c":                                          `DELETE /channels/c {}`,
		"channel remove c --yes":                                    `DELETE /channels/c {"confirm":"c"}`,
		"token create t --role viewer --channel c":                  `POST /tokens {"name":"t","role":"viewer","channel":"c"}`,
		"token revoke t":                                            `DELETE /tokens/t`,
		"audit --since 24h --channel c":                             `GET /audit`,
		"user delete u":                                             `DELETE /users/u`,
		"failover --mysql-addr db:2 --admin-user r --admin-password p --force --dry-run": `POST /failover {"mysql_addr":"db:2","admin_user":"r","admin_password":"p","dry_run":true,"force":true}`,
		"failover --dry-run":                        `POST /failover {"dry_run":true}`,
		"failover --instance db2 --dry-run":         `POST /failover {"instance":"db2","dry_run":true}`,
		"failover policy":                           `GET /failover/policy`,
		"failover policy --auto=false --cooldown 0": `PUT /failover/policy {"auto":false,"cooldown":"0s"}`,
		"failover policy --auto --admin-user r --admin-password-file - --detect-after 1s --rebuild clone --max-lag 1m": `PUT /failover/policy {"auto":true,"admin_user":"r","admin_password":"piped","detect_after":"1s","rebuild":"clone","max_lag":"1m"}`,
		"instance add db1 --mysql-addr db:1":                      `PUT /instances/db1 {"mysql_addr":"db:1"}`,
		"instance add db1 --mysql-addr db:1 --priority 0 --clone": `PUT /instances/db1 {"mysql_addr":"db:1","priority":0,"clone":true}`,
		"instance set db1 --maintenance=false":                    `PUT /instances/db1 {"maintenance":false}`,
		"instance list":                                           `GET /instances`,
		"instance remove db1":                                     `DELETE /instances/db1`,
		"instance rejoin db1 --clone":                             `POST /instances/db1/rejoin {"clone":true}`,
		"instance errant db1 --file f --delete":                   `DELETE /instances/db1/errant/f`,
		"events --limit 5":                                        `GET /events`,
		"router":                                                  `GET /router`,
		"router --write-addr h:1 --read-addr=":                    `PUT /router {"write_addr":"h:1","read_addr":""}`,
		"failover status":                                         `GET /failover`,
		"failover abort":                                          `DELETE /failover`,
		"binlog list":                                             `GET /binlog/files`,
		"binlog retention":                                        `GET /binlog/retention`,
		"binlog retention --retain-age 7d --retain-size 0":        `PUT /binlog/retention {"retain_size":0,"retain_age":"168h"}`,
		"binlog purge --to f --force":                             `POST /binlog/purge {"to":"f","force":true}`,
		"binlog purge --before 2026-01-31T08:00:00Z --dry-run":    `POST /binlog/purge {"before":"2026-01-31T08:00:00Z","dry_run":true}`,
	} {
		out, err := run(env, "\ufeffpiped\r\n", strings.Fields(args)...)
		require.NoError(t, err, args)
		assert.Equal(t, want, <-requests)
		assert.NotContains(t, out, "%!", args)
	}
}

func TestPasswordFromAVariable(t *testing.T) {
	env, requests := cannedMember(t, nil)
	env["BINRAFT_PASSWORD"], env["BINRAFT_ADMIN_PASSWORD"] = "variable", "admin"
	for args, want := range map[string]string{
		"failover policy":                `GET /failover/policy`,
		"failover policy --admin-user r": `PUT /failover/policy {"admin_user":"r","admin_password":"admin"}`,
		"failover --dry-run":             `POST /failover {"dry_run":true}`,
		"user set u":                     `PUT /users/u {"password":"variable"}`,
		"user set u --password flag":     `PUT /users/u {"password":"flag"}`,
		"server start":                   `PUT /binlog/server/start {}`,
	} {
		_, err := run(env, "", strings.Fields(args)...)
		require.NoError(t, err)
		assert.Equal(t, want, <-requests)
	}
}

func TestAPasswordFileIsUTF16OrValidUTF8(t *testing.T) {
	env, requests := cannedMember(t, nil)
	_, err := run(env, "caf\xe9\n", "user", "set", "u", "--password-file", "-")
	require.ErrorContains(t, err, "--password-file: the file is not UTF-8 text")
	_, err = run(env, "\xff\xfe\xe9\x00\r\x00\n\x00", "user", "set", "u", "--password-file", "-")
	require.NoError(t, err)
	assert.Equal(t, `PUT /users/u {"password":"é"}`, <-requests)
}

func TestPurgeBeforeAnAge(t *testing.T) {
	moment, err := parseMoment("3d")
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now().Add(-72*time.Hour), moment, time.Minute)
}

func TestStatus(t *testing.T) {
	env, _ := cannedMember(t, map[string]string{
		"/cluster":              `[{"name":"n1","role":"leader","healthy":true,"disk_used_bytes":2048},{"name":"n2","role":"follower","problem":"disk full"}]`,
		"/binlog/syncer/status": `{"mysql_addr":"db:1","mysql_user":"repl","lossless_reason":"semi-sync is off","warnings":["sync_binlog is 0"]}`,
		"/binlog/server/status": `{"addr":"h:1","slaves":[{"server_id":9,"host_name":"r\u001b1"}]}`,
		"/failover":             `{"state":"running","step":"fence"}`,
	})
	out, err := run(env, "", "status")
	require.NoError(t, err)
	for _, pattern := range []string{`n1 +leader .* 2.0 KiB .* ok`, `n2 .* unhealthy: disk full`, `Source: +repl@db:1`,
		`Lossless: +no: semi-sync is off`, `Warning: +sync_binlog is 0`, `9 +r 1`, `Step: +fence`} {
		assert.Regexp(t, pattern, out)
	}

	out, err = run(env, "", "--json", "status")
	require.NoError(t, err)
	var status clusterStatus
	require.NoError(t, json.Unmarshal([]byte(out), &status))
	assert.Equal(t, "disk full", status.Members[1].Problem)
}

func TestAbortedFailoverIsAFailure(t *testing.T) {
	env, _ := cannedMember(t, map[string]string{"/failover": `{"state":"aborted"}`})
	_, err := run(env, "", "failover", "--mysql-addr", "db:2")
	assert.ErrorContains(t, err, "aborted")
}

func TestTokenAndAuthorityReachTheCall(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusConflict)
		fmt.Fprintf(w, `{"message":%q}`, r.Header.Get("Authorization"))
	}))
	defer server.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	env := map[string]string{"BINRAFT_TOKEN": "variable", "BINRAFT_TLS_CA": ca}
	_, err := run(env, "", "user", "list", "--admin-url", server.URL, "--token", "flag")
	assert.Equal(t, &types.Error{Status: http.StatusConflict, Message: "Bearer flag"}, err)

	server.Close()
	_, err = run(env, "", "user", "list", "--admin-url", server.URL)
	assert.ErrorContains(t, err, "name another with --admin-url")
}

func TestMistakesAreExplainedBeforeAnyCall(t *testing.T) {
	env, requests := cannedMember(t, nil)
	for args, want := range map[string]string{
		"sorce":                                           `did you mean "binraft source"?`,
		"member delete n2":                                `unknown command "delete"`,
		"failover stauts":                                 `did you mean "binraft failover status"?`,
		"source start --password=hunter2":                 "did you mean --mysql-password?",
		"source start -phunter2":                          "unknown flag -p:",
		"source start --semi-sync hunter2":                "takes no argument",
		"user set u hunter2":                              "binraft user set replica --password",
		"user set u --password hunter2 --password-file f": "not both",
		"source start --mysql-tls-ca -":                   "the file is empty",
		"member add n4":                                   "--peer-url is required",
		"failover --mysql-addr=":                          "--mysql-addr is empty",
		"failover --instance db2 --mysql-addr db:2":       "not both",
		"failover policy --detect-after 3":                `--detect-after is "3"`,
		"failover policy --auto false":                    "as in --auto=false",
		"failover db2":                                    "a candidate is named with --instance",
		"instance add db1":                                "--mysql-addr is required",
		"instance set db1":                                "at least one of",
		"instance errant db1 --delete":                    "needs --file",
		"instance errant db1 --file f --delete -o -":      "give -o a path",
		"instance errant db1 -o - --json":                 "not for a terminal",
		"events --limit 0":                                "1 or more",
		"binlog purge":                                    "one of --to and --before",
		"binlog purge --before 2026-01-31":                "with its zone",
		"binlog retention --retain-age 7":                 `--retain-age is "7"`,
		"status --admin-url 127.0.0.1:1":                  "--admin-url: want http://",
		"serve --datadir x":                               "did you mean --data-dir?",
		"serve --segment-size 1":                          "from 1MiB to 4GiB",
		"serve --peer-compression hunter2":                "write --peer-compression=zstd",
		"serve zstd":                                      "takes no argument",
		"source stop --channel a/b":                       `--channel is "a/b"`,
		"source stop --channel=":                          `--channel is ""`,
		"recover dir --yes --channel=":                    `--channel is ""`,
		"channel show ..":                                 "the channel's name",
		"channel move c":                                  "one of --members and --all",
		"channel move c --members=":                       "--members is empty",
		"token create t":                                  "--role is required",
		"status --token hunter2 --token-file f":           "keep one",
		"audit --since yesterday":                         `--since is "yesterday"`,
		"recover dir":                                     "--yes",
		"verify":                                          "takes DIR",
	} {
		_, err := run(env, "", strings.Fields(args)...)
		require.ErrorContains(t, err, want, args)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.Empty(t, requests)
}

func TestEveryHelpEndsInExamples(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		out, err := run(nil, "", append(strings.Fields(cmd.CommandPath())[1:], "--help")...)
		require.NoError(t, err)
		assert.True(t, cmd.HasExample() && strings.HasSuffix(out, cmd.Example+"\n"), out)
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(newRoot(nil))
}
