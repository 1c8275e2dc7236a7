//go:build chaos

package regions

import "testing"

func TestRepeatCrossingDDLWhereTheWritingSideHasTheLastWord(t *testing.T) {
	testCrossingDDL(t, startPair(t), "writing", "target", "source")
}

func TestRepeatRandomConflictsWithATrustedSide(t *testing.T) {
	p := startPair(t)
	p.testTrustedSide(t)
	p.writeThroughFaults(t, "trusted", 1)
}
