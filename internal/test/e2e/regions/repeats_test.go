//go:build chaos

package regions

import "testing"

func TestRepeatCrossingDDLWhereTheWritingSideHasTheLastWord(t *testing.T) {
	testCrossingDDL(t, startPair(t), "writing", "target", "source")
}
