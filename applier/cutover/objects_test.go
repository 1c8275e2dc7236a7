package cutover

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/applier/catalog"
	"binraft/applier/checkpoint"
	"binraft/applier/model"
)

func TestAnObjectWhoseChangeWasLeftOutMayBeOlder(t *testing.T) {
	now := catalog.Object{Kind: "procedure", Name: model.Name{Schema: "shop", Table: "CalcTotal"}, SQL: "new"}
	old := catalog.Object{SQL: "old"}
	after := func(o checkpoint.Omission) *inventory { return &inventory{omissions: []checkpoint.Omission{o}} }
	changed := after(checkpoint.Omission{Kind: "procedure", Name: model.Name{Schema: "shop", Table: "calctotal"}, Change: true})

	assert.True(t, changed.mayBeOlder(now, old, ""), "a routine's name has no case")
	assert.False(t, changed.mayBeOlder(now, now, ""))
	assert.False(t, changed.mayBeOlder(now, old, "new"), "the target only spells it differently")
	assert.True(t, changed.mayBeOlder(now, old, "old"), "it changed after the cutover had created it")
	assert.False(t, after(checkpoint.Omission{Kind: now.Kind, Name: now.Name}).mayBeOlder(now, old, ""), "made by hand")
	assert.True(t, after(checkpoint.Omission{Unlisted: true}).mayBeOlder(now, old, ""))
}
