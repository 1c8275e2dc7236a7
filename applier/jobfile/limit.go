package jobfile

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/internal/units"
)

const defaultReplicaLag = units.Duration(time.Second)

// Limit throttles a job. Zero is no limit.
type Limit struct {
	RowsPerSecond  int        `json:"rows_per_second"`
	BytesPerSecond units.Size `json:"bytes_per_second"`
	// MaxLoad stops the reads of a source while one of its status variables is higher.
	MaxLoad Thresholds `json:"max_load"`
	// MaxReplicaLag stops all writes while one of Replicas is further behind. Without Replicas of its kind, a target that lists its own is asked.
	MaxReplicaLag units.Duration `json:"max_replica_lag"`
	Replicas      []endpoint.URL `json:"replicas"`
}

// Thresholds has the highest value allowed, by the name of a status variable.
type Thresholds map[string]float64

// Names returns the variables in order.
func (t Thresholds) Names() []string { return slices.Sorted(maps.Keys(t)) }

// GivesWay tells whether some threshold can pause the job.
func (l Limit) GivesWay() bool { return len(l.MaxLoad) > 0 || l.MaxReplicaLag > 0 }

var statusVariable = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)

// thresholds reads a mapping, or the NAME=VALUE,NAME=VALUE of the --max-load of gh-ost and pt-online-schema-change.
func (f field) thresholds() Thresholds {
	all := Thresholds{}
	add := func(at field, name, value string) {
		most, err := strconv.ParseFloat(strings.ReplaceAll(strings.TrimSpace(value), "_", ""), 64)
		if name = strings.TrimSpace(name); !statusVariable.MatchString(name) || err != nil || !(most >= 0) || math.IsInf(most, 0) {
			at.fail("want status variables, each with a number from 0, such as {Threads_running: 25}")
		} else if slices.ContainsFunc(all.Names(), func(other string) bool { return strings.EqualFold(other, name) }) {
			at.fail("%s is given twice", name)
		} else {
			all[name] = most
		}
	}
	if f.node.Kind == yaml.MappingNode {
		for _, e := range f.entries() {
			add(e.key, e.key.node.Value, e.value.text())
		}
	} else {
		for pair := range strings.SplitSeq(f.text(), ",") {
			name, value, _ := strings.Cut(pair, "=")
			add(f, name, value)
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all
}

func (j *Job) checkLimit(f field) {
	f.key("rows_per_second").checkRange(j.Limit.RowsPerSecond, 0, math.MaxInt32)
	for _, source := range j.Sources {
		if url := source.CopyURL(); j.Limit.MaxLoad != nil && connector.Of(url).OpenLoadProbe == nil {
			f.key("max_load").fail("a %s source has no load to ask for: leave this key out", url.Scheme)
		}
	}
	lag, replicas := f.key("max_replica_lag"), f.key("replicas")
	if len(j.Limit.Replicas) > maxEndpoints {
		replicas.fail("at most %d are allowed", maxEndpoints)
	}
	for i, item := range replicas.list() {
		url := j.Limit.Replicas[i]
		if connector.Of(url).OpenLagProbe == nil || len(j.ShardsOf(url.Scheme)) == 0 {
			item.fail("want a replica of one of the job's MySQL or PostgreSQL targets, with the same scheme")
		} else if len(url.Hosts) > 1 {
			item.fail("want one host: give each replica a URL of its own")
		}
	}
	switch {
	case lag.given() && j.Limit.MaxReplicaLag == 0:
		lag.fail("want more than 0, such as 2s")
	case len(j.Limit.Replicas) > 0 && !lag.given():
		j.Limit.MaxReplicaLag = defaultReplicaLag
	case lag.given() && len(j.Limit.Replicas) == 0 && !slices.ContainsFunc(j.Targets, func(t Target) bool { return t.Can().ListsReplicas }):
		lag.fail("name the target's replicas under limit.replicas, such as [mysql://user:password@db3:3306]")
	}
}

// ShardsOf returns the shards of all targets that have a scheme.
func (j *Job) ShardsOf(scheme string) (shards []endpoint.URL) {
	for _, target := range j.Targets {
		if target.Shards[0].Scheme == scheme {
			shards = append(shards, target.Shards...)
		}
	}
	return shards
}
