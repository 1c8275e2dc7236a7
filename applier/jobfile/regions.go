package jobfile

import (
	"cmp"
	"slices"

	"binraft/applier/endpoint"
)

func readSnapshot(f, binlog field) Snapshot {
	if !f.given() {
		return Snapshot{}
	}
	keys := f.object("url", "job")
	snapshot := Snapshot{URL: keys["url"].url(func(can endpoint.Capabilities) bool { return can.Mirror }), Job: keys["job"].text()}
	if !jobName.MatchString(snapshot.Job) {
		keys["job"].fail("give the name of the job that keeps the mirror")
	} else if !binlog.given() {
		f.fail("a copy from a mirror goes on from the cluster's log: add `binlog` to the source")
	}
	return snapshot
}

func (j *Job) readOnGap(keys map[string]field) {
	j.OnGap = cmp.Or(keys["on_gap"].choice(GapStop, GapResnapshot), GapStop)
	mirrored := func(s Source) bool { return !s.Snapshot.URL.IsZero() }
	if slices.ContainsFunc(j.Sources, mirrored) && j.StartFrom != "" {
		keys["start_from"].fail("a job with source.snapshot starts where its mirror is: leave this key out")
	}
	if j.OnGap != GapResnapshot {
		return
	}
	if slices.ContainsFunc(j.Sources, func(s Source) bool { return !mirrored(s) }) {
		keys["on_gap"].fail("resnapshot copies from a mirror: give each source a `snapshot`")
	} else if j.Accepts(AcceptExistingRows) {
		keys["on_gap"].fail("resnapshot empties the target's tables, so it cannot keep existing rows: leave one of the two out")
	}
}

func (j *Job) readTwoWay(f field) {
	if !f.given() {
		return
	}
	keys := f.object("conflict", "column", "trusted")
	j.TwoWay = endpoint.TwoWay{Conflict: keys["conflict"].choice(endpoint.ConflictLatest, endpoint.ConflictTrusted), Column: keys["column"].text(),
		Trusted: keys["trusted"].choice(endpoint.TrustSource, endpoint.TrustTarget)}
	switch policy := j.TwoWay; {
	case policy.Conflict == "":
		keys["conflict"].fail("say latest or trusted")
	case (policy.Conflict == endpoint.ConflictLatest) != (policy.Column != ""):
		keys["column"].fail("conflict: latest needs the column whose latest value wins, and conflict: trusted takes none")
	case policy.Conflict == endpoint.ConflictTrusted && policy.Trusted == "":
		keys["trusted"].fail("say source or target: the same database in both jobs")
	case len(j.Sources) != 1 || len(j.Targets) != 1 || j.Targets[0].Sharded || !j.Targets[0].Can().TwoWay || j.Sources[0].Binlog.IsZero():
		f.fail("two-way sync is from one MySQL source with a binlog to one MySQL target")
	case len(j.Rules) > 0 || j.Consistency != ByTransaction || j.OnGap != GapStop:
		f.fail("two-way sync keeps equal tables by whole transactions: leave out rules, consistency and on_gap")
	}
}
