package promise

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"binraft/internal/mysql/gtid"
)

// Judge runs every checker. It returns the first breach of each promise that was broken, by the promise's name.
func Judge(h History) map[string]error {
	broken := map[string]error{}
	for name, check := range map[string]func(History) error{
		"ordered": ordered, "unique": unique, "atomic": atomic, "complete": complete, "resumable": resumable, "durable": durable,
		"single writer": singleWriter,
	} {
		if err := check(h); err != nil {
			broken[name] = fmt.Errorf("%s: %w", name, err)
		}
	}
	return broken
}

// ordered: transactions come in the source's order, their bytes unchanged but for log_pos and the checksum.
func ordered(h History) error {
	ranks := h.ranks()
	return h.eachDump(func(d Dump) error {
		last := 0
		for _, tx := range d.transactions() {
			rank, known := ranks[tx.GTID]
			if !known {
				continue // a matter for atomic
			}
			if rank < last {
				return fmt.Errorf("%s came after %s", tx.GTID, h.Source[last].GTID)
			}
			last = rank
			want := h.Source[rank].Events
			for i, e := range tx.Events[:min(len(tx.Events), len(want))] {
				if e.Size != want[i].Size || e.Digest != want[i].Digest {
					return fmt.Errorf("event %d of %s, which ends at %s, differs from the source's", i, tx.GTID, e.End)
				}
			}
		}
		if d.Ending == Garbled {
			return fmt.Errorf("the stream was garbled: %s", d.Message)
		}
		return nil
	})
}

// unique: each GTID comes once, also to a reader that resumes.
func unique(h History) error {
	return h.eachDump(func(d Dump) error {
		held := d.Has.Clone()
		for _, tx := range d.transactions() {
			if held.Contains(tx.GTID) {
				return fmt.Errorf("%s came again, at %s", tx.GTID, tx.Events[0].start())
			}
			held.Add(tx.GTID)
		}
		return nil
	})
}

// atomic: only whole transactions come, and only those that stay in the history.
func atomic(h History) error {
	ranks := h.ranks()
	return h.eachDump(func(d Dump) error {
		var open gtid.GTID
		events := 0
		for _, e := range d.Events {
			continues := e.Kind == Change || e.Kind == Commit
			switch {
			case open.IsZero() && continues:
				return fmt.Errorf("the event that ends at %s belongs to no transaction", e.End)
			case !open.IsZero() && !continues:
				return fmt.Errorf("%s is torn: it broke off after %d events, and the stream went on", open, events)
			case e.Kind == Begin:
				if _, committed := ranks[e.GTID]; !committed {
					return fmt.Errorf("%s was served, but is no part of the committed history", e.GTID)
				}
				open, events = e.GTID, 0
			}
			if events++; e.Kind == Commit {
				if want := len(h.Source[ranks[open]].Events); events != want {
					return fmt.Errorf("%s has %d events, and %d on the source", open, events, want)
				}
				open = gtid.GTID{}
			}
		}
		if !open.IsZero() && d.Ending == Finished {
			return fmt.Errorf("the log ends inside %s", open)
		}
		return nil
	})
}

// complete: there is no silent gap, and error 1236 names history that is really gone.
func complete(h History) error {
	ranks := h.ranks()
	return h.eachDump(func(d Dump) error {
		held, due := d.Has.Clone(), 0
		for _, tx := range d.transactions() {
			held.Add(tx.GTID)
			due = max(due, ranks[tx.GTID])
		}
		if d.Final && d.Ending != Refused {
			due = len(h.Source)
		}
		var next gtid.GTID
		for rank, tx := range h.Source {
			if held.Contains(tx.GTID) {
				continue
			}
			if next = tx.GTID; rank < due {
				return fmt.Errorf("%s never came, and no error said so", next)
			}
			break
		}
		if d.Ending != Refused {
			return nil
		}
		named, err := namedSet(d.Message)
		switch {
		case err != nil:
			return fmt.Errorf("error 1236 names no set: %s", d.Message)
		case !h.Purged.ContainsSet(named):
			return fmt.Errorf("error 1236 names transactions that were never purged: %s", d.Message)
		case d.From.File == "" && (!named.Contains(next) || !named.Intersect(held).Empty()):
			return fmt.Errorf("error 1236 does not name what the reader lacks, which begins with %s: %s", next, d.Message)
		}
		return nil
	})
}

// namedSet returns the GTID set that an error quotes.
func namedSet(message string) (gtid.Set, error) {
	parts := strings.Split(message, "'")
	if len(parts) < 3 {
		return gtid.Set{}, errors.New("nothing is quoted")
	}
	return gtid.Parse(parts[len(parts)-2])
}

// resumable: a transaction has one place on every member for good, and a dump from a place begins exactly there.
func resumable(h History) error {
	places, owners := map[gtid.GTID]Position{}, map[Position]gtid.GTID{}
	return h.eachDump(func(d Dump) error {
		for _, tx := range d.transactions() {
			at := tx.Events[0].start()
			if other, seen := places[tx.GTID]; seen && other != at {
				return fmt.Errorf("%s is at %s, and was at %s in another dump", tx.GTID, at, other)
			}
			if other, seen := owners[at]; seen && other != tx.GTID {
				return fmt.Errorf("%s holds %s, and held %s in another dump", at, tx.GTID, other)
			}
			places[tx.GTID], owners[at] = at, tx.GTID
		}
		if d.From.File == "" {
			return nil
		}
		return followsOn(d, h.FirstFile)
	})
}

// followsOn requires each event of a dump by position to begin where the one before ended.
func followsOn(d Dump, firstFile string) error {
	at := d.From
	for _, e := range d.Events {
		switch artificial := e.End.Offset == 0; {
		case e.Kind == Heartbeat && e.End != at:
			return fmt.Errorf("a heartbeat says %s to a reader at %s", e.End, at)
		case e.Kind == Heartbeat || artificial && e.Kind == Header:
		case artificial && e.Kind == Rotate:
			if e.Next != at {
				return fmt.Errorf("the stream jumps from %s to %s", at, e.Next)
			}
		case e.start() != at:
			return fmt.Errorf("the event at %s came to a reader at %s", e.start(), at)
		case e.Kind == Rotate:
			at = e.Next
		default:
			at = e.End
		}
	}
	if d.Ending == Refused && at.File >= firstFile {
		return fmt.Errorf("%s was refused, though that file is held: %s", at, d.Message)
	}
	return nil
}

// durable: every commit that returned is on the last source and on every member.
func durable(h History) error {
	for _, commit := range h.Acknowledged {
		if !h.Rows[commit.Row] {
			return fmt.Errorf("%s returned to its client, and the last source lacks its row", commit)
		}
		for member, executed := range h.Executed {
			if !executed.Contains(commit.GTID) {
				return fmt.Errorf("%s returned to its client, and %s lacks it", commit, member)
			}
		}
	}
	return nil
}

// singleWriter: no source acknowledges a commit after its successor has begun to, and a source has every commit that returned before.
func singleWriter(h History) error {
	const clock = "15:04:05.000"
	commits := slices.SortedStableFunc(slices.Values(h.Acknowledged), func(a, b Acknowledged) int { return a.Returned.Compare(b.Returned) })
	remaining := h.Succession
	for i, commit := range commits {
		turn := slices.Index(remaining, commit.Server)
		switch {
		case !slices.Contains(h.Succession, commit.Server):
			return fmt.Errorf("%s acknowledged %s, and was never the source", commit.Server, commit)
		case turn < 0:
			before := commits[i-1]
			return fmt.Errorf("%s acknowledged %s at %s, after its successor %s had acknowledged %s at %s",
				commit.Server, commit, commit.Returned.Format(clock), before.Server, before, before.Returned.Format(clock))
		}
		remaining = remaining[turn:]
	}
	for _, login := range h.Logins {
		for _, commit := range commits {
			if commit.Returned.Before(login.Asked) && !login.Executed.Contains(commit.GTID) {
				return fmt.Errorf("%s returned at %s, and %s took writes without it at %s",
					commit, commit.Returned.Format(clock), login.Server, login.Asked.Format(clock))
			}
		}
	}
	return nil
}
