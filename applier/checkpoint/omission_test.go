package checkpoint

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/applier/model"
	"binraft/internal/gtid"
)

func TestOmissionsAreReadFromTheirNotes(t *testing.T) {
	copied := Omission{Kind: "view", Name: model.Name{Schema: "shop", Table: "best. sellers"}}
	changed := Omission{Kind: "procedure", Name: model.Name{Schema: "shop", Table: "p"}, Change: true}
	state := State{LeftOut: []string{copied.Note(gtid.GTID{}, "db1.example:3306: denied"), changed.Note(gtid.GTID{Number: 7}, "denied"),
		"view in shop, of transaction 3e11fa47-71ca-11e1-9e33-c80aa9429562:5: db1.example:3306: denied"}}
	assert.Equal(t, []Omission{copied, changed}, state.Omissions())

	state.LeftOut = make([]string, MostLeftOut)
	assert.Equal(t, []Omission{{Unlisted: true}}, state.Omissions())
}
