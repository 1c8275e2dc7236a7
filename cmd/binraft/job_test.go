package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/progress"
	"binraft/applier/model"
)

func TestJobFlagsAreCheckedBeforeAnyConnection(t *testing.T) {
	path := filepath.Join(t.TempDir(), "job.yaml")
	require.NoError(t, os.WriteFile(path, []byte("name: j\nsource: {url: csv:in}\ntarget: {url: jsonl:out}"), 0o600))
	for flag, cause := range map[string]string{
		"--mode=both": "--mode: want all", "--mode=all": "can only be copied", "--until=5": "--until: ", "--until=": "is empty",
		"--until=3e11fa47-71ca-11e1-9e33-c80aa9429562:1": "mode full does not follow",
	} {
		_, err := run(nil, "", "job", "run", path, flag)
		assert.ErrorContains(t, err, cause)
	}
}

func TestASecondRunOfACopySaysThatItWroteNothing(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "job.yaml")
	require.NoError(t, os.Mkdir(filepath.Join(folder, "in"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "in", "shop.t.csv"), []byte("id,name\n1,a\n"), 0o600))
	require.NoError(t, os.WriteFile(path, []byte("name: j\nsource: {url: csv:in}\ntarget: {url: jsonl:out}"), 0o600))
	for _, again := range []bool{false, true} {
		printed, err := run(nil, "", "job", "run", path)
		require.NoError(t, err)
		assert.Equal(t, again, strings.Contains(printed, "already done, so this run wrote nothing; `binraft job reset`"), printed)
	}
}

func copying(rows int64) applier.Status {
	return applier.Status{Phase: checkpoint.Copying, Tables: []applier.TableProgress{
		{Name: model.Name{Schema: "shop", Table: "a"}, Rows: 100, Estimate: 500, Done: true},
		{Name: model.Name{Schema: "shop", Table: "b"}, Rows: rows, Estimate: 9000},
	}}
}

func TestProgressLinesGiveRateAndTimeLeft(t *testing.T) {
	log, hook := logtest.NewNullLogger()
	lines, start := &progressLines{log: log}, time.Now()
	for second := range 100 {
		status := applier.Status{Phase: checkpoint.Streaming, Changes: 7, LagKnown: true}
		if second <= 5 {
			status = copying(int64(2000 + 100*second))
		}
		lines.report(status, start.Add(time.Duration(second)*time.Second))
	}
	var messages []string
	for _, entry := range hook.AllEntries() {
		messages = append(messages, entry.Message)
	}
	const idle = "streaming: 7 changes, 0/s, lag 0s"
	assert.Equal(t, []string{"copying: 2,600 of ~9,100 rows, 100/s, 1m5s left", idle, idle}, messages)
}

func TestProgressLinesTellOfResyncs(t *testing.T) {
	log, hook := logtest.NewNullLogger()
	lines, start := &progressLines{log: log}, time.Now()
	status := applier.Status{Phase: progress.Resyncing, LagKnown: true, Lag: time.Minute, StreamLag: time.Second, Resyncs: []progress.ResyncProgress{
		{Name: model.Name{Schema: "shop", Table: "a"}, State: checkpoint.Copying, Rows: 2000, Estimate: 9000}, {Name: model.Name{Table: "b"}, State: progress.Waiting}}}
	lines.report(status, start)
	lines.report(status, start.Add(busyLogInterval))
	assert.Equal(t, "resyncing: 0 changes, 0/s, lag 1m0s, and 1s for the other tables; shop.a: copying, 2,000 of ~9,000 rows; b: waiting", hook.LastEntry().Message)
}

func TestBarsLoseNoLogLine(t *testing.T) {
	var terminal bytes.Buffer
	log := logrus.New()
	log.SetOutput(&terminal)
	report, finish := showProgress(log, true)
	report(copying(2000))
	report(applier.Status{Phase: progress.Resyncing, Resyncs: []progress.ResyncProgress{{State: checkpoint.Copying, Rows: 1}}})
	log.Info("during the bars")
	finish()
	log.Info("after the bars")
	assert.Regexp(t, "(?s)during the bars.*after the bars", terminal.String())
}
