package jobfile

import (
	"cmp"
	"fmt"
	"slices"
)

// oneOrMany returns the items under whichever of two keys the file uses.
func oneOrMany(one, many field) []field {
	if one.given() && many.given() {
		many.fail("give either %s or this key", one.path)
	}
	items := append(one.list(), many.list()...)
	if len(items) == 0 {
		one.fail("this key is missing or empty: give it, or a list under %s", many.path)
	} else if len(items) > maxEnds {
		many.fail("at most %d are allowed", maxEnds)
		return nil
	}
	return items
}

// place is the same for two URLs that lead to the same data.
func (u URL) place() string { return fmt.Sprint(u.Scheme, u.User, u.Hosts, u.Path, u.Query) }

func readSources(items []field) []Source {
	var sources []Source
	seen := map[string]bool{}
	for _, item := range items {
		keys := item.object("url", "binlog", "snapshot")
		source := Source{Snapshot: readSnapshot(keys["snapshot"], keys["binlog"])}
		if source.URL = source.Snapshot.URL; keys["url"].given() || source.URL.IsZero() {
			source.URL = keys["url"].url("mysql", "postgres", "csv", "jsonl", "parquet")
		}
		if binlog := keys["binlog"]; binlog.given() {
			source.Binlog = binlog.url("mysql")
			if source.URL.Scheme != "mysql" {
				binlog.fail("only a MySQL source has a binlog: leave this key out")
			} else if source.Binlog.Database() != "" {
				binlog.fail("this URL takes no database: name it in url, or under tables")
			}
		}
		if seen[source.URL.place()] {
			item.fail("an earlier source has the same url, so its rows would come twice")
		} else if len(sources) > 0 && sources[0].Binlog.IsZero() != source.Binlog.IsZero() {
			item.fail("give a binlog for every source, or for none")
		}
		sources, seen[source.URL.place()] = append(sources, source), true
	}
	return sources
}

func (t *Target) scheme() string {
	if len(t.Shards) == 0 {
		return ""
	}
	return t.Shards[0].Scheme
}

func readTargets(items []field) []Target {
	var targets []Target
	seen := map[string]bool{}
	for _, item := range items {
		keys := item.object("url", "shards", "format", "schema", "secret", "stream", "key", "cache")
		target := Target{Sharded: keys["shards"].given()}
		addresses := oneOrMany(keys["url"], keys["shards"])
		if !target.Sharded && len(addresses) > 1 {
			keys["url"].fail("want one URL: list several under shards, or make each a target")
		}
		for _, address := range addresses {
			shard := address.url(allSchemes()...)
			if target.Shards = append(target.Shards, shard); shard.Scheme != target.scheme() {
				address.fail("the shards of a target must have the same scheme")
			}
		}
		target.readOptions(keys)
		for i, shard := range target.Shards {
			place := fmt.Sprint(shard.place(), []string{target.Format, target.Stream, target.Key})
			if seen[place] {
				addresses[i].fail("an earlier target or shard has the same URL")
			}
			seen[place] = true
		}
		targets = append(targets, target)
	}
	return targets
}

func (t *Target) readOptions(keys map[string]field) {
	scheme := t.scheme()
	only := func(key string, applies bool, kinds string) field {
		if keys[key].given() && !applies {
			keys[key].fail("this key is for %s, and not for a %s target: leave it out", kinds, scheme)
		}
		return keys[key]
	}
	takesMessages := isWebhook(scheme) || isRedis(scheme) || slices.Contains([]string{"kafka", "stdout", "file"}, scheme)
	t.Format = only("format", takesMessages, "targets that take messages").choice("canal", "debezium", "maxwell")
	if takesMessages {
		t.Format = cmp.Or(t.Format, "canal")
	}
	if t.Schema = keys["schema"].boolean(); t.Schema && t.Format != "debezium" {
		keys["schema"].fail("this key is for format: debezium")
	}
	t.Secret = only("secret", isWebhook(scheme), "a webhook").verbatim()
	t.Stream = only("stream", isRedis(scheme), "Redis").text()
	t.Key = only("key", isRedis(scheme), "Redis").text()
	t.Cache = only("cache", isRedis(scheme), "Redis").choice("set", "delete")
	if t.Key != "" {
		t.Cache = cmp.Or(t.Cache, "set")
	} else if t.Cache != "" {
		keys["cache"].fail(`this needs a key, such as key: "user:{id}"`)
	}
}
