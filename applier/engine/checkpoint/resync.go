package checkpoint

import (
	"cmp"
	"slices"
	"time"

	"binraft/applier/model"
	"binraft/internal/mysql/gtid"
)

// Resync is a target table that is to be copied again. Until that is done the targets get nothing else of it.
type Resync struct {
	// Table is its name after the rules, as pipeline.Router.MergeName gives it.
	Table model.Name `json:"table"`
	// Name is the same with its schema, whatever the targets put in its place.
	Name  model.Name `json:"name"`
	Cause string     `json:"cause"`
	// Since is the moment of the source that the targets' table stands at.
	Since time.Time `json:"since"`
	// Was is the definition that the targets have, or nil if they have none. Ahead has it for the shards where it is another.
	Was   *model.Table         `json:"was,omitempty"`
	Ahead map[int]*model.Table `json:"ahead,omitempty"`
	// Announcing is set while messages may or may not have had the DDL that leads from Was to it.
	Announcing *Announcement `json:"announcing,omitempty"`
	// Alike tells that the tables which merge into it had the same columns. It then waits while they do not.
	Alike bool `json:"alike,omitempty"`
	// Restarts counts the times that DDL has started its copy over.
	Restarts int `json:"restarts,omitempty"`
	// Undefined tells that the definitions of its source tables are to be read from the sources first.
	Undefined bool `json:"undefined,omitempty"`
	// Run is the ID of the run that copies it, or 0 while it waits.
	Run int `json:"run,omitempty"`
	// Shadowed tells that a run may have made shadows for it.
	Shadowed bool `json:"shadowed,omitempty"`
}

// Announcement is a definition that a resync gives to the targets that take messages.
type Announcement struct {
	Source int `json:"source"`
	// Shape is the table after the rules, and Placed the same under the names of each shard that takes messages.
	Shape  *model.Table         `json:"shape"`
	Placed map[int]*model.Table `json:"placed"`
}

// WasOn returns the definition that a shard has, or nil.
func (r *Resync) WasOn(shard int) *model.Table { return cmp.Or(r.Ahead[shard], r.Was) }

// SetWas notes that a shard has been given another definition.
func (r *Resync) SetWas(shard int, shape *model.Table) {
	if r.Ahead == nil {
		r.Ahead = map[int]*model.Table{}
	}
	r.Ahead[shard] = shape
}

// ResyncOf returns the resync of a target table, or nil.
func (s *State) ResyncOf(target model.Name) *Resync {
	if i := slices.IndexFunc(s.Resyncs, func(r *Resync) bool { return r.Table == target }); i >= 0 {
		return s.Resyncs[i]
	}
	return nil
}

// ResyncRun copies some tables beside the job's replay. It has a State of its own, in other documents of the job's store.
type ResyncRun struct {
	ID int `json:"id"`
	// Lane tells runs apart that go on at one time.
	Lane int `json:"lane"`
	// From has the positions at which it began, and from which the sources must keep their logs.
	From []gtid.Set `json:"from"`
	// Swapping tells that it has come to the job's positions, and that some targets may have swapped its tables in.
	Swapping bool `json:"swapping,omitempty"`
}

// MostAnswers bounds State.Answers.
const MostAnswers = 32

// Answer is what a runner has made of an endpoint.ResyncRequest.
type Answer struct {
	ID string `json:"id"`
	// Tables are the Resyncs that it has led to. It has none if Refusal says why.
	Tables  []model.Name `json:"tables,omitempty"`
	Refusal string       `json:"refusal,omitempty"`
}

// KeptFrom returns the positions from which the job needs its sources' logs.
func (s *State) KeptFrom() []gtid.Set {
	positions := s.Positions()
	for _, run := range s.Runs {
		for i := range positions {
			positions[i] = positions[i].Intersect(run.From[i])
		}
	}
	return positions
}
