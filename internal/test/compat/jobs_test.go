//go:build compat

package compat

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// TestJobs migrates each version to the next, and the newest to itself.
func TestJobs(t *testing.T) {
	t.Parallel()
	all := versions()
	for i, version := range all {
		next := all[min(i+1, len(all)-1)]
		t.Run(version+" to "+next, func(t *testing.T) {
			t.Parallel()
			testJob(t, version, next)
		})
	}
}

// testJob takes one set of rows there by the copy, and the same again by the log.
// No DOUBLE is whole, since 5.7 and 8.0 print those differently in a checksum.
func testJob(t *testing.T, sourceVersion, targetVersion string) {
	top := follow(t, testbed.StartMySQL(t, testbed.MySQLOptions{Version: sourceVersion}), 1)
	target := testbed.StartMySQL(t, testbed.MySQLOptions{Version: targetVersion})
	fill := func(table string) {
		top.source.Exec(t, "CREATE TABLE app."+table+` (id BIGINT UNSIGNED PRIMARY KEY, name VARCHAR(20) CHARSET utf8mb4 UNIQUE,
			old CHAR(4) CHARSET latin1, price DECIMAL(20, 6), ratio DOUBLE, at DATETIME(6), stamp TIMESTAMP(3) NULL, span TIME(2),
			size ENUM('s', 'm'), flags BIT(9), body BLOB, doc JSON)`,
			"INSERT INTO app."+table+` VALUES
			(18446744073709551615, _utf8mb4 0xF09F9982, _latin1 0xE9, -0.000001, 1e-300, '9999-12-31 23:59:59.999999',
				'2001-02-03 04:05:06.789', '-838:59:58.01', 'm', 257, 0x00275C, '{"a": [1, 2.5, null], "bb": "c"}'),
			(1, 'one', '', 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL), (2, 'two', '', 0, 0.5, NULL, NULL, NULL, NULL, NULL, '', '[]')`,
			"DELETE FROM app."+table+" WHERE id = 1", "UPDATE app."+table+" SET id = 1, name = 'one' WHERE id = 2")
	}
	fill("copied")
	writers := testbed.StartWriters(t, top.source, 2, 20*time.Millisecond)
	job := testbed.NewJob(t, "name: upgrade\nsource: {url: %q, binlog: %q}\ntables: [app.*, writers.*]\ntarget: {url: %q}\n",
		top.source.URL(), top.cluster.BinlogURL(), target.URL())
	job.Start(t)
	job.Await(t, "the copy", func() error {
		if !maps.Equal(top.source.Checksums(t, "app"), target.Checksums(t, "app")) {
			return errors.New("the tables differ")
		}
		return nil
	})

	fill("streamed")
	top.source.Exec(t, "ALTER TABLE app.copied ADD added INT DEFAULT 7 AFTER id, DROP old", "UPDATE app.copied SET added = 8 WHERE id = 1")
	writers.WaitForMore(t, 20)
	writers.Stop(t)
	job.RunUntil(t, top.source.Executed(t))
	require.Equal(t, top.source.Checksums(t), target.Checksums(t))
	testbed.MustRun(t, testbed.Command(t, "job", "check", job.Path))
}
