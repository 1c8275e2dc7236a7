package cascade

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func TestARunEndsWhereTheOrderOfItsChangesMatters(t *testing.T) {
	definition := &model.Table{Columns: []model.Column{{Name: "k", Type: "varchar", Charset: "utf8mb4", Collation: "utf8mb4_general_ci"}}}
	parent := &table{definition: definition, referenced: []int{0}, judged: true}
	for script, want := range map[string]int{
		"a> b> c>": 3, "a> b>c": 1, "a>x b>y c>z": 3, "a>x b>y c>": 2,
		"a>b b>c": 1, "b>c a>b": 1, "a>x b>y c>A": 2, "a>A b>c": 1, "a>x é>y": 1,
	} {
		var changes []model.Change
		for step := range strings.FieldsSeq(script) {
			before, after, _ := strings.Cut(step, ">")
			change := model.Change{Table: definition, Before: model.Row{model.Of(before)}, Cascades: true}
			if after != "" {
				change.After = model.Row{model.Of(after)}
			}
			changes = append(changes, change)
		}
		count, e := nextRun(parent, changes)
		require.NotNil(t, e, script)
		require.Equal(t, want, count, script)
	}
}

func TestASpoolGivesBackItsRowsAndKeepsFewInMemory(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	var s spool
	defer s.close()
	var want []row
	for i := range 100 {
		one := row{Before: model.Row{model.Of(strings.Repeat("\xff", pageBytes/10)), {Kind: model.Null}, {}}, From: i}
		if i%2 == 0 {
			one.After = model.Row{{Kind: model.Present}, model.Of(fmt.Sprint(i)), {}}
		}
		want = append(want, one)
		require.NoError(t, s.add(one))
		require.LessOrEqual(t, len(s.pages), memoryPages)
	}
	for range 2 {
		var got []row
		require.NoError(t, s.each(func(page []row) error {
			got = append(got, page...)
			return nil
		}))
		require.Equal(t, want, got)
	}
}

func TestAWeightIsSpelledInPlainCharacters(t *testing.T) {
	equality := (&model.Column{Type: "varchar", Charset: "utf8mb4", Collation: "utf8mb4_0900_ai_ci"}).Equality()
	letters := map[string]byte{"\x1c\x47": 'a', "\x1e\x71": 's'}
	for weight, want := range map[string]string{"\x1e\x71\x1c\x47": "sa", "\xfb\x40\xce\x2d": "中", "\xfb\x41\x9a\xd8": "高", "\x20\x36": "", "\x1c": "", "\xfb\x40": ""} {
		text, is := spell(weight, letters, equality)
		require.Equal(t, want != "", is, "%x", weight)
		if is {
			require.Equal(t, want, text)
		}
	}
}
