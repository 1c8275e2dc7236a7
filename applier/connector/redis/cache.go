package redis

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sirupsen/logrus"

	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// maxCommands keeps a transaction short, as Redis serves nobody else meanwhile.
const maxCommands = 1000

// cache sets or deletes the key of each row.
type cache struct {
	conn     *conn
	marks    endpoint.Marks
	log      logrus.FieldLogger
	template message.Template
	// sets is false for a cache that its application fills, and the job only invalidates.
	sets    bool
	objects message.Objects
}

func openCache(ctx context.Context, settings endpoint.WriterSettings) (*cache, error) {
	template, err := message.ParseTemplate(settings.Options.Key)
	if err != nil {
		return nil, err
	}
	conn, marks, err := connectWriter(ctx, settings)
	if err != nil {
		return nil, err
	}
	return &cache{conn: conn, marks: marks, log: settings.Log, template: template, sets: settings.Options.Cache != "delete"}, nil
}

func (c *cache) Prepare(_ context.Context, table *model.Table) (endpoint.Found, error) {
	_, err := bindKeys(c.template, table)
	return endpoint.Found{}, err
}

func (c *cache) Copy(ctx context.Context, chunk endpoint.Chunk) error {
	return c.putChunk(ctx, chunk, func(row model.Row) model.Change { return model.Change{Table: chunk.Table, After: row} })
}

func (c *cache) Remove(ctx context.Context, chunk endpoint.Chunk) error {
	return c.putChunk(ctx, chunk, func(row model.Row) model.Change { return model.Change{Table: chunk.Table, Before: row} })
}

func (c *cache) putChunk(ctx context.Context, chunk endpoint.Chunk, changeOf func(model.Row) model.Change) error {
	p := pending{cache: c, keys: map[*model.Table]*keys{}}
	for i, row := range chunk.Rows {
		bad, err := p.add(ctx, new(changeOf(row)))
		if bad && chunk.Reject != nil {
			err = chunk.Reject(i, err)
		}
		if err != nil {
			return err
		}
	}
	return c.conn.write(ctx, p.commands)
}

func (c *cache) Apply(ctx context.Context, batch endpoint.Batch) (endpoint.Outcome, error) {
	p := pending{cache: c, keys: map[*model.Table]*keys{}}
	for n := range batch.Transactions {
		t := &batch.Transactions[n]
		for i := range t.Changes {
			bad, err := p.add(ctx, &t.Changes[i])
			if bad && batch.Reject != nil {
				err = batch.Reject(t, &t.Changes[i], err)
			}
			if err != nil {
				return endpoint.Outcome{}, err
			}
		}
	}
	return endpoint.Outcome{}, c.conn.write(ctx, p.commands)
}

// pending has the commands of one call that are not yet sent.
type pending struct {
	cache    *cache
	keys     map[*model.Table]*keys
	commands [][]any
	bytes    int
}

// add queues a change, and sends what is queued once that is enough. Bad means that the error is the row's.
func (p *pending) add(ctx context.Context, change *model.Change) (bad bool, err error) {
	k := p.keys[change.Table]
	if k == nil {
		if k, err = bindKeys(p.cache.template, change.Table); err != nil {
			return false, err
		}
		p.keys[change.Table] = k
	}
	if err := p.queue(k, change); err != nil {
		return true, err
	}
	if len(p.commands) >= maxCommands || p.bytes >= message.BatchBytes {
		err = p.cache.conn.write(ctx, p.commands)
		p.commands, p.bytes = p.commands[:0], 0
	}
	return false, err
}

func (p *pending) queue(k *keys, change *model.Change) error {
	before, err := k.of(change.Before)
	if err != nil {
		return err
	}
	after, err := k.of(change.After)
	if err != nil {
		return err
	}
	var value []byte
	if after != "" && p.cache.sets {
		if !(&model.Change{Table: change.Table, After: change.After}).Complete() {
			return errors.New("the log lacks columns of this row: set binlog_row_image = FULL on the source, or use cache: delete")
		} else if err := k.checkSeparators(change.After); err != nil {
			return err
		} else if value, err = p.cache.objects.Append(nil, change.Table, change.After); err != nil {
			return err
		}
	}
	if before != "" && p.cache.sets && k.checkSeparators(change.Before) != nil {
		before = "" // that row was never set, and the key may be another's
	}
	if before != "" && before != after {
		p.commands = append(p.commands, []any{"DEL", before})
	}
	if value != nil {
		p.commands = append(p.commands, []any{"SET", after, value})
	} else if after != "" {
		p.commands = append(p.commands, []any{"DEL", after})
	}
	p.bytes += len(before) + len(after) + len(value)
	return nil
}

// Alter deletes the keys of each table that has lost rows without logging them, or its name, or whose cached values no longer have its columns.
func (c *cache) Alter(ctx context.Context, transaction *model.Transaction) error {
	c.objects.Forget()
	ddl := transaction.DDL
	for _, step := range ddl.Tables {
		switch {
		case step.Before == nil:
		case step.After == nil || step.After.Name != step.Before.Name || ddl.Kind == model.TruncateTable || ddl.MovesRows,
			c.sets && !sameValues(step.Before, step.After):
			if err := c.Empty(ctx, step.Before); err != nil {
				return err
			}
		}
	}
	return nil
}

// sameValues recognizes an ALTER after which every row has the same JSON object as before. Integers and text can only grow.
func sameValues(before, after *model.Table) bool {
	return len(before.Columns) == len(after.Columns) && !slices.ContainsFunc(before.Columns, func(old model.Column) bool {
		i := after.Index(old.Name)
		if i < 0 {
			return true
		}
		now := &after.Columns[i]
		grows := old.Class() == now.Class() && (old.Class() == model.Integer || old.Class() == model.Text && now.Type != "char")
		return now.ID != old.ID || now.Name != old.Name || !grows && now.SQLType() != old.SQLType() || now.Generated != "" && now.Definition != old.Definition
	})
}

// Empty deletes every key that a row of the table could have.
func (c *cache) Empty(ctx context.Context, table *model.Table) error {
	k, err := bindKeys(c.template, table)
	if err != nil {
		return err
	}
	glob, exact, err := k.patterns()
	if err != nil {
		return err
	}
	c.log.Infof("deleting the cache keys of %s, which match %s", table.Name, glob)
	return c.conn.unlinkAll(ctx, glob, func(key string) bool { return !strings.HasPrefix(key, storePrefix) && exact.MatchString(key) })
}

func (*cache) Finish(context.Context, []*model.Table) error { return nil }

func (c *cache) Close() { c.conn.close() }
