package model_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"binraft/applier/model"
)

func TestSizesOfTypes(t *testing.T) {
	for sqlType, want := range map[string]string{
		"tinyint": "-128 127", "mediumint unsigned": "0 16777215", "integer": "-2147483648 2147483647",
		"bigint": "-9223372036854775808 9223372036854775807", "bigint unsigned": "0 18446744073709551615",
	} {
		assert.Equal(t, want, fmt.Sprint(column(t, sqlType).Range()), sqlType)
	}
	for sqlType, want := range map[string]int64{"tinytext": 255, "blob": 65535, "mediumtext": 16777215, "longblob": 4294967295, "varbinary(9)": 9} {
		assert.Equal(t, want, column(t, sqlType).Capacity(), sqlType)
	}
	assert.Equal(t, []string{"geometry", "geomcollection", ""}, []string{model.GeometryType(0), model.GeometryType(7), model.GeometryType(8)})
	for _, unknown := range []string{"", "money", "multilinestrings"} {
		assert.Equal(t, model.Type{Class: model.Binary}, (&model.Column{Type: unknown}).TypeInfo())
	}
}
