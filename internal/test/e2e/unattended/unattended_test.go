package unattended

import "testing"

func TestUnattended(t *testing.T) {
	b := startBed(t)
	for name, test := range map[string]func(*testing.T){
		"ordinary work":                 func(t *testing.T) { b.testOrdinaryWork(t, inTurn) },
		"resync":                        b.testResync,
		"a table that keeps needing it": b.testKeepsNeeding,
		"a crash after announcing":      b.testCrashAfterAnnouncing,
		"a parent leaves":               b.testParentLeaves,
		"a stale foreign key":           b.testStaleKey,
		"a consumer creates":            b.testConsumerCreates,
		"what a resync would lose":      b.testWouldLose,
		"an edited file":                b.testEdits,
		"a shadow that is lost":         b.testShadowIsLost,
		"a parent that moves":           b.testParentMoves,
		"shards":                        b.testShards,
		"online schema changes":         b.testOnlineChanges,
		"a random workload":             func(t *testing.T) { b.testRandom(t, 1, 20) },
	} {
		t.Run(name, test)
	}
}

// inTurn gives each case one kind of target. make chaos runs each on all.
func inTurn(number int) []string { return []string{toPostgres, toMessages, toMySQL}[number%3:][:1] }
