package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"binraft/api/types"
	"binraft/internal/channel/state"
)

const (
	// sameSpeed is the difference in the time to catch up under which priority decides.
	sameSpeed = time.Second
	// probeTime is how long a choice waits for an instance's answer, and how silent a candidate may be.
	probeTime = 500 * time.Millisecond
)

// Candidates returns the instances that could be promoted, the best first: by how many others could
// not follow its version, then by how soon it can have applied everything, then by priority.
func Candidates(v *View) []*state.Instance {
	type candidate struct {
		*state.Instance
		leftBehind int
		catchUp    time.Duration
	}
	var found []candidate
	for instance, seen := range v.each {
		if NotCandidate(v, instance, seen) == "" {
			found = append(found, candidate{instance, v.olderThan(seen.Series), seen.CatchUp})
		}
	}
	ranked := make([]*state.Instance, 0, len(found))
	for len(found) > 0 {
		soonest := slices.MinFunc(found, func(a, b candidate) int { return cmp.Or(a.leftBehind-b.leftBehind, cmp.Compare(a.catchUp, b.catchUp)) })
		best := soonest
		for _, c := range found {
			if c.leftBehind == soonest.leftBehind && c.catchUp < soonest.catchUp+sameSpeed && cmp.Or(best.Priority-c.Priority, cmp.Compare(c.catchUp, best.catchUp)) < 0 {
				best = c
			}
		}
		ranked, found = append(ranked, best.Instance), slices.DeleteFunc(found, func(c candidate) bool { return c == best })
	}
	return ranked
}

// olderThan counts the instances that could not follow a source of that series. The old source is among them, as it is to return.
func (v *View) olderThan(series int) (count int) {
	for _, seen := range v.each {
		if seen.Series != 0 && seen.Series < series {
			count++
		}
	}
	return count
}

// NotCandidate says why an instance would not be promoted, or returns "".
func NotCandidate(v *View, instance *state.Instance, seen *Observation) string {
	source, _ := v.source()
	switch health, problem := Health(v, instance, seen); {
	case instance == source:
		return "it is the source"
	case v.inFailover(instance):
		return "a failover is at work on it"
	case instance.Priority == 0:
		return "its priority is 0"
	case instance.Maintenance:
		return "it is in maintenance"
	case health != types.InstanceOK && health != types.InstanceLagging:
		return fmt.Sprintf("it is %s: %s", health, problem)
	case seen.Silence >= probeTime || seen.Error != "":
		return "it has not answered just now"
	}
	return seen.Unfit
}

// awaitsProbes tells whether an instance that may be the best candidate is about to answer.
func (v *View) awaitsProbes() bool {
	source, _ := v.source()
	for instance, seen := range v.each {
		if instance != source && !v.current(seen) && !seen.Busy && seen.Silence < probeTime {
			return true
		}
	}
	return false
}

// WhyNoCandidate explains an empty list of Candidates.
func WhyNoCandidate(v *View) string {
	var reasons []string
	source, _ := v.source()
	for instance, seen := range v.each {
		if instance != source {
			reasons = append(reasons, instance.Name+": "+NotCandidate(v, instance, seen))
		}
	}
	if len(reasons) == 0 {
		return "there is no replica to promote; add one with `binraft instance add`"
	}
	return "no instance can be promoted (" + strings.Join(reasons, "; ") + ")"
}

// ranking is the evidence for a choice.
func (v *View) ranking() (lines []string) {
	source, _ := v.source()
	for instance, seen := range v.each {
		if reason := NotCandidate(v, instance, seen); reason == "" {
			catchUp := "applies nothing"
			if seen.CatchUp < Stalled {
				catchUp = fmt.Sprintf("catches up in %v", seen.CatchUp.Round(10*time.Millisecond))
			}
			lines = append(lines, fmt.Sprintf("%s: %s, priority %d, MySQL %d.%d", instance.Name, catchUp, instance.Priority, seen.Series/100, seen.Series%100))
		} else if instance != source {
			lines = append(lines, instance.Name+": "+reason)
		}
	}
	return lines
}
