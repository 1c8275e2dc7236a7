package pipeline

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/applier/model"
)

func TestTheWordDefaultInACommentIsNoDefault(t *testing.T) {
	column := model.Column{Name: "region", Type: "int"}
	column.Define(model.Clauses{Attributes: "COMMENT 'the default region'"})
	assert.Equal(t, model.Of("0"), implicitDefault(&column))

	column.Define(model.Clauses{Default: model.ParseExpression("7")})
	assert.Equal(t, model.Absent, implicitDefault(&column).Kind)
}
