package jobfile

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/mysql/gtid"
)

// check refuses what the struct tags cannot, and fills in the defaults that depend on other keys.
func (j *Job) check(root field) {
	if !jobName.MatchString(j.Name) || strings.Trim(j.Name, ".") == "" {
		root.key("name").fail("a job needs a name of 1 to 48 letters, digits, _ . and -")
	}
	j.checkSources(root)
	if j.checkTargets(root); root.err != nil {
		return // the rest needs a source, and a URL in each target
	}
	for i, item := range root.key("members").list() {
		item.check(types.CheckMemberName(j.Members[i]))
	}
	if members := root.key("members"); members.given() && j.Members == nil {
		members.fail("name at least one member, or leave the key out")
	}
	root.key("workers").checkRange(j.Workers, 1, endpoint.MaxWorkers)
	root.key("error_limit").checkRange(j.ErrorLimit, 0, math.MaxInt32)
	root.key("resync_limit").checkRange(j.ResyncLimit, 0, math.MaxInt32)
	j.checkLimit(root.key("limit"))
	j.checkTables(root)
	j.checkRules(root.key("rules"))
	if root.ForCluster {
		j.implyBinlog(root.key("mode"))
	}
	j.checkMode(root)
	j.checkFiles(root)
	j.checkOnGap(root)
	if twoWay := root.key("two_way"); twoWay.given() {
		j.checkTwoWay(twoWay)
	}
}

func (f field) checkRange(number, least, most int) {
	if number < least || number > most {
		f.fail("want a whole number from %d to %d", least, most)
	}
}

func (j *Job) checkMode(root field) {
	_, notSet := gtid.Parse(j.StartFrom)
	if word := strings.ToLower(j.StartFrom); word == types.StartNow || word == types.StartEarliest {
		j.StartFrom = word
	} else if _, notTime := types.ParseTime(j.StartFrom); notSet != nil && notTime != nil {
		root.key("start_from").fail("this is not now, earliest or a GTID set; for a time, %w", notTime)
	}
	if _, err := gtid.Parse(j.Skip); err != nil {
		root.key("skip").fail("want a GTID set, such as 3e11fa47-71ca-11e1-9e33-c80aa9429562:23")
	}
	copyOnly := j.whyCopyOnly()
	for _, key := range []string{"start_from", "skip"} {
		if root.key(key).given() && copyOnly != nil {
			root.key(key).fail("this key concerns the log, but %w", copyOnly)
		}
	}
	mode := ModeAll
	if copyOnly != nil {
		mode = ModeFull
	}
	root.key("mode").check(j.SetMode(cmp.Or(j.Mode, mode)))
	j.OnlyCopies = j.Mode == ModeFull
}

func (j *Job) checkFiles(root field) {
	resolve := func(key, path, suffix string) string {
		if root.ForCluster {
			root.key(key).check(endpoint.CheckClusterPaths(path))
		}
		path, err := root.Resolve(cmp.Or(path, j.Name+suffix))
		root.key(key).check(err)
		return path
	}
	j.StateFile, j.RejectFile = resolve("state_file", j.StateFile, ".state"), resolve("reject_file", j.RejectFile, ".rejects.jsonl")
	if checkpoint := root.key("checkpoint"); checkpoint.given() {
		checkpoint.checkURL(j.Checkpoint, func(can endpoint.Capabilities) bool { return can.NamedCheckpoint })
		if j.Consistency != ByRow && j.HasUnrecordedTarget() {
			checkpoint.fail("a checkpoint outside a MySQL target cannot commit along with its rows: add `consistency: row`, or leave this key out")
		}
	}
	written := []string{j.StateFile, j.RejectFile}
	if isFile(j.Checkpoint) {
		written[0] = j.Checkpoint.Path
	}
	for _, target := range j.Targets {
		for _, shard := range target.Shards {
			if isFile(shard) {
				written = append(written, shard.Path)
			}
		}
	}
	if slices.Sort(written); len(slices.Compact(written)) < len(written) {
		root.key("state_file").fail("the checkpoint, the rejected rows and each file target need a file of their own")
	}
	// A submitted job keeps only the files that it asks for, as each ties it to one member.
	if root.ForCluster && !root.key("state_file").given() {
		j.StateFile = ""
	}
	if root.ForCluster && !root.key("reject_file").given() && (j.ErrorLimit == 0 || !root.Confined) {
		j.RejectFile = ""
	}
}

func (j *Job) checkOnGap(root field) {
	mirrored := func(s Source) bool { return !s.Snapshot.URL.IsZero() }
	if slices.ContainsFunc(j.Sources, mirrored) && j.StartFrom != "" {
		root.key("start_from").fail("a job with source.snapshot starts where its mirror is: leave this key out")
	}
	if j.OnGap != GapResnapshot {
		return
	}
	if slices.ContainsFunc(j.Sources, func(s Source) bool { return !mirrored(s) }) {
		root.key("on_gap").fail("resnapshot copies from a mirror: give each source a `snapshot`")
	} else if j.Accepts(AcceptExistingRows) {
		root.key("on_gap").fail("resnapshot empties the target's tables, so it cannot keep existing rows: leave one of the two out")
	}
}

func (j *Job) checkTwoWay(f field) {
	switch policy := j.TwoWay; {
	case policy.Conflict == "":
		f.key("conflict").fail("say latest or trusted")
	case (policy.Conflict == endpoint.ConflictLatest) != (policy.Column != ""):
		f.key("column").fail("conflict: latest needs the column whose latest value wins, and conflict: trusted takes none")
	case policy.Conflict == endpoint.ConflictTrusted && policy.Trusted == "":
		f.key("trusted").fail("say source or target: the same database in both jobs")
	case len(j.Sources) != 1 || len(j.Targets) != 1 || j.Targets[0].Sharded || !j.Targets[0].Can().TwoWay || j.Sources[0].Binlog.IsZero():
		f.fail("two-way sync is from one MySQL source with a binlog to one MySQL target")
	case len(j.Rules) > 0 || j.Consistency != ByTransaction || j.OnGap != GapStop:
		f.fail("two-way sync keeps equal tables by whole transactions: leave out rules, consistency and on_gap")
	}
}
