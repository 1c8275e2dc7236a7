package liveness_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"binraft/internal/channel/liveness"
)

const (
	second   = time.Second
	interval = liveness.Interval
)

// voter drives a watch on a clock of its own.
type voter struct {
	*liveness.Watch
	now time.Time
}

// wait lets time pass while the member runs.
func (v *voter) wait(length time.Duration) {
	for range length / interval {
		v.now = v.now.Add(interval)
		v.Tick(v.now)
	}
}

// answer has a question answered after the given time.
func (v *voter) answer(after time.Duration, answer liveness.Answer) {
	v.Ask(v.now)
	v.wait(after)
	v.Hear(v.now, answer)
}

func TestWatch(t *testing.T) {
	type vote = liveness.Vote
	for name, c := range map[string]struct {
		// story begins just after the source was found waiting.
		story func(v *voter)
		want  vote
	}{
		"no question, no silence": {func(v *voter) { v.wait(second) }, vote{Unverified: second}},
		"silence counts from the question": {
			func(v *voter) { v.wait(second); v.Ask(v.now); v.wait(2 * second) },
			vote{Silence: 2 * second, Unverified: 3 * second, Blind: 3 * second}},
		"its own pause is little silence, and all blindness": {
			func(v *voter) { v.Ask(v.now); v.now = v.now.Add(time.Minute) },
			vote{Silence: second / 2, Unverified: time.Minute, Blind: time.Minute}},
		"an error is life, and verifies nothing": {
			func(v *voter) { v.answer(2*second, liveness.Unread) }, vote{Unverified: 2 * second, Blind: 2 * second}},
		"a source that refuses commits nothing": {
			func(v *voter) { v.answer(second, liveness.Refused); v.answer(second, liveness.Refused) },
			vote{Refused: true, Silence: 2 * second, Unverified: 2 * second}},
		"one behind a proxy that drops may": {
			func(v *voter) { v.answer(second, liveness.Dropped); v.answer(second, liveness.Dropped) },
			vote{Refused: true, Silence: 2 * second, Unverified: 2 * second, Blind: 2 * second}},
		"an answer ends a refusal":                {func(v *voter) { v.answer(0, liveness.Refused); v.answer(0, liveness.Waiting) }, vote{}},
		"a late answer is as old as its question": {func(v *voter) { v.answer(second, liveness.Waiting) }, vote{Unverified: second}},
		"life on another connection begins the silence anew": {
			func(v *voter) {
				v.Ask(v.now)
				v.wait(interval)
				v.Overhear(v.now, liveness.Unread)
				v.wait(2 * interval)
			},
			vote{Silence: 2 * interval, Unverified: 3 * interval}},
		"gaps add up": {
			func(v *voter) {
				v.answer(2*second, liveness.Waiting)
				v.answer(3*second, liveness.Waiting)
				v.answer(0, liveness.Waiting)
			},
			vote{Blind: 5 * second}},
		"a confirmation ends them": {
			func(v *voter) { v.answer(2*second, liveness.Waiting); v.Confirm(v.now) }, vote{Confirmed: true}},
		"a late confirmation does not": {
			func(v *voter) { began := v.now; v.answer(2*second, liveness.Waiting); v.Confirm(began) },
			vote{Confirmed: true, Unverified: 2 * second, Blind: 2 * second}},
		"async outlasts the next answer": {
			func(v *voter) { v.answer(0, liveness.Async); v.answer(0, liveness.Waiting) }, vote{Async: true}},
		"and an earlier confirmation": {
			func(v *voter) { began := v.now; v.answer(interval, liveness.Async); v.Confirm(began) },
			vote{Async: true, Confirmed: true, Unverified: interval}},
		"but not a later one": {
			func(v *voter) { v.answer(0, liveness.Async); v.wait(interval); v.Confirm(v.now) }, vote{Confirmed: true}},
		"detached outlasts an error and an earlier confirmation": {
			func(v *voter) {
				began := v.now
				v.answer(interval, liveness.Detached)
				v.answer(0, liveness.Unread)
				v.Confirm(began)
			},
			vote{Detached: true, Confirmed: true, Unverified: interval}},
		"a later confirmation shows that it is attached": {
			func(v *voter) { v.answer(0, liveness.Detached); v.wait(interval); v.Confirm(v.now) }, vote{Confirmed: true}},
	} {
		t.Run(name, func(t *testing.T) {
			v := &voter{liveness.NewWatch("m1", "db1"), time.Unix(1_800_000_000, 0)}
			v.answer(0, liveness.Waiting)
			c.story(v)
			c.want.Member, c.want.Addr, c.want.Answered = "m1", "db1", true
			assert.Equal(t, c.want, v.Vote(v.now))
		})
	}
}

func TestANewWatchVouchesForNothing(t *testing.T) {
	vote := liveness.NewWatch("m1", "db1").Vote(time.Unix(1_800_000_000, 0))
	assert.False(t, vote.Answered || vote.Confirmed || vote.Refused)
	assert.Zero(t, vote.Silence)
	assert.Greater(t, vote.Unverified, time.Hour)
}
