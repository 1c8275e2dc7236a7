//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// rounds is how often a cheap measure is repeated.
const rounds = 3

const (
	megabyte = 1e6
	gigabyte = 1e9
)

func TestTargets(t *testing.T) {
	var results table
	for _, measure := range []struct {
		name string
		run  func(*testing.T, *table)
	}{
		{"Ingest", measureIngest},
		{"Serve", measureServing},
		{"Memory", measureMemory},
		{"History", measureHistory},
		{"Readers", measureReaders},
		{"Restart", measureRestart},
		{"SemiSync", measureSemiSync},
		{"Stall", measureStalls},
		{"Failover", measureFailover},
		{"WritePort", measureWritePort},
		{"Lag", measureLag},
		{"Apply", measureApply},
		{"Copy", measureCopy},
		{"JobMemory", measureJobMemory},
		{"Subscriptions", measureSubscriptions},
		{"Canal", measureCanal},
		{"Lines", measureLines},
		{"Kafka", measureKafka},
		{"Postgres", measurePostgres},
		{"Distant", measureDistant},
		{"JobMove", measureJobMove},
		{"Resync", measureResync},
		{"FleetIdle", measureFleetIdle},
		{"FleetIngest", measureFleetIngest},
		{"FleetIsolation", measureFleetIsolation},
	} {
		t.Run(measure.name, func(t *testing.T) { measure.run(t, &results) })
	}
	fmt.Printf("\nOn %d cores (%s):\n\n%s\n", runtime.NumCPU(), runtime.GOARCH, results)
	if scale(t) < 1 {
		fmt.Printf("The sizes were scaled by %g, so these figures say nothing of the targets.\n", scale(t))
		return
	}
	for _, r := range results {
		if r.target != "" && !r.holds {
			t.Errorf("missed: %s", r.measure)
		}
	}
}

// scale is the share of their sizes at which the measures run, for trying their code.
func scale(t *testing.T) float64 {
	t.Helper()
	share, err := strconv.ParseFloat(cmp.Or(os.Getenv("BENCH_SCALE"), "1"), 64)
	require.True(t, err == nil && share >= 0.01 && share <= 1, "BENCH_SCALE must be a number from 0.01 to 1")
	return share
}

func scaled(t *testing.T, size int) int { return int(float64(size) * scale(t)) }

// result is a row of the table.
type result struct {
	measure    string
	unit       string
	ours, peer float64
	peerName   string // empty if there is no peer
	target     string // empty if there is only an aim
	holds      bool
	// aim is a harder target, which is reported and fails nothing. It may be empty.
	aim     string
	reached bool
}

type table []result

func (tb *table) add(r result) { *tb = append(*tb, r) }

func (tb table) String() string {
	var text strings.Builder
	text.WriteString("| Measure | binraft | Peer | Ratio | Target | Aim |\n|---|---|---|---|---|---|\n")
	for _, r := range tb {
		peer, ratio := "", ""
		if r.peerName != "" {
			peer, ratio = fmt.Sprintf("%s: %s %s", r.peerName, figure(r.peer), r.unit), fmt.Sprintf("%.2f×", r.ours/r.peer)
		}
		fmt.Fprintf(&text, "| %s | %s %s | %s | %s | %s | %s |\n", r.measure, figure(r.ours), r.unit, peer, ratio,
			verdict(r.target, r.holds), verdict(r.aim, r.reached))
	}
	return text.String()
}

func verdict(goal string, met bool) string {
	switch {
	case goal == "":
		return ""
	case met:
		return goal + ": met"
	default:
		return goal + ": **missed**"
	}
}

// figure prints about three significant digits, and never an exponent for a large value.
func figure(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

func percentile[T cmp.Ordered](values []T, percent int) T {
	return slices.Sorted(slices.Values(values))[len(values)*percent/100]
}

func median[T cmp.Ordered](values []T) T { return percentile(values, 50) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
