package write

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// tableOf returns d.t (id, v) with a unique key on each of the named columns.
func tableOf(unique ...string) *model.Table {
	table := &model.Table{Name: model.Name{Schema: "d", Table: "t"}, Engine: "innodb",
		Columns: []model.Column{{Name: "id", Type: "int"}, {Name: "v", Type: "varchar", Length: 9, Charset: "utf8mb4"}}}
	for _, column := range unique {
		table.Keys = append(table.Keys, model.Key{Name: column, Unique: true, Parts: []model.KeyPart{{Column: column}}})
	}
	return table
}

func bound(t *testing.T, table *model.Table, edits ...func(*binding)) *binding {
	b, err := newBinding(table, table)
	require.NoError(t, err)
	for _, edit := range edits {
		edit(b)
	}
	return b
}

func row(id, v string) model.Row { return model.Row{model.Of(id), model.Of(v)} }

// unsent returns a session that only collects a short script.
func unsent() *session { return &session{writer: &Writer{recorded: true}} }

func TestStatementOfAChange(t *testing.T) {
	const into, onDuplicate = " INTO `d`.`t` (`id`, `v`) VALUES ", " ON DUPLICATE KEY UPDATE "
	const assignments = "`id` = VALUES(`id`), `v` = VALUES(`v`)"
	keyed, keyless := bound(t, tableOf("id")), bound(t, tableOf())
	replaceable := bound(t, tableOf("id"), func(b *binding) { b.replaceable = true })
	parent := bound(t, tableOf("id"), func(b *binding) { b.referenced = []int{0} })
	odd := tableOf()
	odd.Name, odd.Columns[1].Name = model.Name{Schema: "a.b", Table: "t`; --"}, "%s`"
	one, onlyID := row("1", "a"), model.Row{model.Of("1"), {}}
	for name, test := range map[string]struct {
		b      *binding
		change model.Change
		sql    string
		// counted is whether the script must find exactly one row.
		counted bool
	}{
		"insert": {keyed, model.Change{After: one}, "INSERT" + into + "(1,'a')", true},
		"update": {keyed, model.Change{Before: one, After: row("1", "b")}, "UPDATE `d`.`t` SET `id` = 1,`v` = 'b' WHERE TRUE AND `id` = 1 LIMIT 1", true},
		"delete": {keyed, model.Change{Before: one}, "DELETE FROM `d`.`t` WHERE TRUE AND `id` = 1 LIMIT 1", true},
		"upsert": {keyed, model.Change{After: one, Upsert: true}, "INSERT" + into + "(1,'a')" + onDuplicate + assignments, false},
		"upsert that moves the key": {replaceable, model.Change{Before: one, After: row("2", "a"), Upsert: true},
			"DELETE FROM `d`.`t` WHERE `id` IN (1);REPLACE" + into + "(2,'a')", false},
		"upsert with a second unique key": {bound(t, tableOf("id", "v")), model.Change{After: one, Upsert: true},
			"INSERT" + into + "(1,'a')" + onDuplicate + "`id` = IF(`id` = VALUES(`id`), `id`, NULL), " + assignments, false},
		"no key": {keyless, model.Change{Before: one},
			"DELETE FROM `d`.`t` WHERE TRUE AND `id` = 1 AND `v` = 'a' AND CAST(`v` AS BINARY) = _binary'a' LIMIT 1", true},
		"no key and NULL": {keyless, model.Change{Before: model.Row{model.Of("1"), {Kind: model.Null}}},
			"DELETE FROM `d`.`t` WHERE TRUE AND `id` = 1 AND `v` IS NULL LIMIT 1", true},
		"partial insert": {keyed, model.Change{After: onlyID}, "INSERT" + into + "(1,DEFAULT)", true},
		"partial upsert": {keyed, model.Change{Before: onlyID, After: model.Row{model.Of("2"), {}}, Upsert: true},
			"UPDATE `d`.`t` SET `id` = 2,`v` = `v` WHERE TRUE AND `id` = 1 LIMIT 1", false},
		"image without the key": {keyed, model.Change{Before: model.Row{{}, {Kind: model.Null}}}, "DELETE FROM `d`.`t` WHERE TRUE AND `v` IS NULL LIMIT 1", true},
		"JSON patch": {keyed, model.Change{Before: onlyID, After: model.Row{model.Of("1"), {Kind: model.Patch, Text: "JSON_REMOVE(", SQL: ",'$.a')"}}},
			"UPDATE `d`.`t` SET `id` = 1,`v` = JSON_REMOVE(`v`,'$.a') WHERE TRUE AND `id` = 1 LIMIT 1", true},
		"cascade": {parent, model.Change{Before: one, Cascades: true},
			"SET foreign_key_checks = 1;DELETE FROM `d`.`t` WHERE TRUE AND `id` = 1 LIMIT 1;SET foreign_key_checks = 0", true},
		"quoting": {bound(t, odd), model.Change{After: row("1 OR 1", "');\\\x00")},
			"INSERT INTO `a.b`.`t``; --` (`id`, `%s```) VALUES " + `('1 OR 1','\');\\\0')`, true},
	} {
		t.Run(name, func(t *testing.T) {
			s := unsent()
			test.change.Table = test.b.layout
			require.NoError(t, s.putChange(test.b, &test.change))
			assert.Equal(t, test.sql, string(s.sql))
			assert.Equal(t, test.counted, slices.Contains(s.expected, expectation{1, errRowCount}))
		})
	}
}

func TestChangesOfOneRowAreMerged(t *testing.T) {
	w, fake := openOnFake(t)
	b := bound(t, tableOf("id"))
	var steps []step
	for _, images := range [][2]model.Row{{nil, row("1", "a")}, {nil, row("2", "x")}, {row("1", "a"), row("1", "b")}, {row("2", "x"), nil}} {
		steps = append(steps, step{Change: model.Change{Table: b.layout, Before: images[0], After: images[1]}, binding: b})
	}
	var outcome endpoint.Outcome
	require.NoError(t, w.control.putMerged(steps, &outcome))
	assert.Equal(t, []string{"INSERT INTO `d`.`t` (`id`, `v`) VALUES (1,'b')"}, fake.take("INSERT", "DELETE", "UPDATE"))
	assert.Equal(t, 3, outcome.Merged)
}

func TestStatementSize(t *testing.T) {
	w, fake := openOnFake(t)
	s, b := w.control, bound(t, tableOf("id"))
	require.NoError(t, s.copyInBulk(b, slices.Repeat([]model.Row{row("1", strings.Repeat("x", 200<<10))}, 7), false))
	var counts []int
	for _, statement := range fake.take("INSERT") {
		counts = append(counts, strings.Count(statement, "(1,'"))
	}
	assert.Equal(t, []int{3, 3, 1}, counts)

	// The fake keeps no variables, so it is a server that cuts a statement which is put together from pieces.
	err := s.copyInBulk(b, []model.Row{row("1", strings.Repeat("x", 1<<20))}, false)
	require.ErrorContains(t, err, "raise its max_allowed_packet from 1048576")
	assert.Empty(t, fake.take("INSERT", "PREPARE", "EXECUTE"))

	var keys []model.Row
	for i := range 501 {
		keys = append(keys, row(strconv.Itoa(i), ""))
	}
	s = unsent()
	require.NoError(t, s.deleteRows(b, keys, true))
	assert.True(t, strings.HasSuffix(string(s.sql), ",499);DELETE FROM `d`.`t` WHERE `id` IN (500)"))
	assert.Equal(t, []expectation{{500, errRowCount}, {1, errRowCount}}, s.expected)
}

func TestUnexpectedRowCountIsNotCommitted(t *testing.T) {
	w, fake := openOnFake(t)
	s := w.control
	require.NoError(t, s.putRows(bound(t, tableOf("id")), update, []model.Row{row("1", "a")}))
	fake.answer("INSERT", reply{rows: 1}) // inserted, so the row was missing
	require.ErrorIs(t, s.commit(), errRowCount)
	assert.Empty(t, fake.take("COMMIT"))
}

func TestChangesThatCannotBeRepeated(t *testing.T) {
	outside := endpoint.Policy{Checkpoint: endpoint.URL{Scheme: "file"}}
	keyed, keyless := bound(t, tableOf("id")), bound(t, tableOf())
	moves := &model.Change{Table: keyed.layout, Before: model.Row{model.Of("1"), {}}, After: model.Row{model.Of("2"), {}}}
	require.NoError(t, keyless.checkRepeatable(endpoint.Policy{}, nil))
	require.NoError(t, keyed.checkRepeatable(outside, nil))
	require.ErrorContains(t, keyless.checkRepeatable(outside, nil), "it has no key and the checkpoint is outside the target")
	require.ErrorContains(t, keyed.checkRepeatable(outside, moves), "could take effect twice")
}

func TestErrorClasses(t *testing.T) {
	refusal := func(code uint16) error { return fmt.Errorf("host: %w", mysql.NewError(code, "no")) }
	type class struct{ retryable, permanent, lockConflict, aboutRow bool }
	for err, want := range map[error]class{
		io.ErrUnexpectedEOF:               {retryable: true},
		endpoint.ErrTakenOver:             {},
		refusal(mysql.ER_LOCK_DEADLOCK):   {retryable: true, lockConflict: true},
		refusal(mysql.ER_SERVER_SHUTDOWN): {retryable: true},
		refusal(mysql.ER_DUP_ENTRY):       {permanent: true, aboutRow: true},
		refusal(mysql.ER_DATA_TOO_LONG):   {permanent: true, aboutRow: true},
		refusal(mysql.ER_BAD_FIELD_ERROR): {permanent: true},
	} {
		assert.Equal(t, want, class{endpoint.IsRetryable(classify(err)), isPermanent(err), isLockConflict(err), refusesRow(err)}, err)
	}
	require.ErrorContains(t, classify(refusal(1142)), "grant the target's account")
	require.ErrorContains(t, classify(refusal(1290)), "make the target writable")
	permanent := errors.New("bad row")
	assert.Equal(t, permanent, firstError([]error{nil, io.EOF, permanent}))
	assert.Equal(t, io.EOF, firstError([]error{nil, io.EOF}))
}
