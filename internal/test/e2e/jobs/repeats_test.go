//go:build chaos

package jobs

import "testing"

func TestRepeatJobsThatStopWithAToken(t *testing.T) {
	t.Parallel()
	testJobsThatStop(t, withToken)
}

func TestRepeatJobsOutliveMembersWithAToken(t *testing.T) {
	t.Parallel()
	testJobsOutliveMembers(t, withToken)
}
