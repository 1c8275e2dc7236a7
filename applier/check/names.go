package check

import (
	"context"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/mysql/client"
)

// learnNames makes the rules match names as the job's runner does, and refuses a name that matches
// nothing, unless the job has seen it match. Otherwise a check would pass without the table that was meant.
func (c *Checker) learnNames(ctx context.Context) error {
	c.storeMu.Lock()
	progress, err := checkpoint.LoadProgress(ctx, c.store)
	c.storeMu.Unlock()
	if err != nil {
		return err
	}
	var settled *checkpoint.Scope
	if progress != nil && progress.Scope.Matched {
		settled = &progress.Scope
	}
	census := rules.NewCensus(c.job, settled)
	for i, from := range c.sources {
		var lineage checkpoint.Lineage
		if progress != nil && i < len(progress.Sources) {
			lineage = progress.Sources[i].Lineage
		}
		if err := from.count(ctx, census, lineage); err != nil {
			return err
		}
	}
	return census.Err()
}

// Teach makes other rules for a source match names, and follow renamed tables, as those of the latest check did.
func (c *Checker) Teach(source int, other *rules.Rules) { other.Imitate(c.sources[source].rules) }

func (o *origin) count(ctx context.Context, census *rules.Census, lineage checkpoint.Lineage) error {
	if o.server.postgres {
		var listing catalog.Listing
		_, err := o.server.postgresTables(ctx, func(name model.Name) bool {
			listing.Tables = append(listing.Tables, name)
			return false
		})
		census.Count(o.rules, listing)
		return err
	}
	return o.server.do(ctx, func(conn *client.Bulk) error {
		if err := o.rules.MatchAs(conn.Conn); err != nil {
			return err
		}
		if o.rules.Inherit(lineage.Inherited); !census.Open() {
			return nil
		}
		_, err := census.CountServer(o.rules, conn)
		return err
	})
}
