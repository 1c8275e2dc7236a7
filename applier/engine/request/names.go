package request

import (
	"context"
	"maps"
	"slices"
	"strings"

	"binraft/api/types"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
	"binraft/internal/suggest"
)

// table is a table that a source had at the checkpoint.
type table struct {
	name  model.Name
	rules *rules.Rules
	// selected tells that the job's file takes it, and working that it is an online schema change's all the same.
	selected, working bool
}

// resolve returns the tables that the names stand for, in order and each once.
func resolve(ctx context.Context, job *jobfile.Job, state *checkpoint.State, names []string) ([]model.Name, error) {
	var tables []table
	for i, at := range state.Sources {
		selection, err := rules.New(ctx, job, i)
		if err != nil {
			return nil, err
		}
		defer selection.Close()
		selection.IgnoreCase(at.Catalog.IgnoresCase())
		selection.Hide(at.Lineage.Working)
		for _, t := range at.Catalog.Tables() {
			tables = append(tables, table{name: t.Name, rules: selection, selected: selection.Matches(t.Name), working: !selection.Selects(t.Name)})
		}
	}
	var all []model.Name
	for _, name := range names {
		found, err := find(job.Name, tables, name)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	return sortedOnce(all), nil
}

func sortedOnce(names []model.Name) []model.Name {
	slices.SortFunc(names, model.Name.Compare)
	return slices.Compact(names)
}

// find returns the job's tables that one name or pattern stands for.
func find(job string, tables []table, text string) ([]model.Name, error) {
	those := func(wanted func(table) bool) (names []model.Name) {
		for _, t := range tables {
			if wanted(t) {
				names = append(names, t.name)
			}
		}
		return sortedOnce(names)
	}
	// A table's own name may have a dot or a wildcard in it.
	found := those(func(t table) bool { return t.selected && t.name.String() == text })
	isPattern := found == nil && strings.ContainsAny(text, "*?")
	if found == nil {
		found = those(func(t table) bool { return t.selected && t.rules.Fits(text, t.name) && (!isPattern || !t.working) })
	}
	switch {
	case len(found) > 1 && !isPattern:
		return nil, types.Invalid("job %s has several tables named %.200q, such as %s and %s: give the schema too", job, text, found[0], found[1])
	case found != nil:
		return found, nil
	case isPattern:
		return nil, types.Invalid("no table of job %s matches %.200q: give names as the source has them", job, text)
	}
	if left := those(func(t table) bool { return t.rules.Fits(text, t.name) }); left != nil {
		return nil, types.Invalid("job %s does not select %s: to have it copied, add it to `tables` or take it out of `exclude`", job, left[0])
	}
	if meant := nearest(text, those(func(t table) bool { return t.selected && !t.working })); meant != "" {
		return nil, types.Invalid("job %s has no table %.200q on its source: did you mean %s?", job, text, meant)
	}
	return nil, types.Invalid("job %s has no table %.200q on its source, nor any other yet", job, text)
}

// nearest returns the table that a mistyped name most likely meant, or "" if there is none.
func nearest(text string, names []model.Name) string {
	spelled := map[string]string{}
	for _, name := range names {
		choice := name.Table
		if strings.Contains(text, ".") {
			choice = name.String()
		}
		spelled[strings.ToLower(choice)] = name.String()
	}
	return spelled[suggest.Nearest(text, slices.Sorted(maps.Keys(spelled)))]
}
