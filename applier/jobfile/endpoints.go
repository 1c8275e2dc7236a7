package jobfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
)

// required returns the items of a list that has two spellings, and must not be empty.
func (f field) required(single, plural string) []field {
	items := f.either(single, plural).list()
	if len(items) == 0 {
		f.key(single).fail("this key is missing or empty: give it, or a list under %s", f.key(plural).path)
	}
	return items
}

// checkURL refuses a URL whose connector lacks the capabilities that its key needs.
func (f field) checkURL(url endpoint.URL, fits func(endpoint.Capabilities) bool) {
	if !f.given() {
		f.fail("this key is missing")
	} else if !fits(url.Can) {
		f.fail("a %s URL cannot stand here: want %s", url.Scheme, strings.Join(connector.Schemes(fits), ", "))
	}
}

// location is the same for two URLs that lead to the same data.
func location(u endpoint.URL) string { return fmt.Sprint(u.Scheme, u.User, u.Hosts, u.Path, u.Query) }

func (j *Job) checkSources(root field) {
	seen := map[string]bool{}
	for i, item := range root.required("source", "sources") {
		source, binlog := &j.Sources[i], item.key("binlog")
		if snapshot := item.key("snapshot"); snapshot.given() {
			snapshot.key("url").checkURL(source.Snapshot.URL, func(can endpoint.Capabilities) bool { return can.Mirror })
			if !jobName.MatchString(source.Snapshot.Job) {
				snapshot.key("job").fail("give the name of the job that keeps the mirror")
			} else if !binlog.given() {
				snapshot.fail("a copy from a mirror goes on from the cluster's log: add `binlog` to the source")
			}
		}
		if source.URL.IsZero() && !source.Snapshot.URL.IsZero() {
			source.URL = source.Snapshot.URL
		} else {
			item.key("url").checkURL(source.URL, func(can endpoint.Capabilities) bool { return can.Source })
		}
		if binlog.given() {
			binlog.checkURL(source.Binlog, func(can endpoint.Capabilities) bool { return can.Binlog })
			if !source.URL.Can.Binlog {
				binlog.fail("only a MySQL source has a binlog: leave this key out")
			} else if source.Binlog.Database() != "" {
				binlog.fail("this URL takes no database: name it in url, or under tables")
			}
		}
		switch channel := item.key("channel"); {
		case !channel.given():
		case binlog.given():
			channel.fail("the account in binlog chooses the channel: give one of the two keys")
		case !root.ForCluster:
			channel.fail("only a submitted job reads a channel without a login: use `binraft job submit`, or give binlog in its place")
		case !source.URL.Can.Binlog:
			channel.fail("only a MySQL source has a channel: leave this key out")
		}
		if seen[location(source.URL)] {
			item.fail("an earlier source has the same url, so its rows would come twice")
		} else if j.Sources[0].Binlog.IsZero() != source.Binlog.IsZero() {
			item.fail("give a binlog for every source, or for none")
		}
		seen[location(source.URL)] = true
	}
}

// Can returns the capabilities that all of the target's shards have.
func (t *Target) Can() endpoint.Capabilities { return t.Shards[0].Can }

func (j *Job) checkTargets(root field) {
	seen := map[string]bool{}
	for i, item := range root.required("target", "targets") {
		target, addresses := &j.Targets[i], item.required("url", "shards")
		if len(addresses) == 0 {
			return
		}
		if target.Sharded = item.key("shards").given(); !target.Sharded && len(addresses) > 1 {
			item.key("url").fail("want one URL: list several under shards, or make each a target")
		}
		target.checkOptions(item)
		if target.ExactlyOnce && (len(j.Targets) > 1 || len(addresses) > 1 || root.key("checkpoint").given() || root.key("state_file").given()) {
			item.key("exactly_once").fail("this target then commits the checkpoint with its messages: give the job no other target or shard, no checkpoint and no state_file")
		}
		for i, shard := range target.Shards {
			key := fmt.Sprint(location(shard), []string{target.Format, target.Stream, target.Key})
			if shard.Scheme != target.Shards[0].Scheme {
				addresses[i].fail("the shards of a target must have the same scheme")
			} else if seen[key] {
				addresses[i].fail("an earlier target or shard has the same URL")
			}
			seen[key] = true
		}
	}
}

func (t *Target) checkOptions(f field) {
	const otherKind = "this key is for %s, and not for a %s target: leave it out"
	url := t.Shards[0]
	if url.Can.Messages {
		t.Format = cmp.Or(t.Format, "canal")
	} else if t.Format != "" {
		f.key("format").fail(otherKind, "targets that take messages", url.Scheme)
	}
	t.checkMessageOptions(f)
	for _, key := range []string{"secret", "stream", "key", "cache", "exactly_once"} {
		var titles []string
		for _, c := range connector.All() {
			if slices.Contains(c.TargetKeys, key) {
				titles = append(titles, c.Title)
			}
		}
		if f.key(key).given() && !slices.Contains(connector.Of(url).TargetKeys, key) {
			f.key(key).fail(otherKind, strings.Join(slices.Compact(titles), " or "), url.Scheme)
		}
	}
	if t.Key != "" {
		t.Cache = cmp.Or(t.Cache, "set")
	} else if t.Cache != "" {
		f.key("cache").fail(`this needs a key, such as key: "user:{id}"`)
	}
}
