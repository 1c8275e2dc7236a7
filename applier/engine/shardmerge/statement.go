// Package shardmerge keeps several source tables that fill one target table in step. Statement gives the target
// one ALTER for all such tables of a source, Barrier holds a source at its DDL until the other sources have
// run the same, and Collisions finds keys that two of the tables have.
package shardmerge

import (
	"errors"
	"fmt"
	"slices"

	"binraft/applier/endpoint"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/engine/pipeline"
	"binraft/applier/model"
)

// Statement follows one DDL statement through the merged tables of its source.
type Statement struct {
	// Leads are the source's, as far as the statement has been followed.
	Leads []checkpoint.Lead

	router *pipeline.Router
	ddl    *model.DDL
	gone   map[pipeline.SourceTable]bool
}

// NewStatement starts from the checkpoint, which it does not change.
func NewStatement(router *pipeline.Router, item *endpoint.Item) *Statement {
	return &Statement{Leads: slices.Clone(router.Checkpoint.Sources[item.Source].Leads), router: router, ddl: item.DDL, gone: map[pipeline.SourceTable]bool{}}
}

// Remove notes that the statement has dropped or renamed a table, which is then nobody's sibling.
func (s *Statement) Remove(table *pipeline.Mapping) { s.gone[table.SourceTable()] = true }

// StopWaiting takes a table that is gone out of the Leads.
func (s *Statement) StopWaiting(name model.Name) { s.Leads = stopWaiting(s.Leads, name) }

// Siblings returns the other tables of a mapping's source that merge into its target table.
func (s *Statement) Siblings(of *pipeline.Mapping) (names []model.Name) {
	for _, other := range s.router.ByTarget[s.router.MergeName(of.Shape.Name)] {
		if other.Source == of.Source && other.Name != of.From.Name && !s.gone[other] {
			names = append(names, other.Name)
		}
	}
	return names
}

// Survivor returns a table that merges with a mapping's and outlasts the statement, or nil.
func (s *Statement) Survivor(of *pipeline.Mapping) *model.Name {
	for _, name := range s.Siblings(of) {
		if !slices.ContainsFunc(s.ddl.Tables, func(c model.TableChange) bool {
			return c.Before != nil && c.Before.Name == name && (c.After == nil || !s.router.Sources[of.Source].Rules.Selects(c.After.Name))
		}) {
			return &name
		}
	}
	return nil
}

// Lead tells whether the target is to get an ALTER of a table. Of several that merge it gets only the first one's, and the others must make the same.
func (s *Statement) Lead(step pipeline.Step, siblings []model.Name) (first bool, err error) {
	name := step.Before.From.Name
	i := slices.IndexFunc(s.Leads, func(lead checkpoint.Lead) bool { return slices.Contains(lead.Waiting, name) })
	if i < 0 && len(siblings) == 0 {
		return true, nil
	} else if step.Before.Route == nil || step.After.Route == nil {
		return false, errors.New("the definition of a table that merges with others is unknown")
	} else if i < 0 {
		s.Leads = append(s.Leads, checkpoint.Lead{Before: step.Before.Route.To, After: step.After.Route.To, Waiting: siblings})
		return true, nil
	}
	if pipeline.Signature(s.Leads[i].After) != pipeline.Signature(step.After.Route.To) {
		return false, fmt.Errorf("%s is altered otherwise than the tables that it merges with", name)
	}
	s.Leads = slices.Concat(s.Leads[:i], stopWaiting(s.Leads[i:i+1], name), s.Leads[i+1:])
	return false, nil
}

func stopWaiting(leads []checkpoint.Lead, name model.Name) (rest []checkpoint.Lead) {
	for _, lead := range leads {
		if lead.Waiting = slices.DeleteFunc(slices.Clone(lead.Waiting), func(n model.Name) bool { return n == name }); len(lead.Waiting) > 0 {
			rest = append(rest, lead)
		}
	}
	return rest
}
