package jobfile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/test/testbed"
	"binraft/internal/units"
)

const (
	awkward = "hunter2:/?#@%41 ${X}$$\"'\\,\n😀"
	source  = "source:\n  url: mysql://app:hunter2@db1\n  binlog: mysql://repl:hunter2@n1:3390\n"
	minimal = "name: j\n" + source + "target:\n  url: mysql://app:hunter2@db2\n"
	sharded = "name: j\n" + source + "target:\n  shards: [mysql://a@db2/s0, mysql://a@db2/s1]\n"
)

const everything = `name: every.key-1
sources:
  - &first
    url: mysql://app:${PW}@db1/shop?ssl-mode=REQUIRED
    binlog: mysql://repl:p$$w@n1:3390, [::1]
  - <<: *first
    url: MySQL://app@db2:3307
targets:
  - shards: [mysql://app@db3/a, mysql://app@db3/b]
  - url: https://hooks.example/token
    secret: ${PW}
    format: Debezium
  - url: redis://cache/2
    key: "user:{id}"
  - url: kafka://k1,k2:1/cdc.{schema}
    format: maxwell
  - url: file:out/changes.jsonl
tables: shop.*
exclude: ["*.tmp_?"]
mode: INCREMENTAL
consistency: Row
workers: ${N}
start_from: 2026-01-31T08:00:00Z
skip: 3e11fa47-71ca-11e1-9e33-c80aa9429562:23
limit: {rows_per_second: 1_000, bytes_per_second: 2MiB, max_load: {Threads_running: 25, Threads_connected: 1_000}, max_replica_lag: 1500ms, replicas: "mysql://app:${PW}@db4"}
on_missing_row: stop
accept: existing_rows
checkpoint: file:///var/j.state
state_file: s
reject_file: /r
error_limit: 3
resync_limit: 0
rules:
  - table: shop.a
    to: b
    where: $env["é ${N}"] != "😀"
    columns: {z: a, a: null, m: {value: 1, type: "decimal(4,1)"}}
    shard_by: id % 3
    buckets: [0, 1, 0]
  - {table: shop.c, broadcast: Yes}
`

func parse(text string) (*jobfile.Job, error) {
	return jobfile.Parse([]byte(text), "/jobs", func(name string) (string, bool) {
		value, set := map[string]string{"PW": awkward, "N": "8", "URL": "mysql://a:b%2F@h/d", "LOGIN": "a:b/c"}[name]
		return value, set
	})
}

func mustParse(t *testing.T, text string) *jobfile.Job {
	job, err := parse(text)
	require.NoError(t, err)
	return job
}

func TestEveryKey(t *testing.T) {
	job := mustParse(t, everything)
	first := job.Sources[0]
	assert.Equal(t, []any{awkward, "required", "mysql://app@db1:3306/shop"}, []any{first.URL.Password, first.URL.TLS.Mode, first.URL.String()})
	assert.Equal(t, []any{"p$w", []string{"n1:3390", "[::1]:3306"}}, []any{first.Binlog.Password, first.Binlog.Hosts})
	assert.Equal(t, first.Binlog, job.Sources[1].Binlog)
	var targets []string
	for _, target := range job.Targets {
		targets = append(targets, fmt.Sprintln(target.Shards, target.Sharded, target.Format, target.Secret == awkward, target.Key, target.Cache))
	}
	assert.Equal(t, []string{
		"[mysql://app@db3:3306/a mysql://app@db3:3306/b] true  false  \n",
		"[https://hooks.example:443] false debezium true  \n",
		"[redis://cache:6379/2] false canal false user:{id} set\n",
		"[kafka://k1:9092,k2:1/cdc.{schema}] false maxwell false  \n",
		"[file:///jobs/out/changes.jsonl] false canal false  \n",
	}, targets)
	assert.True(t, job.Accepts(jobfile.AcceptExistingRows))
	assert.False(t, job.Accepts(endpoint.AcceptTriggers))

	assert.Equal(t, []any{awkward, "mysql://app@db4:3306"}, []any{job.Limit.Replicas[0].Password, job.Limit.Replicas[0].String()})

	job.Sources, job.Targets, job.Limit.Replicas = nil, nil, nil
	assert.Equal(t, &jobfile.Job{
		Name: "every.key-1", Tables: []string{"shop.*"}, Exclude: []string{"*.tmp_?"}, Mode: "incremental", Consistency: "row", Workers: 8,
		StartFrom: "2026-01-31T08:00:00Z", Skip: "3e11fa47-71ca-11e1-9e33-c80aa9429562:23", OnMissingRow: "stop", Accept: []string{"existing_rows"},
		Limit:      jobfile.Limit{RowsPerSecond: 1000, BytesPerSecond: 2 << 20, MaxLoad: jobfile.Thresholds{"Threads_running": 25, "Threads_connected": 1000}, MaxReplicaLag: units.Duration(1500 * time.Millisecond)},
		Checkpoint: endpoint.URL{Scheme: "file", Path: "/var/j.state", Raw: "file:///var/j.state", Can: connector.Find("file").Can}, StateFile: "/jobs/s", RejectFile: "/r", ErrorLimit: 3, OnGap: jobfile.GapStop,
		Rules: []jobfile.Rule{{
			Table: "shop.a", To: "b", Where: `$env["é 8"] != "😀"`, ShardBy: "id % 3", Buckets: []int{0, 1, 0},
			Columns: []jobfile.ColumnRule{{Name: "z", Expression: "a"}, {Name: "a"}, {Name: "m", Expression: "1", Type: "decimal(4,1)"}},
		}, {Table: "shop.c", Broadcast: true}},
	}, job)
}

func TestDefaultsAndModes(t *testing.T) {
	job := mustParse(t, minimal)
	assert.Equal(t, []any{"all", "transaction", 4, "repair", []string{"*.*"}, "/jobs/j.state", "/jobs/j.rejects.jsonl"},
		[]any{job.Mode, job.Consistency, job.Workers, job.OnMissingRow, job.Tables, job.StateFile, job.RejectFile})
	assert.Equal(t, 10, job.ResyncLimit)
	require.NoError(t, job.SetMode("Full"))
	assert.Equal(t, jobfile.ModeFull, job.Mode)
	assert.Error(t, job.SetMode("both"))

	job = mustParse(t, "name: j\nsource: {url: mysql://a@h}\ntarget: {url: 'stdout:'}")
	assert.Equal(t, jobfile.ModeFull, job.Mode)
	assert.ErrorContains(t, job.SetMode("all"), "no binlog")
}

func TestFilesAsUsersSaveThem(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(everything)
	require.NoError(t, err)
	for _, text := range []string{"\ufeff" + everything, strings.ReplaceAll(everything, "\n", "\r\n"), utf16, "---\n" + everything + "---\n"} {
		assert.Equal(t, mustParse(t, everything), mustParse(t, text))
	}
	_, err = parse(utf16 + "#\x00\x3d\xd8x\x00")
	assert.ErrorContains(t, err, "half of a UTF-16 surrogate pair")
	job := mustParse(t, "{\n\t\"name\": \"j\", \"source\": {\"url\": \"mysql:\\/\\/a:\\ud83d\\ude00@h\"}, \"target\": {\"url\": \"stdout:\"}, \"workers\": 2}")
	assert.Equal(t, []any{"😀", 2}, []any{job.Sources[0].URL.Password, job.Workers})
}

func TestVariablesStayInTheirPartOfAURL(t *testing.T) {
	target := func(text string) endpoint.URL {
		return mustParse(t, "name: j\n"+source+"target:\n  url: "+text).Targets[0].Shards[0]
	}
	assert.Equal(t, "b/", target("${URL}").Password)
	assert.Equal(t, "b/c", target("mysql://${LOGIN}@h:${N}/d").Password)
	assert.Equal(t, awkward, target("redis://:${PW}@h").Password)
	assert.Equal(t, awkward, target("postgresql://h/d?password=${PW}").Query.Get("password"))
	assert.Equal(t, "/data/"+awkward, target("csv:///data/${PW}").Path)
}

// refusals has files, and a part of the error of each.
func refusals() [][2]string {
	url := func(text string) string { return "name: j\n" + source + "target:\n  url: " + text + "\n" }
	rule := func(text string) string { return sharded + "rules:\n  - table: a.b\n    " + text + "\n" }
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 8; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	return [][2]string{
		{"", "empty"}, {"hunter2", "want keys and values"}, {"name: \xe9", "UTF-8"}, {minimal + "---\nname: k", "second document"},
		{bomb, "1 MiB"}, {"a: &a [*a]", "nest"}, {strings.Repeat("[", 50) + strings.Repeat("]", 50), "nest"},
		{minimal + "wokers: 2", `line 7: unknown key "wokers": did you mean workers?`}, {"{\n\"name\": \"j\",\n\"sourse\": 1}", "line 3"},
		{minimal + "name: k", "twice"}, {minimal + "workers: 65", "from 1 to 64"}, {minimal + "mode: ful", "did you mean full?"},
		{minimal + "tables: shop", "SCHEMA.TABLE"}, {minimal + "tables: []", "at least one"}, {minimal + "tables: *.*", "in quotes"},
		{minimal + "tables: a.b, a.c", "one pattern"}, {minimal + "start_from: 2026-01-31", "zone"}, {minimal + "skip: 5", "GTID set"},
		{minimal + "checkpoint: file:///c", "consistency: row"}, {minimal + "sources: []", "either source"},
		{minimal + "limit: {bytes_per_second: fast}", "limit.bytes_per_second"}, {minimal + "reject_file: j.state", "of their own"},
		{"name: a/b\n", "1 to 48"}, {"name: j\n", "source: this key is missing"}, {"name: ${UNSET}", "UNSET is not set"},
		{"name: j\nsource: {url: mysql://a:x,hunter2@h}", "a key is none of"}, {"name: j\nsource: {url: mysql://a:x,hunter,2@h}", "a key is none of"},
		{"name: j\nsource: {url: mysql://a:${PW}@h}", "in quotes"}, {"name: j\nsource: {url: 'stdout:'}", "cannot stand here"},
		{"name: j\nsource: {url: csv:in, binlog: mysql://a@h}", "only a MySQL source"},
		{"name: j\nsources: [{url: mysql://a@h}, {url: mysql://a@h:3306}]", "same url"},
		{url("csv:out") + "mode: all", "only takes a copy"}, {url("mysql://a@h") + "  format: canal", "not for a mysql target"},
		{url("redis://h") + "  cache: delete", "needs a key"}, {url("https://h") + "  secret: *hunter2", "in quotes"},
		{url("https://h") + "  secret: !hunter2", "needs quotes"}, {url("https://h") + "  secret: ${hunter2", "${NAME}"},
		{url("mysql://a:hunter2"), "HOST:PORT"}, {url("mysql://a:1/hunter2@h"), "%2F"}, {url("mysql://a:1?hunter2@h"), "%2F"},
		{url("mysql://a:hunter2%@h"), "%25"}, {url("a:hunter2@h"), "scheme"}, {url("mysql://h"), "needs a user"},
		{url("mysql://a@::1"), "IPv6"}, {url("mysql://a@h:0"), "port"}, {url("mysql://a@h?password=hunter2"), "takes only"},
		{url("mysql://a@h?ssl-mode=verify_ca"), "needs ssl-ca"}, {url("mysql://a@h?ssl-ca=hunter2"), "cannot read"},
		{url("https://a,b/hunter2"), "one host"}, {url("csv://"), "needs a path"},
		{rule("where: !deleted"), "needs quotes"}, {rule("where:"), "empty"}, {rule("to: a.b*"), "SCHEMA.*"},
		{rule("buckets: [0]"), "want shard_by"}, {rule("shard_by: id\n    buckets: [0, 2]"), "buckets[1]: want a whole number from 0 to 1"},
		{rule("shard_by: id\n    broadcast: true"), "keep one"}, {rule("to: x\n  - table: a.b"), "rule on line 8"},
		{rule("columns: {a: b, A: c}"), "twice"}, {rule("columns: {a: max(b, c)}"), "in quotes"},
		{rule("columns: {a: {value: b, type: string}}"), "not a MySQL type"},
		{minimal + "rules: {table: a.b, shard_by: id}", "no target is sharded"},
	}
}

func TestRefusalsNameTheFixAndNoSecret(t *testing.T) {
	for _, c := range refusals() {
		if _, err := parse(c[0]); assert.ErrorContains(t, err, c[1], c[0]) {
			assert.NotContains(t, err.Error(), "hunter")
		}
	}
	_, err := parse(minimal + strings.Repeat("#", jobfile.MaxBytes))
	assert.ErrorContains(t, err, "1 MiB")
}

func requireRoundTrip(t *testing.T, job *jobfile.Job) {
	data, err := job.Encode()
	require.NoError(t, err)
	again, err := jobfile.Parse(data, "/elsewhere", nil)
	require.NoError(t, err, string(data))
	require.Equal(t, job, again)
}

func TestEncodedJobNeedsNoFileOrVariable(t *testing.T) {
	dir := t.TempDir()
	authority, err := os.ReadFile(testbed.NewAuthority(t).CA)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "ca.pem"), authority, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "job.yaml"), []byte("name: j\nsource:\n  url: mysql://a:${JOB_PW}@h?ssl_ca=ca.pem\ntarget:\n  url: csv://out"), 0o600))
	t.Setenv("JOB_PW", awkward)
	job, err := jobfile.Load(filepath.Join(dir, "job.yaml"))
	require.NoError(t, err)
	assert.Equal(t, []string{"verify_ca", string(authority)}, []string{job.Sources[0].URL.TLS.Mode, job.Sources[0].URL.TLS.CA})
	assert.Equal(t, filepath.Join(dir, "out"), job.Targets[0].Shards[0].Path)
	require.NoError(t, os.RemoveAll(dir))
	requireRoundTrip(t, job)
}

func FuzzParse(f *testing.F) {
	f.Add(everything)
	f.Add(minimal)
	for _, c := range refusals() {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, text string) {
		if regexp.MustCompile(`(?i)ssl.[ck]`).MatchString(text) {
			return // it could name any file to read
		}
		if job, err := parse(text); err == nil {
			requireRoundTrip(t, job)
		}
	})
}

func TestDocumentedFilesLoad(t *testing.T) {
	page, err := os.ReadFile("../../docs/job-file.md")
	require.NoError(t, err)
	examples := regexp.MustCompile("(?s)```yaml\n(name:.*?)```").FindAllSubmatch(page, -1)
	require.NotEmpty(t, examples)
	for _, example := range examples {
		_, err := jobfile.Parse(example[1], "/jobs", func(string) (string, bool) { return awkward, true })
		assert.NoError(t, err)
	}
}

// Checkpoints store the digest, so another value would stop every job that has rules.
func TestRulesDigestIsStable(t *testing.T) {
	job := mustParse(t, everything+"  - {table: a.b, where: \"a < 1 && b > '\\u2028\\b'\", columns: {$x<: $$y}}\n")
	assert.Equal(t, "03a3212e9914604b", job.RulesDigest())
}

// A struct tag cannot name a constant, so the two could drift apart.
func TestTagsAllowEachConstant(t *testing.T) {
	risks := []string{jobfile.AcceptExistingRows, endpoint.AcceptCollidingIDs, jobfile.AcceptLostCascades, jobfile.AcceptChangedRules,
		jobfile.AcceptKeptRows, jobfile.AcceptMissingObjects, endpoint.AcceptTriggers, endpoint.AcceptExpired}
	assert.Equal(t, risks, mustParse(t, minimal+"accept: ["+strings.Join(risks, ", ")+"]").Accept)
	for _, mode := range []string{jobfile.ModeAll, jobfile.ModeFull, jobfile.ModeIncremental} {
		assert.Equal(t, mode, mustParse(t, minimal+"mode: "+mode).Mode)
	}
	for _, policy := range []endpoint.TwoWay{
		{Conflict: endpoint.ConflictLatest, Column: "at", Trusted: endpoint.TrustSource},
		{Conflict: endpoint.ConflictTrusted, Trusted: endpoint.TrustTarget},
	} {
		job := mustParse(t, minimal)
		job.TwoWay = policy
		requireRoundTrip(t, job)
	}
	job := mustParse(t, "name: j\non_gap: resnapshot\ntarget: {url: mysql://a@t}\nsource: {binlog: mysql://a@n, snapshot: {url: mysql://a@m, job: mirror}}")
	assert.Equal(t, []any{jobfile.GapResnapshot, job.Sources[0].Snapshot.URL}, []any{job.OnGap, job.Sources[0].URL})
	requireRoundTrip(t, job)
}
