package jobfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// Encode returns the job as a JSON job file that Parse reads back equal, in any
// folder and with no environment. It holds the job's secrets.
func (j *Job) Encode() ([]byte, error) {
	var sources, targets, rules []object
	for _, s := range j.Sources {
		sources = append(sources, object{}.with("url", s.URL.Raw).with("binlog", s.Binlog.Raw).
			with("snapshot", object(nil).with("url", s.Snapshot.URL.Raw).with("job", s.Snapshot.Job)))
	}
	for _, t := range j.Targets {
		targets = append(targets, t.encode())
	}
	for _, r := range j.Rules {
		rules = append(rules, r.encode())
	}
	limit := object(nil).with("rows_per_second", j.Limit.RowsPerSecond).with("bytes_per_second", int64(j.Limit.BytesPerSecond))
	data, err := object{}.with("name", j.Name).with("sources", sources).with("targets", targets).
		with("tables", j.Tables).with("exclude", j.Exclude).with("rules", rules).
		with("mode", j.Mode).with("consistency", j.Consistency).with("workers", j.Workers).
		with("start_from", j.StartFrom).with("skip", j.Skip).with("limit", limit).
		with("on_missing_row", j.OnMissingRow).with("accept", j.Accept).with("checkpoint", j.Checkpoint.Raw).
		with("on_gap", j.OnGap).with("two_way", object(nil).with("conflict", j.TwoWay.Conflict).with("column", j.TwoWay.Column).with("trusted", j.TwoWay.Trusted)).
		with("state_file", j.StateFile).with("reject_file", j.RejectFile).with("error_limit", j.ErrorLimit).with("members", j.Members).MarshalJSON()
	if len(data) > MaxBytes {
		return nil, errTooLarge
	}
	return data, err
}

// RulesDigest tells whether the rules have changed. A key that a later version adds, and that they do not use, leaves it as it is.
func (j *Job) RulesDigest() string {
	sum := sha256.New()
	for _, r := range j.Rules {
		data, _ := r.encode().MarshalJSON() // only text and numbers
		sum.Write(data)
	}
	return fmt.Sprintf("%.8x", sum.Sum(nil))
}

func (t *Target) encode() object {
	var urls []string
	for _, shard := range t.Shards {
		urls = append(urls, shard.Raw)
	}
	target := object{}.with("shards", urls)
	if !t.Sharded {
		target = object{}.with("url", urls[0])
	}
	return target.with("format", t.Format).with("schema", t.Schema).with("secret", t.Secret).with("stream", t.Stream).with("key", t.Key).with("cache", t.Cache)
}

func (r *Rule) encode() object {
	var columns object
	for _, c := range r.Columns {
		switch {
		case c.Expression == "":
			columns = append(columns, member{c.Name, nil})
		case c.Type == "":
			columns = columns.with(c.Name, c.Expression)
		default:
			columns = columns.with(c.Name, object{}.with("value", c.Expression).with("type", c.Type))
		}
	}
	return object{}.with("table", r.Table).with("to", r.To).with("where", r.Where).with("columns", columns).
		with("shard_by", r.ShardBy).with("buckets", r.Buckets).with("broadcast", r.Broadcast)
}

// object is a JSON object that keeps its order.
type object []member

type member struct {
	key   string
	value any
}

// with adds a value unless it is zero, and keeps its text from being read as a variable.
func (o object) with(key string, value any) object {
	if reflect.ValueOf(value).IsZero() {
		return o
	}
	switch v := value.(type) {
	case string:
		value = strings.ReplaceAll(v, "$", "$$")
	case []string:
		escaped := make([]string, len(v))
		for i := range v {
			escaped[i] = strings.ReplaceAll(v[i], "$", "$$")
		}
		value = escaped
	}
	return append(o, member{key, value})
}

func (o object) MarshalJSON() ([]byte, error) {
	members := make([][]byte, len(o))
	for i, m := range o {
		key, err := json.Marshal(m.key)
		if err != nil {
			return nil, err
		}
		value, err := json.Marshal(m.value)
		if err != nil {
			return nil, err
		}
		members[i] = append(append(key, ':'), value...)
	}
	return append(append([]byte("{"), bytes.Join(members, []byte(","))...), '}'), nil
}
