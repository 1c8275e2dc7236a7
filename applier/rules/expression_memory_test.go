// These tests fill hundreds of megabytes on one goroutine, where the race detector is slow and has nothing to find.

//go:build !race

package rules_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/jobfile"
	"binraft/applier/model"
)

// chain declares v0 as first, and each later variable as step, in which @ is the one before and $ the first.
func chain(first, step string, steps int, result string) string {
	text := "let v0 = " + first + "; "
	for i := range steps {
		text += fmt.Sprintf("let v%d = %s; ", i+1, strings.NewReplacer("@", fmt.Sprint("v", i), "$", "v0").Replace(step))
	}
	return text + strings.ReplaceAll(result, "@", fmt.Sprint("v", steps))
}

func TestAnExpressionCannotBuildWithoutBound(t *testing.T) {
	const megabyte, limit = `repeat("xxxxxxxxx", 100000)`, "builds more than"
	for name, c := range map[string][2]string{
		"doubled text":        {chain(`repeat("x", 64)`, "@ + @", 22, "len(@)"), limit},
		"doubled in a loop":   {`len(reduce(1..22, #acc + #acc, repeat("x", 64)))`, limit},
		"many copies":         {chain(megabyte, "upper($)", 300, "len(@)"), limit},
		"many slices":         {chain(megabyte, "$[1:]", 100, "len(@)"), limit},
		"copies in a list":    {"len(map(1..300, " + megabyte + "))", limit},
		"shared lists":        {chain(megabyte, "[@, @]", 8, "len(toJSON(@))"), limit},
		"shared maps":         {chain(megabyte, "{a: @, b: @}", 8, "len(toJSON(@))"), limit},
		"joined lists":        {"let l = 1..900000; len(concat(l" + strings.Repeat(", l", 15) + "))", limit},
		"split text":          {chain(megabyte, "@ + @", 4, `len(split(@, ""))`), limit},
		"parsed JSON":         {chain(`repeat("[],", 200000)`, "@ + @", 5, `len(fromJSON("[" + @ + "0]"))`), limit},
		"indented JSON":       {`len(toJSON(fromJSON(repeat("[", 9000) + repeat("]", 9000))))`, limit},
		"a growing layout":    {chain(`repeat("111111111", 100000)`, `date("2026-11-11").Format(@)`, 7, "len(@)"), "at most 64 KiB"},
		"nested loops":        {"let l = 1..3000; all(l, all(l, true))", limit},
		"a growing exponent":  {chain(`decimal("1e400")`, "@ * @", 10, "@ > 1"), "digits"},
		"a method of numbers": {"price.Pow(price - price + 2.5) > 1", "only dates and durations"},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		assert.Contains(t, evaluate(t, c[0]), c[1], name)
		runtime.ReadMemStats(&after)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(512<<20), name)
	}
}

func TestALargeValueIsWithinAnExpressionsLimit(t *testing.T) {
	const size = 40 << 20
	rule := jobfile.Rule{Table: "*.*", Columns: columns("out", `all(1..20, len(body) > #) ? len(body + "a" + "b") : 0`)}
	route, err := bindIn(t, job(rule), table(t, "id:int", "body:longblob"))
	require.NoError(t, err)
	large := row("1,x")
	large[1] = model.Value{Kind: model.Present, Text: strings.Repeat("x", size)}
	out, _, err := route.Row(large, 0)
	require.NoError(t, err)
	require.Equal(t, fmt.Sprint(size+2), out[len(out)-1].Text)
}
