package progress

import (
	"fmt"
	"slices"

	"binraft/api/types"
	"binraft/applier/engine/checkpoint"
	"binraft/applier/model"
)

// Answers tells what has become of the latest requests for a resync. One is done once none of its tables is being resynced.
func Answers(state *checkpoint.State) (answers []types.ResyncAnswer) {
	pending := make(map[model.Name]bool, len(state.Resyncs))
	for _, resync := range state.Resyncs {
		pending[resync.Table] = true
	}
	for _, given := range state.Answers {
		answer := types.ResyncAnswer{ID: given.ID, State: types.ResyncDone, Refusal: given.Refusal}
		if given.Refusal != "" {
			answer.State = types.ResyncRefused
		} else if slices.ContainsFunc(given.Tables, func(table model.Name) bool { return pending[table] }) {
			answer.State = types.ResyncAccepted
		}
		answers = append(answers, answer)
	}
	return answers
}

// TargetName writes the name of a Resync's table, which has no schema if a target's URL gives that.
func TargetName(table model.Name) string {
	if table.Schema == "" {
		return table.Table
	}
	return table.String()
}

// BriefResyncs describes the first of the Resyncs, in a size that can be sent often and replicated.
func (s Status) BriefResyncs() []types.JobResync {
	const most, causeRunes = 100, 300
	brief := []types.JobResync{}
	for _, r := range s.Resyncs[:min(len(s.Resyncs), most)] {
		brief = append(brief, types.JobResync{Name: TargetName(r.Name), Cause: fmt.Sprintf("%.*s", causeRunes, r.Cause),
			State: r.State, Rows: r.Rows, Estimate: r.Estimate, Since: r.Since})
	}
	return brief
}
