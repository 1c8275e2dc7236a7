package jobfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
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
func place(u endpoint.URL) string { return fmt.Sprint(u.Scheme, u.User, u.Hosts, u.Path, u.Query) }

func readSources(items []field) []Source {
	var sources []Source
	seen := map[string]bool{}
	for _, item := range items {
		keys := item.object("url", "binlog", "snapshot")
		source := Source{Snapshot: readSnapshot(keys["snapshot"], keys["binlog"])}
		if source.URL = source.Snapshot.URL; keys["url"].given() || source.URL.IsZero() {
			source.URL = keys["url"].url(func(can endpoint.Capabilities) bool { return can.Source })
		}
		if binlog := keys["binlog"]; binlog.given() {
			source.Binlog = binlog.url(func(can endpoint.Capabilities) bool { return can.Binlog })
			if !source.URL.Can.Binlog {
				binlog.fail("only a MySQL source has a binlog: leave this key out")
			} else if source.Binlog.Database() != "" {
				binlog.fail("this URL takes no database: name it in url, or under tables")
			}
		}
		if seen[place(source.URL)] {
			item.fail("an earlier source has the same url, so its rows would come twice")
		} else if len(sources) > 0 && sources[0].Binlog.IsZero() != source.Binlog.IsZero() {
			item.fail("give a binlog for every source, or for none")
		}
		sources, seen[place(source.URL)] = append(sources, source), true
	}
	return sources
}

// first is the zero URL in a target that has failed to parse.
func (t *Target) first() endpoint.URL {
	if len(t.Shards) == 0 {
		return endpoint.URL{}
	}
	return t.Shards[0]
}

// Can returns the capabilities that all of the target's shards have.
func (t *Target) Can() endpoint.Capabilities { return t.first().Can }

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
			shard := address.url(func(endpoint.Capabilities) bool { return true })
			if target.Shards = append(target.Shards, shard); shard.Scheme != target.first().Scheme {
				address.fail("the shards of a target must have the same scheme")
			}
		}
		target.readOptions(keys)
		for i, shard := range target.Shards {
			key := fmt.Sprint(place(shard), []string{target.Format, target.Stream, target.Key})
			if seen[key] {
				addresses[i].fail("an earlier target or shard has the same URL")
			}
			seen[key] = true
		}
		targets = append(targets, target)
	}
	return targets
}

func (t *Target) readOptions(keys map[string]field) {
	url := t.first()
	only := func(key string, applies bool, kinds string) field {
		if keys[key].given() && !applies {
			keys[key].fail("this key is for %s, and not for a %s target: leave it out", kinds, url.Scheme)
		}
		return keys[key]
	}
	own := func(key string) field {
		var titles []string
		for _, c := range connector.All() {
			if slices.Contains(c.TargetKeys, key) {
				titles = append(titles, c.Title)
			}
		}
		return only(key, slices.Contains(connector.Of(url).TargetKeys, key), strings.Join(slices.Compact(titles), " or "))
	}
	t.Format = only("format", url.Can.Messages, "targets that take messages").choice("canal", "debezium", "maxwell")
	if url.Can.Messages {
		t.Format = cmp.Or(t.Format, "canal")
	}
	if t.Schema = keys["schema"].boolean(); t.Schema && t.Format != "debezium" {
		keys["schema"].fail("this key is for format: debezium")
	}
	t.Secret = own("secret").verbatim()
	t.Stream = own("stream").text()
	t.Key = own("key").text()
	t.Cache = own("cache").choice("set", "delete")
	if t.Key != "" {
		t.Cache = cmp.Or(t.Cache, "set")
	} else if t.Cache != "" {
		keys["cache"].fail(`this needs a key, such as key: "user:{id}"`)
	}
}
