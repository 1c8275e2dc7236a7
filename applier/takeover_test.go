package applier_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier"
	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/jobfile"
	"binraft/internal/test/testbed"
)

// pausing is a writer whose runner stands still just before one kind of write.
type pausing struct {
	endpoint.Writer
	before        string
	reached, wake chan bool
}

func (p pausing) pause(call string) {
	if call == p.before {
		p.reached <- true
		<-p.wake
	}
}

func (p pausing) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	p.pause("copy")
	return p.Writer.Copy(ctx, chunk)
}

func (p pausing) Apply(ctx context.Context, batch endpoint.Batch) (endpoint.Outcome, error) {
	p.pause("apply")
	return p.Writer.Apply(ctx, batch)
}

func (p pausing) open(ctx context.Context, settings endpoint.WriterSettings) (endpoint.WriterParts, error) {
	parts, err := connector.Table{}.OpenWriter(ctx, settings)
	p.Writer = parts.Writer
	parts.Writer = p
	return parts, err
}

var valueOfV = regexp.MustCompile(`"v":"?(\d+)`)

// lastV is the value of column v in the last of some messages that has one.
func lastV(messages ...string) (v string) {
	for _, message := range messages {
		if match := valueOfV.FindStringSubmatch(message); match != nil {
			v = match[1]
		}
	}
	return v
}

func (b bed) testPausedRunners(t *testing.T) {
	redis, kafka := testbed.StartRedis(t), testbed.StartKafka(t)
	var mutex sync.Mutex
	posted := map[string]string{}
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mutex.Lock()
		defer mutex.Unlock()
		posted[r.URL.Path[1:]] = string(body)
	}))
	t.Cleanup(hook.Close)
	for _, target := range []struct {
		name, before string
		// file has the schema's name as %[1]s.
		file   string
		latest func(t *testing.T, schema string) string
	}{
		{"mysql", "copy", "", nil},
		{"mysql", "apply", "", nil},
		{"cache", "copy", "target: {url: '" + redis.URL() + "', key: '%[1]s:{id}'}", func(t *testing.T, schema string) string {
			return lastV(redis.Client.Get(t.Context(), schema+":1").Val())
		}},
		{"stream", "apply", "target: {url: '" + redis.URL() + "', stream: %[1]s, format: maxwell}", func(t *testing.T, schema string) string {
			return lastV(fmt.Sprint(redis.Client.XRevRangeN(t.Context(), schema, "+", "-", 1).Val()))
		}},
		{"kafka", "copy", "target: {url: '" + kafka.URL("%[1]s?partitions=1") + "'}", func(t *testing.T, schema string) string {
			records := kafka.Records(t, schema)[0]
			return lastV(string(records[len(records)-1].Value))
		}},
		{"webhook", "copy", "target: {url: '" + hook.URL + "/%[1]s'}", func(_ *testing.T, schema string) string {
			mutex.Lock()
			defer mutex.Unlock()
			return lastV(posted[schema])
		}},
	} {
		schema := target.name + "_" + target.before
		t.Run(schema, func(t *testing.T) {
			t.Parallel()
			if target.latest == nil {
				target.file = "target: {url: '" + b.server.URL() + "/%[1]s_copy'}\nconsistency: row\ncheckpoint: file://" + t.TempDir() + "/state"
				target.latest = func(t *testing.T, schema string) string { return b.server.Value(t, "SELECT v FROM "+schema+"_copy.t") }
			}
			b.server.Exec(t, "CREATE DATABASE "+schema, "CREATE TABLE "+schema+".t (id INT PRIMARY KEY, v INT)", "INSERT INTO "+schema+".t VALUES (1, 1)")
			job, err := jobfile.Parse(fmt.Appendf(nil, "name: %s\nsource: {url: %q, binlog: %q}\ntables: ['%[1]s.*']\nworkers: 1\n"+target.file,
				schema, b.server.URL(), b.cluster.BinlogURL()), t.TempDir(), nil)
			require.NoError(t, err)
			if target.before == "apply" {
				require.NoError(t, b.run(t, job, applier.Options{}))
				b.server.Exec(t, "UPDATE "+schema+".t SET v = 2")
			}
			paused, ended := pausing{before: target.before, reached: make(chan bool, 1), wake: make(chan bool)}, make(chan error, 1)
			go func() {
				_, err := applier.Run(t.Context(), job, applier.Options{Log: b.log, Writer: paused.open})
				ended <- err
			}()
			testbed.Receive(t, "the first runner to pause", paused.reached)
			b.server.Exec(t, "UPDATE "+schema+".t SET v = 3")

			wake := func() {
				close(paused.wake)
				require.ErrorIs(t, testbed.Receive(t, "the first runner to end", ended), endpoint.ErrTakenOver)
			}
			if target.name == "webhook" {
				b.runUntilItWaits(t, job)
				require.Empty(t, target.latest(t, schema))
				wake()
				require.Empty(t, target.latest(t, schema))
				require.NoError(t, b.run(t, job, applier.Options{}))
			} else {
				require.NoError(t, b.run(t, job, applier.Options{}))
				wake()
			}
			require.Equal(t, "3", target.latest(t, schema))
		})
	}
}

// runUntilItWaits starts a runner, and ends it once it says that it waits for an earlier one.
func (b bed) runUntilItWaits(t *testing.T, job *jobfile.Job) {
	ctx, stop := context.WithTimeout(t.Context(), testbed.Patience)
	defer stop()
	status, _ := applier.Run(ctx, job, applier.Options{Log: b.log, Report: func(s applier.Status) {
		if s.LastError != "" {
			stop()
		}
	}})
	require.Contains(t, status.LastError, "an earlier runner of this job has not ended")
}
