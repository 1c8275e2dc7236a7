package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/pool"
)

const (
	beginSnapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
	// A table gets about tasksPerWorker tasks for each worker, but none of less than a page.
	tasksPerWorker = 4
)

// Reader is the source of a full copy. All its sessions see one snapshot.
type Reader struct {
	// counters means that the job has a target which must not issue the source's ids again.
	counters bool

	workers int
	pool    *pool.Pool[*Conn]

	mu sync.Mutex
	// holder is the session that keeps the snapshot alive, and reads the catalog.
	holder *Conn
}

// span is a Cursor: the rows whose keys, in PostgreSQL's text, lie above After and not above Through.
type span struct {
	After   []string `json:"after,omitempty"`
	Through []string `json:"through,omitempty"`
}

func (s span) cursor() endpoint.Cursor {
	text, _ := json.Marshal(s) // strings cannot fail
	return endpoint.Cursor(text)
}

// OpenReader takes the snapshot.
func OpenReader(ctx context.Context, settings endpoint.ReaderSettings) (*Reader, error) {
	url := settings.URL
	holder, err := Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	var snapshot string
	if err = holder.Exec(ctx, beginSnapshot); err == nil {
		snapshot, err = holder.queryText(ctx, "SELECT pg_export_snapshot()")
	}
	if err != nil {
		holder.Close()
		return nil, fmt.Errorf("take a snapshot of %s: %w", url, err)
	}
	join := func(ctx context.Context, conn *Conn) error {
		// This fails if the holder's session has been lost, and the next Reader takes a new snapshot.
		return endpoint.Retryable(conn.Exec(ctx, beginSnapshot, "SET TRANSACTION SNAPSHOT "+Literal(snapshot)))
	}
	return &Reader{counters: settings.NeedsCounters, workers: max(settings.Workers, 1), holder: holder, pool: newPool(url, join)}, nil
}

// Close waits for the reads under way, and releases the snapshot.
func (r *Reader) Close() {
	r.pool.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.holder.Close()
}

// Tables implements endpoint.Reader. Its error lists all that keeps it from their rows, and then comes along with the tables.
func (r *Reader) Tables(ctx context.Context, selected func(model.Name) bool) ([]*model.Table, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found, err := r.holder.newReport(ctx)
	if err != nil {
		return nil, err
	}
	names, err := r.holder.chooseTables(ctx, selected, found)
	if err != nil {
		return nil, err
	}
	var tables []*model.Table
	for _, name := range names {
		described, err := r.holder.mustDescribe(ctx, name)
		if err != nil {
			return nil, err
		}
		table := described.definition()
		found.needTable(described, "SELECT")
		if s := described.counterOf(table); s != nil && r.counters {
			found.need("SEQUENCE "+s.Name, s.lacks("SELECT")...)
		}
		tables = append(tables, table)
	}
	return tables, found.err()
}

// Split implements endpoint.Reader. It walks the key's index, so tasks are equal however the keys are spread.
func (r *Reader) Split(ctx context.Context, table *model.Table) (tasks []endpoint.Cursor, rows int64, err error) {
	err = r.pool.Do(ctx, func(conn *Conn) error {
		l, err := conn.Layout(ctx, table)
		if err != nil {
			return err
		}
		// A table without statistics is counted.
		estimate, err := conn.queryText(ctx, "SELECT CASE WHEN reltuples > 0 THEN reltuples::bigint ELSE (SELECT count(*) FROM "+l.From+
			") END FROM pg_class WHERE oid = $1::regclass", QuoteName(table.Name))
		if err != nil {
			return err
		} else if rows, err = strconv.ParseInt(estimate, 10, 64); err != nil {
			return err
		}
		step := max(rows/int64(r.workers*tasksPerWorker), endpoint.PageRows)
		var rest span
		for l.identity != nil {
			sql, args := l.selectSQL(l.names(l.identity), rest)
			// The second row shows that something is left for another task.
			found, err := conn.Query(ctx, fmt.Sprintf("%s OFFSET %d LIMIT 2", sql, step-1), args...)
			if err != nil {
				return err
			} else if len(found) < 2 {
				break
			}
			for _, value := range found[0] {
				rest.Through = append(rest.Through, value.Text)
			}
			tasks, rest = append(tasks, rest.cursor()), span{After: rest.Through}
		}
		tasks = append(tasks, rest.cursor())
		return nil
	})
	if err != nil {
		return nil, 0, fmt.Errorf("split %s: %w", table.Name, err)
	}
	return tasks, rows, nil
}

// selectSQL reads a span in the order of its keys.
func (l *Layout) selectSQL(expressions []string, s span) (sql string, args []string) {
	sql = "SELECT " + strings.Join(expressions, ", ") + " FROM " + l.From + " t WHERE true"
	if l.identity == nil {
		return sql, nil
	}
	// Qualified, the names mean the table's columns and not the select list's.
	key := "t." + strings.Join(l.names(l.identity), ", t.")
	bound := func(operator string, values []string) {
		if len(values) == 0 {
			return
		}
		params := make([]string, len(values))
		for n, i := range l.identity {
			args = append(args, values[n])
			params[n] = fmt.Sprintf("$%d::%s", len(args), l.Codecs[i].Cast)
		}
		sql += fmt.Sprintf(" AND (%s) %s (%s)", key, operator, strings.Join(params, ", "))
	}
	bound(">", s.After)
	bound("<=", s.Through)
	return sql + " ORDER BY " + key, args
}

// Read implements endpoint.Reader.
func (r *Reader) Read(ctx context.Context, table *model.Table, from endpoint.Cursor, emit func(endpoint.Page) error) error {
	var rest span
	err := json.Unmarshal([]byte(from), &rest)
	fits := func(key []string) bool { return len(key) == 0 || len(key) == len(table.Identity()) }
	if err != nil || !fits(rest.After) || !fits(rest.Through) {
		return fmt.Errorf("the checkpoint's place %q does not fit the key of %s: reset the job", from, table.Name)
	}
	return r.pool.Do(ctx, func(conn *Conn) error {
		l, err := conn.Layout(ctx, table)
		if err != nil {
			return err
		}
		if err := conn.lockForSnapshot(ctx, l); err != nil {
			return err
		}
		var expressions []string
		for i := range l.Codecs {
			expressions = append(expressions, l.Codecs[i].Select)
		}
		sql, args := l.selectSQL(append(expressions, l.names(l.identity)...), rest)
		var page endpoint.Page
		bytes, count := 0, 0
		err = conn.Each(ctx, sql, args, func(values [][]byte) error {
			values, key := values[:len(l.Codecs)], values[len(l.Codecs):]
			count++
			if row, err := l.decode(values); err != nil {
				bad := l.badRow(values, key, err)
				if len(key) == 0 {
					bad.Place += fmt.Sprint(" row ", count)
				}
				page.Bad, bytes = append(page.Bad, bad), bytes+len(bad.Text)
			} else {
				page.Rows, bytes = append(page.Rows, row), bytes+row.Size()
			}
			if len(page.Rows)+len(page.Bad) < endpoint.PageRows && bytes < endpoint.PageBytes {
				return nil
			}
			full := page
			rest.After, page, bytes = texts(key), endpoint.Page{}, 0
			full.Rest = rest.cursor()
			return emit(full)
		})
		if err != nil {
			return fmt.Errorf("copy %s: %w", table.Name, err)
		}
		page.Last = true
		return emit(page)
	})
}

func texts(values [][]byte) []string {
	all := make([]string, len(values))
	for i, value := range values {
		all[i] = string(value)
	}
	return all
}

func (l *Layout) decode(values [][]byte) (row model.Row, err error) {
	row = make(model.Row, len(values))
	for i, value := range values {
		if value == nil {
			row[i].Kind = model.Null
		} else if row[i], err = l.Codecs[i].Decode(string(value)); err != nil {
			return nil, err
		} else if l.Codecs[i].class == model.JSON && maybeDecimal.MatchString(row[i].Text) {
			row[i].SQL = withDecimals(row[i].Text)
		}
	}
	return row, nil
}

// badRow shows a row as a line of COPY's text format.
func (l *Layout) badRow(values, key [][]byte, cause error) endpoint.BadRow {
	var line []byte
	for _, value := range values {
		if value == nil {
			line = append(line, copyNull...)
		} else {
			line = appendEscaped(line, string(value))
		}
		line = append(line, '\t')
	}
	place := l.Table.Name.String()
	if len(key) > 0 {
		place += fmt.Sprintf(" key (%.200s)", strings.Join(texts(key), ", "))
	}
	return endpoint.BadRow{Place: place, PlacedByKey: true, Text: string(line[:len(line)-1]), Cause: cause}
}
