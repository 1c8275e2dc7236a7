package write

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"binraft/applier/endpoint"
	"binraft/applier/model"
)

// The names of checks, foreign keys and triggers are unique in a schema, so a table and its shadow cannot both have one.
// The one that does without has a stand-in, which tells the name: that is all the state that a crash must not lose.
const (
	standInPrefix = "binraft__"
	// unenforcedPrefix is for the stand-in of a check that was not enforced even before.
	unenforcedPrefix = "binraft_u_"

	// RENAME TABLE renames the constraints whose names are the table's, one of these, and more.
	checkInfix, foreignKeyInfix = "_chk_", "_ibfk_"
	// displacedMark follows the infix in the name of a source's constraint whose own name another table has.
	displacedMark = "binraft"

	maxNameLength = 64
)

// retiredName is that of a table between its swap and its removal.
func retiredName(shadow model.Name) model.Name {
	return model.Name{Schema: shadow.Schema, Table: shadow.Table + "_old"}
}

func standIn(prefix, name string) string {
	if utf8.RuneCountInString(prefix+name) > maxNameLength {
		return fmt.Sprintf("%s%.12x", prefix, sha256.Sum256([]byte(name)))
	}
	return prefix + name
}

// standsFor is the inverse of standIn. It finds a long name only among the candidates.
func standsFor(prefix, name string, candidates []string) (string, bool) {
	if i := slices.IndexFunc(candidates, func(candidate string) bool { return standIn(prefix, candidate) == name }); i >= 0 {
		return candidates[i], true
	}
	return strings.CutPrefix(name, prefix)
}

// automaticOnShadow returns the name that the swap turns into an automatic one, if the constraint has such a name.
func automaticOnShadow(shadow endpoint.Shadow, infix, name string) (string, bool) {
	prefix := shadow.Table.Name.Table + infix
	if len(name) <= len(prefix) || !strings.EqualFold(name[:len(prefix)], prefix) {
		return name, false
	}
	return shadow.Name.Table + infix + name[len(prefix):], true
}

func displacedName(table model.Name, infix string, number int) string {
	return fmt.Sprint(table.Table, infix, displacedMark, number)
}

// releasedName is short enough for any table, and differs from that of an earlier table of the same name.
func releasedName(as model.Name, constraint string) string {
	return fmt.Sprintf("binraft_kept_%.8x", sha256.Sum256([]byte(as.Table+"/"+constraint)))
}

// constraint is a check or a foreign key, as far as it decides whether a table's successor gets it.
type constraint struct {
	name    string
	columns []string
	// needed tells one without which the rows would differ from the source's.
	needed bool
}

// successorsOf returns the constraints of one kind that a filled shadow is to have: the source's but for those that a DBA
// has dropped from the live table, and the DBA's own whose columns are still there. Live may be nil.
func successorsOf[T any](shadow endpoint.Shadow, live, filled *model.Table, list func(*model.Table) []T, describe func(T) constraint) (all []T) {
	was := shadow.Was
	switch {
	case live == nil, was != nil && was.Unknown != "":
		return slices.Clone(list(shadow.Table))
	case was == nil:
		was = shadow.Table
	}
	has := func(table *model.Table, name string) bool {
		return slices.ContainsFunc(list(table), func(one T) bool { return strings.EqualFold(describe(one).name, name) })
	}
	fits := func(table *model.Table, c constraint) bool {
		return !slices.ContainsFunc(c.columns, func(name string) bool { return table.Index(name) < 0 })
	}
	isDisplaced := func(one T) bool {
		name := describe(one).name
		return strings.Contains(name, checkInfix+displacedMark) || strings.Contains(name, foreignKeyInfix+displacedMark)
	}
	for _, one := range list(shadow.Table) {
		c := describe(one)
		droppedOnPurpose := has(was, c.name) && !has(live, c.name) && fits(live, c) && !slices.ContainsFunc(list(live), isDisplaced)
		if c.needed || !droppedOnPurpose {
			all = append(all, one)
		}
	}
	for _, one := range list(live) {
		if c := describe(one); !has(was, c.name) && !has(shadow.Table, c.name) && !isDisplaced(one) && fits(filled, c) {
			all = append(all, one)
		}
	}
	return all
}
