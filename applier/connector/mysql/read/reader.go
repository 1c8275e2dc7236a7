// Package read reads the tables of a MySQL server for a full copy: the latest rows (Reader) or those at one
// GTID position (Snapshot). It splits a table into key ranges and reads each in pages, so a copy can resume.
// Its values are the same as those that package decode gives for the same rows.
package read

import (
	"context"
	"errors"
	"slices"

	"strconv"
	"time"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/endpoint"
	"binraft/applier/model"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/mysql/sqllex"
)

// Reader reads the latest committed rows. It is safe for concurrent use.
type Reader struct {
	workers int
	life    context.Context
	end     context.CancelFunc
	// plain sessions answer in UTF-8, and raw ones in each column's own character set.
	plain, raw sessionPool
}

// Open logs in to the first host of url. The reader's sessions end with ctx. It splits tables for so many workers.
func Open(ctx context.Context, url endpoint.URL, workers int) (*Reader, error) {
	if len(url.Hosts) == 0 {
		return nil, errors.New("the source's URL names no host")
	}
	life, end := context.WithCancel(ctx)
	server := url.Endpoints()[0]
	r := &Reader{workers: max(workers, 1), life: life, end: end, plain: newSessionPool(life, server, nil), raw: newSessionPool(life, server, setUpRaw)}
	if err := r.Do(ctx, func(*client.Bulk) error { return nil }); err != nil {
		end()
		return nil, err
	}
	return r, nil
}

const rawResults = "character_set_results = NULL, group_concat_max_len = 1 << 30"

func setUpRaw(conn *client.Bulk) error {
	// Sorting by a key's prefix must see all of it, and MySQL 8 sorts whole documents, in a buffer that grows as needed.
	settings := "SET " + rawResults + ", sql_mode = 'ALLOW_INVALID_DATES', max_sort_length = 65536"
	if conn.AtLeast(8, 0, 12) {
		settings += ", sort_buffer_size = 256 << 20, optimizer_switch = 'use_invisible_indexes=on'"
	} else {
		settings += ", sort_buffer_size = 4 << 20"
	}
	return conn.Exec(settings, "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
}

// Close ends every session, also those of a snapshot. A pool's Close waits for the sessions on loan,
// so it gets only the time that the idle ones need to quit. The others are then cut off.
func (r *Reader) Close() {
	const quitWait = 100 * time.Millisecond
	defer time.AfterFunc(quitWait, r.end).Stop()
	go func() {
		r.plain.Close()
		r.raw.Close()
		r.end()
	}()
	<-r.life.Done()
}

// Do runs work on a session that no Read holds up. Work must leave the session as it found it, or fail.
func (r *Reader) Do(ctx context.Context, work func(*client.Bulk) error) error {
	return r.plain.do(ctx, work)
}

// Executed returns the server's gtid_executed.
func (r *Reader) Executed(ctx context.Context) (gtid.Set, error) {
	return ask(ctx, r.plain, func(conn *client.Bulk) (gtid.Set, error) { return conn.GTIDs("gtid_executed") })
}

// Holdings returns the transactions that the server has committed or is committing.
func (r *Reader) Holdings(ctx context.Context) (gtid.Set, error) {
	return ask(ctx, r.plain, (*client.Bulk).Holdings)
}

// Tables returns the definitions of the base tables for which selected holds.
func (r *Reader) Tables(ctx context.Context, selected func(model.Name) bool) (tables []*model.Table, err error) {
	err = r.Do(ctx, func(conn *client.Bulk) error {
		schemas := map[string]bool{}
		if err := conn.Scan("SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE TABLE_TYPE = 'BASE TABLE'", func(row [][]byte) error {
			if name := (model.Name{Schema: string(row[0]), Table: string(row[1])}); selected(name) {
				schemas[name.Schema] = true
			}
			return nil
		}); err != nil {
			return err
		}
		loaded, err := catalog.Load(conn, func(schema string) bool { return schemas[schema] })
		if err == nil {
			tables = slices.DeleteFunc(slices.Clone(loaded.Tables()), func(t *model.Table) bool { return !selected(t.Name) })
		}
		return err
	})
	return tables, err
}

// Split divides a table into ranges of its key, and estimates its rows.
func (r *Reader) Split(ctx context.Context, table *model.Table) (tasks []endpoint.Cursor, rows int64, err error) {
	err = r.raw.do(ctx, func(conn *client.Bulk) error {
		tasks, rows, err = split(conn, table, r.workers)
		return err
	})
	return tasks, rows, err
}

// Read passes the rest of a task to emit. Each page of a table with a key is read at its own moment.
func (r *Reader) Read(ctx context.Context, table *model.Table, from endpoint.Cursor, emit func(endpoint.Page) error) error {
	return r.read(ctx, r.raw.do, table, from, emit)
}

// NextID is ReaderParts.NextID.
func (r *Reader) NextID(ctx context.Context, table *model.Table) (uint64, error) {
	return ask(ctx, r.plain, func(conn *client.Bulk) (uint64, error) { return NextID(conn, table.Name) })
}

// NextID returns the value that a table's AUTO_INCREMENT column gives next, or 0 if it has none or is gone.
func NextID(conn *client.Bulk, table model.Name) (uint64, error) {
	// MySQL 8 would answer from statistics that are up to a day old.
	if conn.AtLeast(8, 0, 3) {
		if err := conn.Exec("SET information_schema_stats_expiry = 0"); err != nil {
			return 0, err
		}
		defer func() { _ = conn.Exec("SET information_schema_stats_expiry = DEFAULT") }() // fails only with the session
	}
	next, err := conn.Value("IFNULL((SELECT auto_increment FROM information_schema.tables WHERE table_schema = " +
		sqllex.QuoteString(table.Schema) + " AND table_name = " + sqllex.QuoteString(table.Table) + "), 0)")
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(next, 10, 64)
}
