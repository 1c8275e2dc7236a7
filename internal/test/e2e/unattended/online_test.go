package unattended

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	createOrders = "CREATE TABLE orders (id INT PRIMARY KEY, amount DECIMAL(6,1), who VARCHAR(9))"
	fillOrders   = "INSERT INTO orders VALUES (1, 1.5, 'é'), (2, NULL, 'b'), (3, 3, NULL)"
	swapOrders   = "RENAME TABLE orders TO _orders_del, _orders_gho TO orders"
	alterGhost   = "ALTER TABLE _orders_gho ADD note VARCHAR(9) DEFAULT 'none' AFTER id, CHANGE who buyer VARCHAR(30), MODIFY amount DECIMAL(8,2)"
	fillGhost    = "INSERT INTO _orders_gho (id, amount, buyer) SELECT id, amount, who FROM orders"
)

// testOnlineChanges does what the tools do, and what only looks like it. make compat runs the tools themselves.
func (b *bed) testOnlineChanges(t *testing.T) {
	all := []string{toMySQL, toPostgres, toMessages}
	for i, c := range []struct {
		name, tables string
		targets      []string
		fill, swap   []string
		// watched has the job see the ghost filled before the swap. resync is the cause that it must give.
		watched bool
		resync  string
	}{
		{name: "while the job is down", targets: all},
		{name: "under a wildcard", tables: "@.*", targets: []string{toPostgres}},
		{name: "in two steps", targets: all, swap: []string{"RENAME TABLE orders TO _orders_del", "RENAME TABLE _orders_gho TO orders"}},
		{name: "to messages alone", targets: []string{toMessages}, watched: true},
		{name: "to messages, while the old table is there", targets: []string{toMessages}},
		{name: "to messages, once another has its name", targets: []string{toMessages}, resync: "no longer has them", fill: []string{fillGhost + " WHERE id > 1"},
			swap: []string{swapOrders, "DELETE FROM _orders_del WHERE id = 1", "RENAME TABLE _orders_del TO x", "RENAME TABLE x TO _orders_del"}},
		{name: "to messages that come too late", targets: []string{toMessages}, swap: []string{swapOrders, "DROP TABLE _orders_del"}, resync: "could not read the old table's rows"},
		{name: "with fewer rows", targets: all, fill: []string{fillGhost + " WHERE id > 1"}, resync: "it has 2 rows in place of 3"},
		{name: "with other values", targets: []string{toMessages}, watched: true, fill: []string{fillGhost, "UPDATE _orders_gho SET amount = 1.51 WHERE id = 1"}, resync: "column amount has other values"},
		{name: "with a new column that is filled", targets: all, fill: []string{fillGhost, "UPDATE _orders_gho SET note = 'set' WHERE id = 2"}, resync: "new column note"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := b.scene(t, fmt.Sprint("online", i), c.targets, createOrders, fillOrders)
			s.write(fmt.Sprintf("tables: [%q]", cmp.Or(c.tables, "@.orders"))).run()
			if c.fill == nil {
				c.fill = []string{fillGhost}
			}
			if c.swap == nil {
				c.swap = []string{swapOrders}
			}
			s.exec(slices.Concat([]string{"CREATE TABLE _orders_gho LIKE orders", alterGhost}, c.fill)...)
			if c.watched {
				s.follow()
				s.Await(t, "the scan of the table", func() error {
					if state, _ := os.ReadFile(filepath.Join(s.files, "state")); !strings.Contains(string(state), `"scanned":true`) {
						s.exec("UPDATE orders SET id = id WHERE FALSE", "CREATE TABLE IF NOT EXISTS @aside.nudge (id INT)")
						return errors.New("the checkpoint does not have it")
					}
					return nil
				})
				s.Kill()
			}
			s.exec("UPDATE orders SET who = 'c' WHERE id = 3", "UPDATE _orders_gho SET buyer = 'c' WHERE id = 3")
			if c.watched {
				c.swap = append(c.swap, "DROP TABLE _orders_del")
			}
			s.exec(append(c.swap, "INSERT INTO orders VALUES (4, 'new', 4.25, 'd')")...)
			s.run()
			s.requireEqual([]string{"orders"})
			if c.resync != "" {
				require.Contains(t, s.Log(), c.resync)
			} else if require.NotContains(t, s.Log(), "resyncing"); slices.Contains(c.targets, toMessages) {
				require.Equal(t, []int{1, 4, 0}, []int{s.consumer.count("ALTER"), s.consumer.count("INSERT"), s.consumer.count("TRUNCATE")})
			}
			sent, _ := os.ReadFile(s.consumer.path)
			require.NotContains(t, string(sent), "_orders_")
		})
	}
	t.Run("a withheld column under a new name", func(t *testing.T) {
		t.Parallel()
		s := b.scene(t, "renamed", []string{toMessages}, createOrders, "INSERT INTO orders VALUES (1, 1, 'secret')")
		s.write("tables: ['@.orders']", "rules: [{table: '@.orders', columns: {who: null}}]").run()
		s.exec("CREATE TABLE _orders_gho LIKE orders", "ALTER TABLE _orders_gho CHANGE who former VARCHAR(9), ADD who BLOB", "INSERT INTO _orders_gho (id, amount, former) TABLE orders",
			"RENAME TABLE orders TO _orders_del", "RENAME TABLE _orders_gho TO orders")
		s.Fails(t, "column former", "drops or masks")
		s.write("tables: ['@.orders']", "rules: [{table: '@.orders', columns: {who: null, former: null}}]").run()
		s.exec("ALTER TABLE orders CHANGE former older VARCHAR(9)", "INSERT INTO orders VALUES (2, 2, 'secret', NULL)")
		s.Fails(t, "column older")
		s.write("tables: ['@.orders']", "rules: [{table: '@.orders', columns: {who: null, older: '\"***\"'}}]").run()
		require.Equal(t, []string{"amount", "id", "older"}, s.tablesOn(toMessages)["orders"])
		require.Equal(t, []string{"1|***", "2|***"}, s.rows(toMessages, "orders", []string{"id", "older"}))
		sent, _ := os.ReadFile(s.consumer.path)
		require.NotContains(t, string(sent), "secret")
	})
	t.Run("of a parent, whose child is pointed at it afterwards", func(t *testing.T) {
		t.Parallel()
		const key = "FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE"
		for _, target := range []string{toMySQL, toPostgres} {
			s := b.scene(t, "parent"+target, []string{target}, createOrders, fillOrders, "CREATE TABLE items (id INT PRIMARY KEY, o INT, CONSTRAINT fk "+key+")", "INSERT INTO items VALUES (1, 1), (2, 2), (3, 3)")
			s.write().run()
			s.exec("CREATE TABLE _orders_gho LIKE orders", alterGhost, fillGhost, swapOrders,
				// The child refers to the old table for now, so this does not cascade.
				"DELETE FROM orders WHERE id = 1",
				"SET foreign_key_checks = 0", "ALTER TABLE items DROP FOREIGN KEY fk, ADD CONSTRAINT _fk "+key, "SET foreign_key_checks = 1",
				"DROP TABLE _orders_del", "DELETE FROM orders WHERE id = 2")
			require.NotContains(t, s.run(), "resyncing")
			s.requireEqual([]string{"orders", "items"})
		}
	})
	t.Run("a zero stays under a new counter", func(t *testing.T) {
		t.Parallel()
		s := b.scene(t, "zero", []string{toMySQL}, createOrders, "INSERT INTO orders (id) VALUES (0), (5)")
		s.write().run()
		s.exec("SET sql_mode = NO_AUTO_VALUE_ON_ZERO", "CREATE TABLE _orders_gho LIKE orders", "ALTER TABLE _orders_gho MODIFY id INT AUTO_INCREMENT", "INSERT INTO _orders_gho TABLE orders", "SET sql_mode = DEFAULT", swapOrders)
		require.NotContains(t, s.run(), "resyncing")
		s.requireEqual([]string{"orders"})
	})
	t.Run("a table that only has such a name", func(t *testing.T) {
		t.Parallel()
		s := b.scene(t, "namesake", all, createOrders, fillOrders)
		s.write().run()
		s.exec("CREATE TABLE _orders_new LIKE orders", "CREATE TABLE _orders_old LIKE orders", "INSERT INTO _orders_new VALUES (9, 9, 'mine')",
			"INSERT INTO _orders_old VALUES (8, 8, 'mine')", "CREATE TABLE _orders_gho (other INT PRIMARY KEY)", "INSERT INTO _orders_gho VALUES (7)")
		s.run()
		s.requireEqual([]string{"orders", "_orders_new", "_orders_old", "_orders_gho"})
		s.exec("DROP TABLE _orders_new, _orders_old, _orders_gho", "CREATE TABLE _orders_new LIKE orders", "RENAME TABLE orders TO sales", "CREATE TABLE _sales_new LIKE sales",
			"INSERT INTO _orders_new TABLE sales", "SET binlog_format = STATEMENT", "INSERT INTO _sales_new TABLE sales")
		s.run()
		s.requireEqual([]string{"sales", "_orders_new", "_sales_new"})
	})
}
