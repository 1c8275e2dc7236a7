// Package liveness has each voter watch the source on a connection of its own, and brings their votes to the leader.
// A vote says how long the source has not answered, and whether it may have committed without waiting for the cluster.
package liveness

import "time"

const (
	// Interval is how often a voter asks the source.
	Interval = 250 * time.Millisecond
	// maxTick is the most that one Tick adds to a silence. A member that was itself paused has not been listening.
	maxTick = 500 * time.Millisecond
	// maxGap is the longest time between two answers that still counts as watching.
	maxGap = time.Second
)

// Answer is the outcome of asking the source once. Silence is none.
type Answer int

// The answers. All but the last two are signs of life.
const (
	Waiting  Answer = iota // its commits wait for a semi-sync replica, and one is attached
	Detached               // they wait, and none is attached
	Async                  // they do not wait
	Unread                 // it replied with an error, or only greeted
	Dropped                // something closed the connection without a reply
	Refused                // nothing listens at its address
)

// Vote is what one voter knows of the source.
type Vote struct {
	Member string `json:"member"`
	Addr   string `json:"addr"`
	// Silence is how long its questions have had no answer. Refused tells that the last connection was refused or dropped.
	Silence time.Duration `json:"silence"`
	Refused bool          `json:"refused,omitempty"`
	// Answered tells that the source has shown life at all, and Detached that it last had no semi-sync replica.
	Answered bool `json:"answered,omitempty"`
	Detached bool `json:"detached,omitempty"`
	// Unverified is the age of the last question that found the source waiting for an attached replica. It counts from the
	// asking, and through a pause of this member, so no delay makes old news look fresh.
	Unverified time.Duration `json:"unverified"`
	// Confirmed tells that a leader has seen the source lossless while this voter ran. Since the last time, the voter
	// could not tell for Blind whether commits wait there, and Async tells that it has seen that they do not.
	Confirmed bool          `json:"confirmed,omitempty"`
	Blind     time.Duration `json:"blind"`
	Async     bool          `json:"async,omitempty"`
}

// Watch turns one voter's answers from one source into its vote. It does no I/O and reads no clock.
type Watch struct {
	vote Vote
	// asking tells that there has been a question, and no sign of life since.
	asking bool
	ticked time.Time
	// asked is the time of the last question, verified that of the last which found it Waiting, and detached of the last answer Detached.
	asked, verified, detached time.Time
	// covered is when the source last could not commit unnoticed: it was seen waiting, or not running.
	covered time.Time
	// blindUntil is the end of the last gap that Blind counts, and async the last answer that was Async.
	blindUntil, async time.Time
}

// NewWatch returns a member's watch of the source at an address.
func NewWatch(member, addr string) *Watch { return &Watch{vote: Vote{Member: member, Addr: addr}} }

// Tick lets time pass. It must be called several times in maxTick.
func (w *Watch) Tick(now time.Time) {
	if w.asking {
		w.vote.Silence += min(now.Sub(w.ticked), maxTick)
	}
	if w.covered.IsZero() {
		w.covered = now
	}
	w.ticked = now
}

// Ask notes that a question has been sent.
func (w *Watch) Ask(now time.Time) {
	w.Tick(now)
	w.asking, w.asked = true, now
}

// Hear notes its answer.
func (w *Watch) Hear(now time.Time, answer Answer) {
	w.Tick(now)
	if w.vote.Refused = answer >= Dropped; !w.vote.Refused {
		w.asking, w.vote.Silence, w.vote.Answered = false, 0, true
	}
	switch answer {
	case Waiting, Detached, Refused:
		if blind := w.blind(now); blind != w.vote.Blind {
			w.vote.Blind, w.blindUntil = blind, now
		}
		w.covered = now
	case Async:
		w.vote.Async, w.async = true, now
	}
	if answer == Waiting && w.asked.After(w.verified) {
		w.verified = w.asked
	} else if answer == Detached {
		w.detached = now
	}
	if answer < Unread {
		w.vote.Detached = answer == Detached
	}
}

// Overhear notes an answer to another question than the watch's own, which may still be pending. Its silence then begins anew.
func (w *Watch) Overhear(now time.Time, answer Answer) {
	asking := w.asking
	w.Hear(now, answer)
	w.asking = asking
}

// Confirm notes that the leader has seen the source lossless since the given time. The news may be late, so what happened after that time still counts.
func (w *Watch) Confirm(at time.Time) {
	if w.vote.Confirmed = true; !at.Before(w.blindUntil) {
		w.vote.Blind = 0
	}
	if at.After(w.covered) {
		w.covered = at
	}
	if at.After(w.verified) {
		w.verified = at
	}
	if at.After(w.detached) {
		w.vote.Detached = false
	}
	if at.After(w.async) {
		w.vote.Async = false
	}
}

func (w *Watch) blind(now time.Time) time.Duration {
	if gap := now.Sub(w.covered); gap > maxGap {
		return w.vote.Blind + gap
	}
	return w.vote.Blind
}

// Vote returns the present vote.
func (w *Watch) Vote(now time.Time) Vote {
	w.Tick(now)
	vote := w.vote
	vote.Blind, vote.Unverified = w.blind(now), now.Sub(w.verified)
	return vote
}
