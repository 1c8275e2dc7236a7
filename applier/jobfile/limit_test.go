package jobfile

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestThresholds(t *testing.T) {
	parse := func(target, limit string) (*Job, error) {
		return ParseSubmitted([]byte(submittedSource+"target: {url: '"+target+"'}\nlimit: "+limit), "j", "/jobs")
	}
	job, err := parse("mysql://u@db2", `{max_load: "Threads_running=25, Innodb_row_lock_current_waits=0", replicas: ["mysql://u:hidden@db3"]}`)
	require.NoError(t, err)
	require.Equal(t, Thresholds{"Threads_running": 25, "Innodb_row_lock_current_waits": 0}, job.Limit.MaxLoad)
	require.Equal(t, "1s", job.Limit.MaxReplicaLag.String())
	file, err := job.Encode()
	require.NoError(t, err)
	sent, err := ParseSubmitted(file, "j", "/jobs")
	require.NoError(t, err)
	require.Equal(t, job.Limit, sent.Limit)

	job, err = parse("postgres://u@pg/d", `{replicas: "postgres://u@standby/d?sslkey=/keys/k"}`)
	require.NoError(t, err)
	require.Equal(t, []string{"/keys/k"}, job.Files())
	_, err = parse("postgres://u@pg/d", "{max_replica_lag: 2s}")
	require.NoError(t, err)

	for limit, want := range map[string]string{
		"{max_load: Threads_running}":                            "each with a number",
		"{max_load: {Threads_running: -1}}":                      "each with a number",
		"{max_load: {Threads_running: NaN}}":                     "each with a number",
		"{max_load: {\"a'b\": 1}}":                               "each with a number",
		"{max_load: {Threads_running: 1, threads_RUNNING: 2}}":   "given twice",
		"{max_replica_lag: 2s}":                                  "name the target's replicas",
		"{max_replica_lag: 2, replicas: 'mysql://u@db3'}":        "with its unit",
		"{max_replica_lag: 0, replicas: 'mysql://u@db3'}":        "more than 0",
		"{replicas: 'postgres://u:hidden@pg/d'}":                 "with the same scheme",
		"{replicas: 'mysql://u:hidden@db3,db4'}":                 "one host",
		"{replicas: 'mysql://u:hidden@db3?ssl-key=/keys/a.key'}": "reads no file",
	} {
		_, err := parse("mysql://u@db2", limit)
		require.ErrorContains(t, err, want, limit)
		require.NotContains(t, err.Error(), "hidden")
	}
	_, err = Parse([]byte("name: j\nsource: {url: 'csv:in'}\ntarget: {url: 'mysql://u@db2'}\nlimit: {max_load: {Threads_running: 9}}"), "/jobs", nil)
	require.ErrorContains(t, err, "no load to ask for")
}
