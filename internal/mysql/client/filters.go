package client

import (
	"slices"
	"strings"
)

// The columns of SHOW BINARY LOG STATUS that hold the filters.
const (
	doDBColumn     = "binlog_do_db"
	ignoreDBColumn = "binlog_ignore_db"
)

// BinlogFilters are a server's binlog-do-db and binlog-ignore-db, each as names
// joined by commas. Only a restart changes them. The zero value logs everything.
type BinlogFilters struct{ DoDB, IgnoreDB string }

// BinlogFilters reads the filters, which takes REPLICATION CLIENT. A binraft member answers with its source's.
// MySQL does not answer while a rotation of its binlog waits for a commit that waits for its ACK.
func (c *Conn) BinlogFilters() (BinlogFilters, error) {
	statement := "SHOW MASTER STATUS"
	if c.AtLeast(8, 2, 0) {
		statement = "SHOW BINARY LOG STATUS"
	}
	rows, err := c.Query(statement)
	if err != nil || len(rows) == 0 {
		return BinlogFilters{}, err
	}
	return FiltersIn(rows[0]), nil
}

// FiltersIn returns the filters that AddTo put among a server's settings.
func FiltersIn(settings map[string]string) BinlogFilters {
	return BinlogFilters{DoDB: settings[doDBColumn], IgnoreDB: settings[ignoreDBColumn]}
}

// AddTo puts the filters among a server's settings, by the names of their columns.
// An empty one is there too, and so tells a job that the cluster has looked.
func (f BinlogFilters) AddTo(settings map[string]string) {
	settings[doDBColumn], settings[ignoreDBColumn] = f.DoDB, f.IgnoreDB
}

// Any tells whether the server keeps some commits out of its binlog.
func (f BinlogFilters) Any() bool { return f != BinlogFilters{} }

// Logs tells whether row changes in a schema reach the binlog.
func (f BinlogFilters) Logs(schema string) bool {
	// MySQL looks at binlog-ignore-db only if there is no binlog-do-db.
	if f.DoDB != "" {
		return slices.Contains(strings.Split(f.DoDB, ","), schema)
	}
	return !slices.Contains(strings.Split(f.IgnoreDB, ","), schema)
}

// String gives the filters as my.cnf names them.
func (f BinlogFilters) String() string {
	var options []string
	if f.DoDB != "" {
		options = append(options, "binlog-do-db="+f.DoDB)
	}
	if f.IgnoreDB != "" {
		options = append(options, "binlog-ignore-db="+f.IgnoreDB)
	}
	return strings.Join(options, " and ")
}
