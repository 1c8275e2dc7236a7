package promise

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/mysql/gtid"
)

const origin, file = "11111111-2222-3333-4444-555555555555", "bin.000002"

func id(n int) gtid.GTID {
	parsed, err := gtid.ParseGTID(fmt.Sprint(origin, ":", n))
	if err != nil {
		panic(err)
	}
	return parsed
}

// events returns the numbered transactions. The n-th has three events, from offset 300n on.
func events(numbers ...int) (all []Event) {
	for _, n := range numbers {
		for i, kind := range []Kind{Begin, Change, Commit} {
			end := uint32(300*n + 100*(i+1))
			all = append(all, Event{Kind: kind, GTID: id(n), End: Position{file, end}, Size: 100, Digest: end})
		}
	}
	return all
}

func at(second int64) time.Time { return time.Unix(second, 0) }

// soundHistory has four transactions, of which the first is purged, and one failover.
func soundHistory() History {
	h := History{
		Dumps: []Dump{
			{Has: gtid.Of(id(1)), Events: events(2, 3, 4), Ending: Finished, Final: true},
			{Has: gtid.Of(id(1), id(2)), From: Position{file, 900}, Events: events(3, 4)[:4]},
			{Ending: Refused, Message: "The missing transactions are '" + origin + ":1'"},
		},
		Acknowledged: []Acknowledged{{"row", id(2), "db1", at(1)}, {"row", id(3), "db2", at(3)}, {"row", id(4), "db2", at(5)}},
		Logins:       []Login{{"db1", at(0), gtid.Of(id(1))}, {"db2", at(2), gtid.Of(id(1), id(2))}},
		Succession:   []string{"db1", "db2"},
		Rows:         map[string]bool{"row": true},
		Executed:     map[string]gtid.Set{"n1": gtid.Of(id(1), id(2), id(3), id(4))},
		Purged:       gtid.Of(id(1)),
		FirstFile:    file,
	}
	for n := 1; n <= 4; n++ {
		h.Source = append(h.Source, Transaction{GTID: id(n), Events: events(n)})
	}
	return h
}

func TestASoundHistoryKeepsEveryPromise(t *testing.T) { require.Empty(t, Judge(soundHistory())) }

func TestASourceMayHaveASecondTurnOrTakeNoWrite(t *testing.T) {
	h := soundHistory()
	h.Succession, h.Acknowledged[2].Server = []string{"db1", "db3", "db2", "db1"}, "db1"
	slices.Reverse(h.Acknowledged)
	require.Empty(t, Judge(h))
}

func TestEachBreachFailsItsOwnChecker(t *testing.T) {
	const bySet, byPosition, refused = 0, 1, 2
	heartbeat := func(offset uint32) Event { return Event{Kind: Heartbeat, End: Position{file, offset}} }
	for _, c := range []struct {
		promise, breach string
		spoil           func(h *History, d []Dump)
	}{
		{"ordered", "two transactions swapped", func(_ *History, d []Dump) { d[bySet].Events = events(2, 4, 3) }},
		{"ordered", "a changed byte", func(_ *History, d []Dump) { d[bySet].Events[4].Digest++ }},
		{"ordered", "a wrong checksum", func(_ *History, d []Dump) { d[byPosition].Ending = Garbled }},
		{"unique", "twice in one dump", func(_ *History, d []Dump) { d[bySet].Events = events(2, 3, 3, 4) }},
		{"unique", "again after resuming", func(_ *History, d []Dump) { d[bySet].Has.Add(id(2)) }},
		{"atomic", "the next begins early", func(_ *History, d []Dump) { d[bySet].Events = slices.Delete(d[bySet].Events, 2, 3) }},
		{"atomic", "idle inside a transaction", func(_ *History, d []Dump) { d[byPosition].Events = append(d[byPosition].Events, heartbeat(1300)) }},
		{"atomic", "the log ends inside one", func(_ *History, d []Dump) { d[byPosition].Ending = Finished }},
		{"atomic", "an event outside any", func(_ *History, d []Dump) { d[bySet].Events = append(events(1)[2:], d[bySet].Events...) }},
		{"atomic", "one that was later lost", func(_ *History, d []Dump) { d[bySet].Events = events(2, 3, 4, 5) }},
		{"atomic", "fewer events than the source's", func(h *History, _ []Dump) { h.Source[1].Events = events(2, 3) }},
		{"complete", "a gap", func(_ *History, d []Dump) { d[bySet].Events = events(2, 4) }},
		{"complete", "a purge passed in silence", func(_ *History, d []Dump) { d[bySet].Has = gtid.Set{} }},
		{"complete", "an early end", func(_ *History, d []Dump) { d[bySet].Events = events(2, 3) }},
		{"complete", "a refusal without a set", func(_ *History, d []Dump) { d[refused].Message = "no" }},
		{"complete", "a refusal of what is held", func(h *History, _ []Dump) { h.Purged = gtid.Set{} }},
		{"complete", "a refusal that names the wrong set", func(_ *History, d []Dump) { d[refused].Has.Add(id(1)) }},
		{"resumable", "another place on another member", func(_ *History, d []Dump) { d[bySet].Events[3].End.File = "bin.000003" }},
		{"resumable", "two in one place", func(_ *History, d []Dump) { d[bySet].Events[0].End.Offset = 1000 }},
		{"resumable", "a start elsewhere", func(_ *History, d []Dump) { d[byPosition].From.Offset = 800 }},
		{"resumable", "a wrong heartbeat", func(_ *History, d []Dump) { d[byPosition].Events = []Event{heartbeat(1200)} }},
		{"resumable", "a jump", func(_ *History, d []Dump) { d[byPosition].Events = []Event{{Kind: Rotate, Next: Position{file, 4}}} }},
		{"resumable", "a held place refused", func(_ *History, d []Dump) { d[refused].From = Position{file, 600} }},
		{"durable", "a row lost with the source", func(h *History, _ []Dump) { h.Rows = nil }},
		{"durable", "a member without it", func(h *History, _ []Dump) { h.Executed["n2"] = gtid.Of(id(1)) }},
		{"single writer", "a late OK from the old source", func(h *History, _ []Dump) { h.Acknowledged[0].Returned = at(4) }},
		{"single writer", "the old source takes writes again", func(h *History, _ []Dump) { h.Acknowledged[2].Server = "db1" }},
		{"single writer", "a replica takes a write", func(h *History, _ []Dump) { h.Acknowledged[0].Server = "db3" }},
		{"single writer", "a successor opens before it has caught up", func(h *History, _ []Dump) { h.Logins[1].Executed = gtid.Of(id(1)) }},
		{"single writer", "a late OK from a source that has a later turn", func(h *History, _ []Dump) {
			h.Succession = []string{"db1", "db2", "db1"}
			h.Acknowledged[0].Returned = at(4)
		}},
	} {
		t.Run(c.promise+"/"+c.breach, func(t *testing.T) {
			h := soundHistory()
			c.spoil(&h, h.Dumps)
			broken := Judge(h)
			require.Equal(t, []string{c.promise}, slices.Collect(maps.Keys(broken)), broken)
			require.ErrorContains(t, broken[c.promise], c.promise+": ")
		})
	}
}

func rawEvent(kind byte, body ...byte) []byte {
	raw := slices.Concat(make([]byte, headerSize), body, []byte("csum"))
	raw[typeAt] = kind
	binary.LittleEndian.PutUint32(raw[sizeAt:], uint32(len(raw)))
	return raw
}

func TestDigestCoversAllButPositionAndChecksum(t *testing.T) {
	raw := rawEvent(30, 1, 2, 3)
	before, err := Parse(raw, file)
	require.NoError(t, err)
	for i := range raw {
		changed := slices.Clone(raw)
		changed[i] ^= 0x80
		after, err := Parse(changed, file)
		require.NoError(t, err)
		require.Equal(t, i >= logPosAt && i < flagsAt || i >= len(raw)-4, before.Digest == after.Digest, "byte %d", i)
	}
}

func FuzzParseFile(f *testing.F) {
	begin := rawEvent(gtidType, append(slices.Repeat([]byte{1}, 18), make([]byte, 7)...)...)
	f.Add(slices.Concat([]byte("\xfebin"), begin, rawEvent(30, 1), rawEvent(xidType), begin, rawEvent(xidType)[:20]))
	f.Fuzz(func(t *testing.T, file []byte) {
		whole, _ := ParseFile(file, func(gtid.GTID, []byte) {})
		for _, tx := range whole {
			require.Equal(t, Commit, tx.Events[len(tx.Events)-1].Kind)
		}
	})
}
