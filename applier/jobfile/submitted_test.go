package jobfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const submittedSource = `source: {url: "mysql://u:p@db1"}` + "\n"

func TestASubmittedJobSurvivesEncoding(t *testing.T) {
	path := filepath.Join(t.TempDir(), "job.yaml")
	t.Setenv("HOOK_SECRET", "a${b}")
	require.NoError(t, os.WriteFile(path, []byte(submittedSource+
		"name: j\nstart_from: earliest\nerror_limit: 3\nmembers: [n2]\ntarget: {url: 'http://hook', secret: '${HOOK_SECRET}'}"), 0o600))
	sent, err := LoadForCluster(path)
	require.NoError(t, err)
	file, err := sent.Encode()
	require.NoError(t, err)

	job, err := ParseSubmitted(file, "j", "/jobs")
	require.NoError(t, err)
	require.True(t, job.ImpliesBinlog())
	require.NotContains(t, string(file), "resync_limit")
	require.Equal(t, ModeAll, job.Mode)
	require.Equal(t, "a${b}", job.Targets[0].Secret)
	require.Equal(t, []string{"n2"}, job.Members)
	require.Equal(t, []string{"/jobs/j.rejects.jsonl"}, job.Files())
}

func TestAResyncLimitSurvivesEncoding(t *testing.T) {
	for key, want := range map[string]int{"": 10, "resync_limit: 0": 0, "resync_limit: 3": 3} {
		sent, err := ParseSubmitted([]byte(submittedSource+"target: {url: 'http://hook'}\n"+key), "j", "/jobs")
		require.NoError(t, err)
		file, err := sent.Encode()
		require.NoError(t, err)
		job, err := ParseSubmitted(file, "j", "/jobs")
		require.NoError(t, err)
		require.Equal(t, want, job.ResyncLimit, key)
	}
}

func TestFilesOfASubmittedJob(t *testing.T) {
	for text, want := range map[string][]string{
		"target: {url: 'http://hook'}":                                         {},
		"target: {url: 'postgres://u@pg/d?sslrootcert=system&sslkey=k'}":       {"/jobs/k"},
		"target: {url: 'kafka://k/t?tls_ca=system&tls_cert=/c'}":               {"system", "/c"},
		"target: {url: 'csv:out'}\nstate_file: s\ncheckpoint: 'file:///x/one'": {"/x/one", "/jobs/s", "/jobs/out"},
	} {
		job, err := ParseSubmitted([]byte(submittedSource+text), "j", "/jobs")
		require.NoError(t, err, text)
		require.Equal(t, want, job.Files(), text)
	}
}

func TestWhatASubmittedJobMayNotSay(t *testing.T) {
	for target, want := range map[string]string{
		"postgres://pg/d":                         "needs postgres://USER",
		"postgres://u@[::1%25a%2Cb]/d":            "no zone",
		"postgres://u@pg/d?host=elsewhere":        "takes only these",
		"postgres://u@pg/d?service=s":             "takes only these",
		"postgres://u@pg/d?%20passfile=p":         "takes only these",
		"postgres://u@pg/d?sslkey=/a&sslkey=/b":   "once each",
		"postgres://u@pg/d?sslkey=/jobs/a+b":      "no space",
		"postgres://u@pg/d?sslkey=/jobs/../a.key": "no ..",
		"file:///jobs/%2e%2e/out":                 "no ..",
		"mysql://u@db2?SSL_KEY=/jobs/a.key":       "reads no file",
	} {
		_, err := ParseSubmitted([]byte(submittedSource+"target: {url: '"+target+"'}"), "j", "/jobs")
		require.ErrorContains(t, err, want, target)
	}
	_, err := ParseSubmitted([]byte("sources: [{url: 'mysql://u@a'}, {url: 'mysql://u@b'}]\ntarget: {url: 'mysql://u@c'}"), "j", "/jobs")
	require.ErrorContains(t, err, "give each its channel or a binlog")
}
