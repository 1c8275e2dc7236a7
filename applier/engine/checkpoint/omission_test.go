package checkpoint

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func TestOmissionsAreStoredAsData(t *testing.T) {
	changed := Omission{Kind: "procedure", Name: model.Name{Schema: "a.b:c", Table: "p: q"}, Change: true}
	state := &State{LeftOut: []string{"words"}, Recorded: 1}
	state.Omit(changed)
	state.Omit(changed)
	documents, err := state.Documents(false)
	require.NoError(t, err)
	state, err = progressOf(documents)
	require.NoError(t, err)
	assert.Equal(t, []Omission{changed}, state.Omissions())

	for i := range 2 * MostLeftOut {
		state.Omit(Omission{Kind: "view", Name: model.Name{Table: fmt.Sprint(i)}})
	}
	assert.Equal(t, []Omission{{Unlisted: true}}, state.Omissions()[MostLeftOut:])
}

func TestNotesWithoutDataMayBeOfAnyObject(t *testing.T) {
	state, err := progressOf(map[string][]byte{ProgressDocument: []byte(`{"version": 1, "left_out": ["a change to procedure a.b.p: denied"]}`)})
	require.NoError(t, err)
	assert.Equal(t, []Omission{{Unlisted: true}}, state.Omissions())
}
