package check

import (
	"context"
	"fmt"
	"hash/maphash"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"binraft/applier/connector"
	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/rules"
)

// login is the key of a server. URLs with the same login share their sessions.
type login struct {
	target  bool
	address string
}

// Open connects to a job's sources, targets and checkpoint. The Checker works until ctx ends, or Close.
func Open(ctx context.Context, job *jobfile.Job, log logrus.FieldLogger) (*Checker, error) {
	workers := min(max(job.Workers, 1), maxWorkers)
	c := &Checker{job: job, log: log, servers: map[login]*server{}, workers: semaphore.NewWeighted(int64(workers)),
		workerCount: workers, seed: maphash.MakeSeed(), changes: newChanges()}
	c.life, c.end = context.WithCancel(ctx)
	if err := c.connect(); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Checker) connect() (err error) {
	var urls []endpoint.URL
	for _, from := range c.job.Sources {
		if from.URL.Raw == from.Snapshot.URL.Raw && !from.Snapshot.URL.IsZero() {
			return fmt.Errorf("%s is a mirror, and a check compares with the source itself: give source.url", from.URL)
		}
		urls = append(urls, from.URL)
	}
	for _, target := range c.job.Targets {
		urls = append(urls, target.Shards...)
	}
	for _, url := range urls {
		if url.Can.Dialect == endpoint.NoSQL {
			return fmt.Errorf("%s is not a database: a check compares only tables in MySQL and PostgreSQL", url)
		}
	}
	for i, from := range c.job.Sources {
		o := &sourceServer{members: from.Binlog.Endpoints()}
		if o.server, err = c.serverAt(from.URL, false); err != nil {
			return err
		}
		if o.rules, err = rules.New(c.life, c.job, i); err != nil {
			return err
		}
		c.sources = append(c.sources, o)
	}
	for _, target := range c.job.Targets {
		shards := make([]*server, len(target.Shards))
		for i, url := range target.Shards {
			if shards[i], err = c.serverAt(url, true); err != nil {
				return err
			}
		}
		c.targets = append(c.targets, shards)
	}
	store, err := connector.OpenStore(c.life, c.job.StoreURL(), c.job.Name)
	if err != nil {
		return err
	}
	c.store = store
	return c.matchNames(c.life)
}

func (c *Checker) serverAt(url endpoint.URL, target bool) (*server, error) {
	key := login{target, url.Raw}
	if url.Can.PathIsSchema {
		key.address = url.User + "@" + url.Hosts[0]
	}
	if c.servers[key] == nil {
		opened, err := openServer(c.life, url)
		if err != nil {
			return nil, err
		}
		c.servers[key] = opened
	}
	return c.servers[key], nil
}

// Close ends every connection.
func (c *Checker) Close() {
	for _, s := range c.servers {
		s.sessions.Close()
	}
	if c.store.Store != nil {
		c.store.Close()
	}
	c.end()
	c.logReaders.Wait()
	for _, from := range c.sources {
		from.rules.Close()
	}
}

// matchNames makes the rules match names as the job's runner does, and refuses a name that matches
// nothing, unless the job has seen it match. Otherwise a check would pass without the table that was meant.
func (c *Checker) matchNames(ctx context.Context) error {
	c.storeMu.Lock()
	progress, err := checkpoint.LoadProgress(ctx, c.store)
	c.storeMu.Unlock()
	if err != nil {
		return err
	}
	var matched *checkpoint.Scope
	if progress != nil && progress.Scope.Matched {
		matched = &progress.Scope
	}
	jobNames := rules.NewNameCheck(c.job, matched)
	for i, from := range c.sources {
		var lineage checkpoint.Lineage
		if progress != nil && i < len(progress.Sources) {
			lineage = progress.Sources[i].Lineage
		}
		if err := from.count(ctx, jobNames, lineage); err != nil {
			return err
		}
	}
	return jobNames.Err()
}

// CopyMatching makes other rules for a source match names, and follow renamed tables, as those of the latest check did.
func (c *Checker) CopyMatching(source int, other *rules.Rules) {
	other.CopyMatching(c.sources[source].rules)
}
