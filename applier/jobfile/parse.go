package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"binraft/api/types"
	"binraft/applier/endpoint"
	"binraft/internal/mysql/gtid"
	"binraft/internal/units"
)

const (
	defaultWorkers = 4
	// maxEnds bounds the sources, the targets, and the shards of each.
	maxEnds = 1024
)

// Load reads a job file, with variables from the environment and paths relative to its folder.
func Load(path string) (*Job, error) {
	return load(path, &reading{Origin: endpoint.Origin{Dir: filepath.Dir(path)}, env: os.LookupEnv})
}

func load(path string, how *reading) (*Job, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	job, err := parse(data, how)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return job, nil
}

// readFile stops one byte past MaxBytes.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, MaxBytes+1))
}

var jobName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,48}$`)

// Parse reads and checks a job in YAML or JSON. Relative paths start at dir. With a nil env no variable is set.
func Parse(data []byte, dir string, env func(string) (string, bool)) (*Job, error) {
	return parse(data, &reading{Origin: endpoint.Origin{Dir: dir}, env: env})
}

func parse(data []byte, how *reading) (*Job, error) {
	node, err := readDocument(data)
	if err != nil {
		return nil, err
	}
	root := field{reading: how}.at(node, "")
	keys := root.object("name", "source", "sources", "target", "targets", "tables", "exclude", "rules", "mode", "consistency", "workers",
		"start_from", "skip", "limit", "on_missing_row", "accept", "checkpoint", "state_file", "reject_file", "error_limit", "on_gap", "two_way", "members")

	job := &Job{Name: cmp.Or(keys["name"].text(), how.name), Members: readMembers(keys["members"])}
	if !jobName.MatchString(job.Name) || strings.Trim(job.Name, ".") == "" {
		keys["name"].fail("a job needs a name of 1 to 48 letters, digits, _ . and -")
	}
	job.Sources = readSources(oneOrMany(keys["source"], keys["sources"]))
	job.Targets = readTargets(oneOrMany(keys["target"], keys["targets"]))
	job.Tables, job.Exclude = readPatterns(keys["tables"]), readPatterns(keys["exclude"])
	if !keys["tables"].given() {
		job.Tables = []string{"*.*"}
	} else if job.Tables == nil {
		keys["tables"].fail(`want at least one pattern, such as "shop.*"`)
	}
	job.Rules = readRules(keys["rules"], job.Targets)
	if how.ForCluster {
		job.implyBinlog(keys["mode"])
	}
	job.readSettings(keys)
	if job.readFiles(keys); how.ForCluster {
		job.dropDefaultFiles(keys)
	}
	job.readOnGap(keys)
	job.readTwoWay(keys["two_way"])
	if root.err != nil {
		return nil, root.err
	}
	return job, nil
}

func (j *Job) readSettings(keys map[string]field) {
	j.Consistency = cmp.Or(keys["consistency"].choice(ByTransaction, ByRow), ByTransaction)
	j.OnMissingRow = cmp.Or(keys["on_missing_row"].choice(MissingRepair, MissingStop), MissingRepair)
	j.Workers = cmp.Or(keys["workers"].integer(1, endpoint.MaxWorkers), defaultWorkers)
	j.ErrorLimit = keys["error_limit"].integer(0, math.MaxInt32)
	for _, risk := range keys["accept"].list() {
		j.Accept = append(j.Accept, risk.choice(AcceptExistingRows, AcceptLostCascades, AcceptTriggers, AcceptCollidingIDs,
			AcceptChangedRules, AcceptKeptRows, AcceptMissingObjects))
	}
	limit := keys["limit"].object("rows_per_second", "bytes_per_second")
	j.Limit.RowsPerSecond = limit["rows_per_second"].integer(0, math.MaxInt32)
	if size := limit["bytes_per_second"]; size.given() {
		var err error
		if j.Limit.BytesPerSecond, err = units.ParseSize(size.text()); err != nil {
			size.fail("%w", err)
		}
	}

	j.StartFrom, j.Skip = readStart(keys["start_from"]), keys["skip"].text()
	if _, err := gtid.Parse(j.Skip); err != nil {
		keys["skip"].fail("want a GTID set, such as 3e11fa47-71ca-11e1-9e33-c80aa9429562:23")
	}
	copyOnly := j.whyCopyOnly()
	for _, key := range []string{"start_from", "skip"} {
		if keys[key].given() && copyOnly != nil {
			keys[key].fail("this key concerns the log, but %w", copyOnly)
		}
	}
	mode := ModeAll
	if copyOnly != nil {
		mode = ModeFull
	}
	if err := j.SetMode(cmp.Or(keys["mode"].choice(ModeAll, ModeFull, ModeIncremental), mode)); err != nil {
		keys["mode"].fail("%w", err)
	}
	j.OnlyCopies = j.Mode == ModeFull
}

func readStart(f field) string {
	text := f.text()
	if word := strings.ToLower(text); word == types.StartNow || word == types.StartEarliest {
		return word
	}
	_, notSet := gtid.Parse(text)
	if _, notTime := types.ParseTime(text); notSet != nil && notTime != nil {
		f.fail("this is not now, earliest or a GTID set; for a time, %w", notTime)
	}
	return text
}

func (j *Job) readFiles(keys map[string]field) {
	path := func(f field, suffix string) string {
		resolved, err := f.Resolve(cmp.Or(f.text(), j.Name+suffix))
		if err != nil {
			f.fail("%w", err)
		}
		return resolved
	}
	j.StateFile, j.RejectFile = path(keys["state_file"], ".state"), path(keys["reject_file"], ".rejects.jsonl")
	if checkpoint := keys["checkpoint"]; checkpoint.given() {
		j.Checkpoint = checkpoint.url(func(can endpoint.Capabilities) bool { return can.NamedCheckpoint })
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
		keys["state_file"].fail("the checkpoint, the rejected rows and each file target need a file of their own")
	}
}

// Accepts tells whether the file names a risk under `accept`.
func (j *Job) Accepts(risk string) bool { return slices.Contains(j.Accept, risk) }

// SetMode changes the mode, unless one of the job's ends cannot run in it.
func (j *Job) SetMode(mode string) error {
	mode = strings.ToLower(strings.TrimSpace(mode))
	if mode != ModeAll && mode != ModeFull && mode != ModeIncremental {
		return errors.New("want all, full or incremental")
	}
	if why := j.whyCopyOnly(); why != nil && mode != ModeFull {
		return fmt.Errorf("mode %s follows the log, but %w, or use mode full", mode, why)
	}
	j.Mode = mode
	return nil
}

// HasLog tells whether the job's ends let it follow a log, whatever its mode.
func (j *Job) HasLog() bool { return j.whyCopyOnly() == nil }

// whyCopyOnly is nil for a job that can follow the log.
func (j *Job) whyCopyOnly() error {
	for _, source := range j.Sources {
		if !source.URL.Can.ChangeLog {
			return fmt.Errorf("a %s source can only be copied: read from MySQL", source.URL.Scheme)
		} else if source.Binlog.IsZero() {
			return errors.New("the source has no binlog: add `binlog: mysql://user:password@member:3390` to it")
		}
	}
	for _, target := range j.Targets {
		if !target.Can().Changes {
			return fmt.Errorf("a %s target only takes a copy: send changes to a file:// target", target.first().Scheme)
		}
	}
	return nil
}
