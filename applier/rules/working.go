package rules

import (
	"regexp"
	"slices"
	"strings"

	"binraft/applier/model"
)

// workingName is how gh-ost, pt-online-schema-change and Spirit name the table that they build, the one that it replaces, and their own records.
var workingName = regexp.MustCompile(`(?s)^(_.+?)_(gho|new|old|del|\d{14}_del|old_\d{8}_\d{6}|ghc|ghk|chkpnt)$`)

// Role is what a table of an online schema change is for, if its name says so.
type Role int

// The roles. A Ghost is filled to take a table's place, which then becomes the Retired one.
const (
	NoRole Role = iota
	Ghost
	Retired
	Records
)

// WorkingTable returns the role that a name suggests, and the tables that it may have it for.
func WorkingTable(name model.Name) (role Role, bases []model.Name) {
	if !strings.HasPrefix(name.Table, "_") {
		return NoRole, nil
	}
	parts := workingName.FindStringSubmatch(name.Table)
	if parts == nil {
		return NoRole, nil
	}
	for base := parts[1]; len(base) > 1 && base[0] == '_'; base = base[1:] {
		bases = append(bases, model.Name{Schema: name.Schema, Table: base[1:]})
	}
	switch parts[2] {
	case "gho", "new":
		return Ghost, bases
	case "ghc", "ghk", "chkpnt":
		return Records, bases
	}
	return Retired, bases
}

// shadowedTables returns the tables whose rows an online schema change may have under this name.
func shadowedTables(name model.Name) []model.Name {
	if role, bases := WorkingTable(name); role != Records {
		return bases
	}
	return nil
}

// Reads tells whether the job needs a table's changes: to send them, or to see what a ghost is filled with. It always gives the same answer.
func (r *Rules) Reads(name model.Name) bool {
	role, bases := WorkingTable(name)
	return r.Matches(name) || role == Ghost && slices.ContainsFunc(bases, r.Matches)
}
