package catalog

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"binraft/applier/model"
)

const primaryName = "PRIMARY"

func (b *builder) buildKeys() error {
	keys := b.keptKeys()
	for _, k := range b.keys {
		if k.inline && b.server.major < 9 {
			continue
		}
		k.Parts = slices.Clone(k.Parts)
		for i, part := range k.Parts {
			c := b.byName[strings.ToLower(part.Column)]
			if c == nil && part.Expression.SQL == "" {
				return fmt.Errorf("a key has the unknown column %s", part.Column)
			}
			if k.Parts[i] = b.fitPart(part, c); c != nil && c.Class() == model.Geometry && part.Prefix == 0 && !k.Unique && b.server.major >= 8 {
				k.Kind = "spatial"
			}
			if k.Kind != "" {
				k.Parts[i].Prefix = 0
			}
		}
		keys = append(keys, k.Key)
	}
	keys = nameKeys(withoutRedundant(keys))
	for _, k := range keys {
		for _, part := range k.Parts {
			if c := b.byName[strings.ToLower(part.Column)]; c != nil && k.Primary {
				c.Nullable = false
			}
		}
	}
	slices.SortStableFunc(keys, func(x, y model.Key) int { return cmp.Compare(b.rank(x), b.rank(y)) })
	b.table.Keys = keys
	return b.checkDroppedKeys()
}

// keptKeys returns the old keys that stay, without the parts whose columns went.
func (b *builder) keptKeys() (keys []model.Key) {
	for _, old := range b.before.Keys {
		if model.HasName(b.dropKeys, old.Name) {
			continue
		}
		k := old
		k.Parts = nil
		for _, part := range old.Parts {
			c := b.oldColumn(part.Column)
			if i := b.before.Index(part.Column); c != nil && i >= 0 && part.Prefix == 0 && k.Kind == "" && model.HasName(b.dropColumns, part.Column) {
				// A column that takes a dropped one's place in a key is indexed no further than that was.
				part.Prefix = b.before.Columns[i].Length
			}
			if c != nil || part.Expression.SQL != "" {
				k.Parts = append(k.Parts, b.fitPart(part, c))
			}
		}
		for _, edit := range b.keyEdits {
			switch {
			case !strings.EqualFold(edit.name, old.Name):
			case edit.newName != "":
				k.Name, k.Implicit, k.MayBeImplicit = edit.newName, false, false
			default:
				k.Options = strings.Join(readKeyOptions(newParser(k.Options+" "+edit.visibility, model.Session{}), nil), " ")
			}
		}
		if len(k.Parts) > 0 {
			keys = append(keys, k)
		}
	}
	return keys
}

// checkDroppedKeys lets a key that is not known be dropped, unless it may be a unique one under another number.
// A loaded table does not tell which keys are implicit, so automatic names can drift from the server's.
func (b *builder) checkDroppedKeys() error {
	names := slices.Clone(b.dropKeys)
	for _, edit := range b.keyEdits {
		if edit.newName != "" {
			names = append(names, edit.name)
		}
	}
	for _, name := range names {
		has := func(test func(model.Key) bool) bool {
			return slices.ContainsFunc(b.before.Keys, func(k model.Key) bool { return stem(k.Name) == stem(name) && test(k) })
		}
		switch {
		case !has(func(k model.Key) bool { return k.Unique }):
		case !has(func(k model.Key) bool { return strings.EqualFold(k.Name, name) }):
			return fmt.Errorf("it drops or renames the unknown key %s", name)
		case has(func(k model.Key) bool { return k.MayBeImplicit && isServed(b.before, k) }):
			return fmt.Errorf("which key has the name %s depends on whether a foreign key had brought an earlier one", name)
		}
	}
	return nil
}

// stem is a key's name without the number that sets an automatic one apart.
func stem(name string) string { return strings.ToLower(strings.TrimRight(name, "_0123456789")) }

// isServed tells a key that another one starts with.
func isServed(table *model.Table, k model.Key) bool {
	return slices.ContainsFunc(table.Keys, func(other model.Key) bool { return other.Name != k.Name && startsWith(other, k) })
}

func startsWith(k, start model.Key) bool {
	return k.Kind == "" && len(start.Parts) <= len(k.Parts) && reflect.DeepEqual(start.Parts, k.Parts[:len(start.Parts)])
}

// markMayBeImplicit marks the keys of a shown table that a foreign key may have brought under an automatic name.
func markMayBeImplicit(table *model.Table) {
	for i, k := range table.Keys {
		table.Keys[i].MayBeImplicit = !k.Unique && !k.Implicit && stem(k.Name) == stem(k.Parts[0].Column) && !isServed(table, k) &&
			slices.ContainsFunc(table.ForeignKeys, func(f model.ForeignKey) bool {
				f.Name = k.Name
				return createsKey(f, k)
			})
	}
}

// fitPart gives a part its column's name, and drops a prefix that is no shorter than the column.
func (b *builder) fitPart(part model.KeyPart, c *column) model.KeyPart {
	if part.Descending = part.Descending && b.server.major >= 8; c == nil {
		return part
	}
	part.Column = c.Name
	if class := c.Class(); class != model.Text && class != model.Binary && class != model.Geometry || c.Length > 0 && part.Prefix >= c.Length {
		part.Prefix = 0
	}
	return part
}

// withoutRedundant drops each implicit key that another key starts with.
func withoutRedundant(keys []model.Key) (kept []model.Key) {
	serves := func(k, implicit model.Key) bool { return implicit.Implicit && startsWith(k, implicit) }
	for _, k := range keys {
		switch i := slices.IndexFunc(kept, func(earlier model.Key) bool { return serves(k, earlier) || serves(earlier, k) }); {
		case i < 0:
			kept = append(kept, k)
		case serves(k, kept[i]):
			kept = append(slices.Delete(kept, i, i+1), k)
		}
	}
	return kept
}

// nameKeys names a key without a name after its first column.
func nameKeys(keys []model.Key) (named []model.Key) {
	taken := map[string]bool{"primary": true}
	for _, k := range keys {
		switch {
		case k.Primary:
			k.Name = primaryName
		case k.Name == "":
			stem := cmp.Or(k.Parts[0].Column, "functional_index")
			k.Name = stem
			for n := 2; taken[strings.ToLower(k.Name)]; n++ {
				k.Name = fmt.Sprintf("%s_%d", stem, n)
			}
		case taken[strings.ToLower(k.Name)]:
			// The server took the name, so the key that had it was implicit, and gave way.
			named = slices.DeleteFunc(named, func(other model.Key) bool { return strings.EqualFold(other.Name, k.Name) })
		}
		named, taken[strings.ToLower(k.Name)] = append(named, k), true
	}
	return named
}

// rank gives MySQL's order of keys: those that best identify a row come first.
func (b *builder) rank(k model.Key) int {
	switch {
	case k.Primary:
		return 0
	case k.Kind == "fulltext":
		return 6
	case !k.Unique:
		return 5
	}
	nullable, prefixed := 0, 0
	for _, part := range k.Parts {
		if c := b.byName[strings.ToLower(part.Column)]; c == nil || c.Nullable {
			nullable = 2
		}
		if part.Prefix > 0 {
			prefixed = 1
		}
	}
	return 1 + nullable + prefixed
}
