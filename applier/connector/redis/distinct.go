package redis

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"binraft/applier/model"
)

// CheckNames implements message.NameChecker.
func (s *stream) CheckNames(_ context.Context, tables []*model.Table) error {
	return s.template.CheckDistinct("stream", tables, func(name string) string { return name })
}

// CheckNames refuses a template under which two rows could have one key, and overwrite each other.
// A job that only deletes keys may well name one from several rows.
func (c *cache) CheckNames(_ context.Context, tables []*model.Table) error {
	var forms []keyForm
	for _, table := range tables {
		k, err := bindKeys(c.template, table)
		if err != nil {
			return err
		} else if !c.sets {
			continue
		} else if err := k.checkUnique(); err != nil {
			return err
		}
		forms = append(forms, k.form())
	}
	// Keys can meet only if one's fixed start is a prefix of the other's, and such starts sort together.
	slices.SortStableFunc(forms, func(a, b keyForm) int { return strings.Compare(a.start, b.start) })
	for i, a := range forms {
		for j := i + 1; j < len(forms) && strings.HasPrefix(forms[j].start, a.start); j++ {
			if b := forms[j]; overlap(a.steps, b.steps) {
				return fmt.Errorf("rows of %s and %s could have the same cache key: put {schema} and {table} in the target's key, each followed by a character "+
					"that no name has, as in \"{schema}:{table}:{id}\", or give each table a job of its own", a.table, b.table)
			}
		}
	}
	return nil
}

func (k *keys) checkUnique() error {
	const fix = "or use `cache: delete`"
	if !slices.ContainsFunc(k.table.Keys, func(key model.Key) bool {
		return key.Unique && !slices.ContainsFunc(k.table.Positions(key), func(i int) bool { return i < 0 || !slices.Contains(k.columns, i) })
	}) {
		return fmt.Errorf("two rows of %s could have the same cache key: put all columns of one of its unique keys in the target's key, %s", k.table.Name, fix)
	}
	for n := 0; n+1 < len(k.columns); n++ {
		if i := k.columns[n]; i >= 0 && k.columns[n+1] >= 0 && !slices.Contains([]model.Class{model.Date, model.DateTime, model.Timestamp}, k.table.Columns[i].Class()) {
			return fmt.Errorf("two rows of %s could have the same cache key, as nothing shows where {%s} ends: put a character such as : after it, %s", k.table.Name, k.parts[n].Text, fix)
		}
	}
	return nil
}

// isFreeText recognizes a column whose values may hold any character.
func isFreeText(column *model.Column) bool {
	class := column.Class()
	return class.HasCharset() || class == model.JSON || class.HoldsBytes()
}

// checkSeparators refuses a row whose key another row could have, as ("a:b", "c") has that of ("a", "b:c") under "{x}:{y}".
// Of the rows that would share a key, it passes the one whose values end at the first separator.
func (k *keys) checkSeparators(row model.Row) error {
	free := func(i int) bool { return i >= 0 && isFreeText(&k.table.Columns[i]) }
	for n, i := range k.columns {
		if !free(i) || !slices.ContainsFunc(k.columns[n+1:], free) {
			continue
		}
		separator := ""
		for next := n + 1; k.columns[next] < 0; next++ {
			separator += k.parts[next].Text
		}
		text, err := k.table.Columns[i].Show(row[i])
		if err != nil {
			return err
		} else if strings.Index(text+separator, separator) < len(text) {
			return fmt.Errorf("its column %s holds %q, which follows it in the cache key, so another row could have the same key: separate the key's columns otherwise", k.parts[n].Text, separator)
		}
	}
	return nil
}

// keyForm describes all keys that a table's rows could have.
type keyForm struct {
	table model.Name
	// start is the text before the first column.
	start string
	steps []step
}

// step is one byte of a key, or any number of bytes if it repeats. It takes those in bytes, or any if that is empty.
type step struct {
	bytes   string
	repeats bool
}

func (k *keys) form() keyForm {
	const digits = "-0123456789"
	f, fixed := keyForm{table: k.table.Name}, true
	for n, i := range k.columns {
		switch fixed = fixed && i < 0; {
		case i < 0:
			text := k.parts[n].Text
			for at := range len(text) {
				f.steps = append(f.steps, step{bytes: text[at : at+1]})
			}
			if fixed {
				f.start += text
			}
		case k.table.Columns[i].Class() == model.Integer:
			f.steps = append(f.steps, step{bytes: digits}, step{bytes: digits[1:], repeats: true})
		default:
			f.steps = append(f.steps, step{repeats: true})
		}
	}
	return f
}

// overlap tells whether some key has both forms. It searches the pairs of places that one text can reach in the two.
func overlap(a, b []step) bool {
	seen := map[[2]int]bool{}
	var reaches func(i, j int) bool
	reaches = func(i, j int) bool {
		if seen[[2]int{i, j}] {
			return false
		}
		seen[[2]int{i, j}] = true
		switch {
		case i == len(a) && j == len(b), i < len(a) && a[i].repeats && reaches(i+1, j), j < len(b) && b[j].repeats && reaches(i, j+1):
			return true
		case i == len(a) || j == len(b) || !a[i].meets(b[j]):
			return false
		}
		return reaches(a[i].next(i), b[j].next(j))
	}
	return reaches(0, 0)
}

func (s step) meets(other step) bool {
	for i := range len(s.bytes) {
		if strings.IndexByte(other.bytes, s.bytes[i]) >= 0 {
			return true
		}
	}
	return s.bytes == "" || other.bytes == ""
}

// next returns the place after a byte was taken at this step's.
func (s step) next(place int) int {
	if s.repeats {
		return place
	}
	return place + 1
}
