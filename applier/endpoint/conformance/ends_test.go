package conformance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// capability is something that not every system can do. A case runs against those that have all it needs.
type capability int

const (
	changes        capability = 1 << iota // Apply and Alter
	fences                                // the writer has a Fencer
	recordsApplied                        // Fence tells the transactions that it has, and one in parts shows whole or not at all
	tables                                // Prepare tells whether a table has rows
	shadows                               // the writer has Shadows and lanes
	reads                                 // its URL can also be a source
)

// system is a kind of end. Its start runs any server, and returns how to get a place there for a schema.
type system struct {
	name  string
	can   capability
	start func(t *testing.T) func(t *testing.T, schema string) place
}

// place is a target that nothing else writes to.
type place struct {
	url string
	// keys are the target's further ones in a job file.
	keys string
	// rows reads the table back, as "ID NOTE" with NULL as that word, in any order.
	rows func() []string
	// database is there if the system has shadows.
	database *database
}

// database is what a DBA and a reader can do in a place's schema.
type database struct {
	exec       func(sql string)
	dropSchema string
	tables     func() []string
	// read leaves a transaction open that has read a table.
	read func(table string) (release func())
}

func systems() []system {
	const relational = changes | fences | recordsApplied | tables | shadows | reads
	return []system{
		{"mysql", relational, startMySQL},
		{"postgres", relational, startPostgres},
		{"csv", fences | tables | reads, startFolder("csv")},
		{"jsonl", fences | tables | reads, startFolder("jsonl")},
		{"parquet", fences | tables | reads, startFolder("parquet")},
		{"lines", changes, startLines},
		{"webhook", changes, startWebhook},
		{"kafka", changes, startKafka("")},
		{"kafka_checkpoint", changes, startKafka("exactly_once: true")},
		{"redis", changes, startRedis},
	}
}

func startMySQL(t *testing.T) func(*testing.T, string) place {
	server := testbed.StartMySQL(t, testbed.MySQLOptions{})
	return func(t *testing.T, schema string) place {
		lines := func(query string) func() []string {
			return func() (rows []string) {
				for _, row := range server.Query(t, query) {
					rows = append(rows, row["line"])
				}
				return rows
			}
		}
		return place{url: server.URL(), rows: lines("SELECT CONCAT(id, ' ', IFNULL(note, 'NULL')) AS line FROM " + schema + ".items"), database: &database{
			exec: func(sql string) { server.Exec(t, sql) }, dropSchema: "DROP DATABASE " + schema,
			tables: lines("SELECT table_name AS line FROM information_schema.tables WHERE table_schema = '" + schema + "'"),
			read: func(table string) func() {
				conn := server.Connect(t)
				testbed.Query(t, conn, "BEGIN")
				testbed.Query(t, conn, "SELECT * FROM "+schema+"."+table)
				return func() { testbed.Query(t, conn, "COMMIT") }
			},
		}}
	}
}

func startPostgres(t *testing.T) func(*testing.T, string) place {
	server := testbed.StartPostgres(t)
	return func(t *testing.T, schema string) place {
		lines := func(query string) func() []string { return func() []string { return server.Query(t, query) } }
		return place{url: server.URL(), rows: lines("SELECT id || ' ' || COALESCE(note, 'NULL') FROM " + schema + ".items"), database: &database{
			exec: func(sql string) { server.Exec(t, sql) }, dropSchema: "DROP SCHEMA " + schema + " CASCADE",
			tables: lines("SELECT tablename FROM pg_tables WHERE schemaname = '" + schema + "'"),
			read: func(table string) func() {
				conn, err := pgconn.Connect(t.Context(), server.URL())
				require.NoError(t, err)
				require.NoError(t, conn.Exec(t.Context(), "BEGIN; TABLE "+schema+"."+table).Close())
				return func() {
					require.NoError(t, errors.Join(conn.Exec(t.Context(), "COMMIT").Close(), conn.Close(t.Context())))
				}
			},
		}}
	}
}

func startFolder(format string) func(*testing.T) func(*testing.T, string) place {
	return func(*testing.T) func(*testing.T, string) place {
		return func(t *testing.T, schema string) place {
			url := format + "://" + t.TempDir()
			return place{url: url, rows: func() []string { return openSource(t, url, schema).all() }}
		}
	}
}

func startLines(*testing.T) func(*testing.T, string) place {
	return func(t *testing.T, _ string) place {
		path := filepath.Join(t.TempDir(), "changes.jsonl")
		return place{url: "file://" + path, rows: func() []string {
			text, err := os.ReadFile(path)
			require.True(t, err == nil || errors.Is(err, fs.ErrNotExist), err)
			return replay(t, bytes.FieldsFunc(text, func(r rune) bool { return r == '\n' }))
		}}
	}
}

func startWebhook(*testing.T) func(*testing.T, string) place {
	return func(t *testing.T, _ string) place {
		var mutex sync.Mutex
		var messages [][]byte
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var batch []json.RawMessage
			if err := json.NewDecoder(r.Body).Decode(&batch); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
			}
			mutex.Lock()
			defer mutex.Unlock()
			for _, message := range batch {
				messages = append(messages, message)
			}
		}))
		t.Cleanup(server.Close)
		return place{url: server.URL, rows: func() []string {
			mutex.Lock()
			defer mutex.Unlock()
			return replay(t, messages)
		}}
	}
}

func startKafka(keys string) func(*testing.T) func(*testing.T, string) place {
	return func(t *testing.T) func(*testing.T, string) place {
		broker := testbed.StartKafka(t)
		return func(t *testing.T, schema string) place {
			return place{url: broker.URL(schema + "?partitions=1"), keys: keys, rows: func() []string {
				var messages [][]byte
				for _, record := range slices.Concat(broker.Records(t, schema)...) {
					messages = append(messages, record.Value)
				}
				return replay(t, messages)
			}}
		}
	}
}

func startRedis(t *testing.T) func(*testing.T, string) place {
	server := testbed.StartRedis(t)
	return func(t *testing.T, schema string) place {
		return place{url: server.URL(), rows: func() []string {
			entries, err := server.Client.XRange(t.Context(), schema, "-", "+").Result()
			require.NoError(t, err)
			var messages [][]byte
			for _, entry := range entries {
				messages = append(messages, fmt.Append(nil, entry.Values["message"]))
			}
			return replay(t, messages)
		}}
	}
}

// replay rebuilds the table from messages in Canal's format, as a consumer would.
func replay(t *testing.T, messages [][]byte) (rows []string) {
	type image map[string]*string
	notes := map[string]string{}
	for _, text := range messages {
		var message struct {
			Type      string
			Data, Old []image
		}
		require.NoError(t, json.Unmarshal(text, &message))
		if message.Type == "TRUNCATE" {
			clear(notes)
		}
		for i, row := range message.Data {
			if message.Old != nil && message.Old[i]["id"] != nil {
				delete(notes, *message.Old[i]["id"])
			}
			if id := *row["id"]; strings.EqualFold(message.Type, "DELETE") {
				delete(notes, id)
			} else if notes[id] = null; row["note"] != nil {
				notes[id] = *row["note"]
			}
		}
	}
	for id, note := range notes {
		rows = append(rows, id+" "+note)
	}
	return rows
}
