package audit

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
)

func openTrail(t *testing.T, dir string) *Trail {
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	trail := Open(dir, "n1", logger)
	t.Cleanup(func() { _ = trail.file.Close() })
	return trail
}

// read returns what the records say, the newest first.
func read(t *testing.T, trail *Trail, query types.AuditQuery) (all string) {
	records, err := trail.Read(t.Context(), query)
	require.NoError(t, err)
	for _, record := range records {
		all += record.What
	}
	return all
}

func TestReadFiltersAcrossFiles(t *testing.T) {
	trail := openTrail(t, t.TempDir())
	assert.Empty(t, read(t, trail, types.AuditQuery{Limit: 9}))
	trail.Record(types.AuditRecord{What: "a", Kind: types.AuditChange, Channel: "orders", Who: "ci"})
	trail.Record(types.AuditRecord{What: "b", Kind: types.AuditLogin, Channel: "orders", Who: "repl"})
	require.NoError(t, trail.file.Rotate())
	require.NoError(t, os.Mkdir(filepath.Join(trail.dir, "copies"), 0o700))
	time.Sleep(time.Millisecond)
	between := time.Now()
	trail.Record(types.AuditRecord{What: "c", Kind: types.AuditChange, Who: "ci"})
	for query, want := range map[types.AuditQuery]string{
		{Limit: 9}: "cba", {Limit: 2}: "cb", {Limit: 9, Channel: "orders"}: "ba", {Limit: 1, Channel: "orders", Who: "ci"}: "a",
		{Limit: 9, Kind: types.AuditLogin}: "b", {Limit: 9, Since: between}: "c", {Limit: 9, Before: between}: "ba", {Limit: 9, Who: "x"}: "",
	} {
		assert.Equal(t, want, read(t, trail, query), "%+v", query)
	}
}

func TestATornLineLosesOnlyItself(t *testing.T) {
	dir := t.TempDir()
	before := openTrail(t, dir)
	before.Record(types.AuditRecord{What: "a"})
	_, err := before.file.Write([]byte(`{"time":"2027-01-01T00:00:00Z","what":"to`))
	require.NoError(t, err)
	after := openTrail(t, dir)
	const forged = "\n" + `{"time":"2027-01-01T00:00:00Z","what":"forged"}`
	after.Record(types.AuditRecord{What: forged})
	assert.Equal(t, forged+"a", read(t, after, types.AuditQuery{Limit: 9}))
}

func TestManyRefusalsAreSlowedAndSummarized(t *testing.T) {
	trail := openTrail(t, t.TempDir())
	for i := range 100 {
		delay, recorded := trail.Refuse(types.AuditRecord{From: fmt.Sprintf("[2001:db8::%d]:%d", i, i+1), Who: "repl", Channel: "orders"})
		assert.Equal(t, i < freeRefusals, recorded)
		assert.Equal(t, min(time.Duration(max(i+1-freeRefusals, 0))*delayStep, maxDelay), delay)
	}
	assert.Equal(t, maxDelay, trail.Delay("[2001:db8::1]:1", "repl"))
	assert.Zero(t, trail.Delay("[2001:db8::1]:1", "other"), "another account behind the same address")
	assert.Zero(t, trail.Delay("[2001:db9::1]:1", "repl"))

	stopped, stop := context.WithCancel(t.Context())
	stop()
	trail.Run(stopped)
	records, err := trail.Read(t.Context(), types.AuditQuery{Kind: types.AuditRefusal, Limit: 100})
	require.NoError(t, err)
	require.Len(t, records, freeRefusals+1)
	assert.Equal(t, types.AuditRecord{Time: records[0].Time, Member: "n1", Kind: types.AuditRefusal, Channel: "orders", Who: "repl",
		From: "2001:db8::/64", Count: 100 - freeRefusals}, records[0])
	assert.Empty(t, trail.refusals.summarize(time.Now().Add(2*forgetAfter)))
	assert.Zero(t, trail.Delay("[2001:db8::1]:1", "repl"))
}

func TestASummaryBlamesNobodyForTheRefusalsOfOthers(t *testing.T) {
	var r refusals
	for i := range freeRefusals + 3 {
		name := map[bool]string{true: "first", false: "last"}[i <= freeRefusals]
		r.add(types.AuditRecord{From: "[::ffff:192.0.2.1]:1", Who: name, Channel: name}, time.Now())
	}
	assert.Equal(t, []types.AuditRecord{{From: "192.0.2.1", Who: severalNames, Count: 3}}, r.summarize(time.Now()))
}

func TestRefusalsTakeBoundedMemory(t *testing.T) {
	trail := openTrail(t, t.TempDir())
	for i := range 100 {
		trail.Refuse(types.AuditRecord{From: "192.0.2.1:1", Who: fmt.Sprint(i) + strings.Repeat("x", 5000), What: strings.Repeat("x", 5000)})
	}
	one := trail.refusals.byAddress["192.0.2.1"]
	assert.Len(t, one.byName, maxNames)
	assert.Less(t, len(fmt.Sprint(*one)), 4*maxText)
	assert.Equal(t, maxDelay, trail.Delay("192.0.2.1:1", "one that is not counted"))

	for i := range 2 * maxAddresses {
		trail.refusals.add(types.AuditRecord{From: fmt.Sprintf("10.0.%d.%d:1", i/256, i%256)}, time.Now())
	}
	assert.Len(t, trail.refusals.byAddress, maxAddresses+1)
	trail.refusals.summarize(time.Now().Add(2 * forgetAfter))
	assert.Empty(t, trail.refusals.byAddress)
}
