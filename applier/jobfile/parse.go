package jobfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"binraft/applier/endpoint"
)

const (
	defaultWorkers     = 4
	defaultResyncLimit = 10
	// maxEndpoints bounds the sources, the targets, and the shards of each.
	maxEndpoints = 1024
)

// Load reads a job file, with variables from the environment and paths relative to its folder.
func Load(path string) (*Job, error) {
	return load(path, &parser{Origin: endpoint.Origin{Dir: filepath.Dir(path)}, env: os.LookupEnv})
}

func load(path string, how *parser) (*Job, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	job, err := parse(data, how)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return job, nil
}

var jobName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,48}$`)

// Parse reads and checks a job in YAML or JSON. Relative paths start at dir. With a nil env no variable is set.
func Parse(data []byte, dir string, env func(string) (string, bool)) (*Job, error) {
	return parse(data, &parser{Origin: endpoint.Origin{Dir: dir}, env: env})
}

func parse(data []byte, how *parser) (*Job, error) {
	node, err := readDocument(data)
	if err != nil {
		return nil, err
	}
	root := field{parser: how}.at(node, "")
	job := &Job{Name: how.name, Consistency: ByTransaction, Workers: defaultWorkers, OnMissingRow: MissingRepair, OnGap: GapStop,
		ResyncLimit: defaultResyncLimit}
	if root.decode(job); root.err == nil {
		job.check(root)
	}
	if root.err != nil {
		return nil, root.err
	}
	return job, nil
}

// Accepts tells whether the file names a risk under `accept`.
func (j *Job) Accepts(risk string) bool { return slices.Contains(j.Accept, risk) }

// SetMode changes the mode, unless a source or target cannot run in it.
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

// HasLog tells whether the job's sources and targets let it follow a log, whatever its mode.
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
			return fmt.Errorf("a %s target only takes a copy: send changes to a file:// target", target.Shards[0].Scheme)
		}
	}
	return nil
}
