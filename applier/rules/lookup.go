package rules

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/puddle/v2"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/sqllex"
	"binraft/internal/pool"
)

// The cache is emptied when it reaches this age or size.
const (
	cacheAge   = time.Second
	cacheBytes = 8 << 20
)

// lookup is one call of the function in a rule.
type lookup struct {
	table  model.Name
	column string
	keys   []string
}

// lookups reads other tables of the source, as they are now.
type lookups struct {
	sessions *pool.Pool[*client.Bulk]

	mutex sync.Mutex
	cache cache
	// missed has each table, by its name in lower case, in which a lookup has ever found no row.
	missed sync.Map
}

// cache holds recent results. It holds no miss, as the row may be about to be inserted.
type cache struct {
	since  time.Time
	bytes  int
	tables map[model.Name]*model.Table
	values map[string]any // by query
}

// newLookups ties its sessions to ctx. Its end breaks the running queries, for which closing the pool waits.
func newLookups(ctx context.Context, servers []client.Endpoint, sessions int) *lookups {
	open := func(context.Context) (session *client.Bulk, err error) {
		for i := 0; session == nil && i < len(servers); i++ {
			session, err = client.ConnectBulk(ctx, servers[i])
		}
		return session, err
	}
	return &lookups{sessions: pool.New(sessions, open, (*client.Bulk).Quit)}
}

// Missed tells whether a lookup has ever found no row in a table. If none has, an insert there changes no earlier result.
func (r *Rules) Missed(table model.Name) (missed bool) {
	if r.lookups != nil {
		_, missed = r.lookups.missed.Load(strings.ToLower(table.String()))
	}
	return missed
}

func (l *lookups) withCache(use func(*cache)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if time.Since(l.cache.since) > cacheAge || l.cache.bytes > cacheBytes {
		l.cache = cache{since: time.Now(), tables: map[model.Name]*model.Table{}, values: map[string]any{}}
	}
	use(&l.cache)
}

// scan runs a query on a free session.
func (l *lookups) scan(query string, visit func([][]byte) error) error {
	err := l.sessions.Do(context.Background(), func(session *client.Bulk) error { return session.Scan(query, visit) })
	if errors.Is(err, puddle.ErrClosedPool) {
		return errors.New("the job has stopped")
	}
	if client.Retryable(err) || client.RefusedLogin(err) {
		return endpoint.Retryable(err)
	}
	return err
}

// find returns nil if no row has these values, none of which is nil, in the lookup's key columns.
func (l *lookups) find(q *lookup, keys []any) (value any, err error) {
	table, err := l.describe(q.table)
	if err != nil {
		return nil, err
	}
	query, err := q.sql(table, keys)
	if err != nil || query == "" {
		return nil, err
	}
	cached := false
	if l.withCache(func(c *cache) { value, cached = c.values[query] }); cached {
		return value, nil
	}
	const entryBytes = 100
	rows, size := 0, entryBytes+len(query)
	err = l.scan(query, func(columns [][]byte) (err error) {
		if rows++; rows > 1 {
			return fmt.Errorf("several rows have the %v %v: look up by a unique key", q.keys, keys)
		}
		size += len(columns[0])
		value, err = readValue(&table.Columns[table.Index(q.column)], columns[0])
		return err
	})
	if rows == 0 {
		l.missed.Store(strings.ToLower(q.table.String()), true)
	}
	if err == nil && rows == 1 {
		l.withCache(func(c *cache) { c.values[query], c.bytes = value, c.bytes+size })
	}
	return value, err
}

// readValue returns what the same column of the row itself would give.
func readValue(column *model.Column, text []byte) (any, error) {
	switch class := column.Class(); {
	case text == nil:
		return nil, nil
	case class == model.Float:
		wide, err := strconv.ParseFloat(string(text), 64)
		if err != nil {
			return nil, err
		}
		return valueOf(column, model.Of(strconv.FormatFloat(wide, 'g', -1, 32)))
	case isNumeric(column):
		return valueOf(column, model.Of(string(text)))
	}
	return string(text), nil
}

// sql returns "" if a key column cannot hold its value, so that no row has it.
func (q *lookup) sql(table *model.Table, keys []any) (string, error) {
	for _, name := range append([]string{q.column}, q.keys...) {
		if table.Index(name) < 0 {
			return "", errNoColumn(table, name)
		}
	}
	sql := []byte("SELECT " + sqllex.QuoteName(q.column))
	switch table.Columns[table.Index(q.column)].Class() {
	case model.Bit:
		sql = append(sql, " + 0"...)
	case model.Float:
		sql = append(sql, " + 0e0"...) // MySQL prints only six digits of a FLOAT
	}
	sql = append(sql, " FROM "+q.table.Quoted()+" WHERE TRUE"...)
	for i, name := range q.keys {
		text, err := textOf(keys[i])
		if err != nil {
			return "", err
		}
		column := &table.Columns[table.Index(name)]
		value, unfit := column.Parse(text)
		if unfit != nil {
			return "", nil
		}
		sql = column.AppendSQL(append(sql, " AND "+sqllex.QuoteName(name)+" = "...), value)
	}
	return string(sql) + " LIMIT 2", nil
}

// describe returns the names and types of a table's columns.
func (l *lookups) describe(name model.Name) (table *model.Table, err error) {
	if l.withCache(func(c *cache) { table = c.tables[name] }); table != nil {
		return table, nil
	}
	table = &model.Table{Name: name}
	err = l.scan("SHOW FULL COLUMNS FROM "+name.Quoted(), func(fields [][]byte) error {
		// A type that cannot be read is taken as bytes. It may well be of a column that no lookup names.
		column, _ := model.ParseType(string(fields[1]))
		column.Name, column.Collation = string(fields[0]), string(fields[2])
		column.Charset, _, _ = strings.Cut(column.Collation, "_")
		table.Columns = append(table.Columns, column)
		return nil
	})
	if err != nil {
		return nil, err
	}
	l.withCache(func(c *cache) { c.tables[name] = table })
	return table, nil
}
