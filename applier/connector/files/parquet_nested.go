package files

import (
	"strconv"

	"github.com/parquet-go/parquet-go"

	"binraft/applier/model/jsondoc"
)

// leafValues has the values of one row that have not been used yet, for each leaf of the schema.
type leafValues [][]parquet.Value

func (l leafValues) size() (size int) {
	for _, values := range l {
		for _, value := range values {
			if size += 8; value.Kind() == parquet.ByteArray || value.Kind() == parquet.FixedLenByteArray {
				size += len(value.ByteArray())
			}
		}
	}
	return size
}

// appendField appends a nested field as JSON. The levels of its first leaf tell how often it occurs.
func (l leafValues) appendField(text []byte, node *parquetNode) []byte {
	if l[node.first][0].DefinitionLevel() < node.MaxDefinitionLevel() {
		// A field that is not there has one NULL in each of its leaves.
		for leaf := node.first; leaf < node.end; leaf++ {
			l[leaf] = l[leaf][1:]
		}
		if node.Repeated() {
			return append(text, "[]"...)
		}
		return append(text, "null"...)
	}
	if !node.Repeated() {
		return l.appendOccurrence(text, node)
	}
	text = l.appendOccurrence(append(text, '['), node)
	for len(l[node.first]) > 0 && l[node.first][0].RepetitionLevel() == node.MaxRepetitionLevel() {
		text = l.appendOccurrence(append(text, ','), node)
	}
	return append(text, ']')
}

func (l leafValues) appendOccurrence(text []byte, node *parquetNode) []byte {
	switch {
	case node.wraps:
		return l.appendField(text, node.children[0])
	case node.decode == nil:
		text = append(text, '{')
		for _, child := range node.children {
			text = append(l.appendField(append(jsondoc.AppendString(text, child.Name()), ':'), child), ',')
		}
		return append(text[:len(text)-1], '}')
	}
	value := l[node.first][0]
	if l[node.first] = l[node.first][1:]; value.Kind() == parquet.Boolean {
		return strconv.AppendBool(text, value.Boolean())
	}
	return appendJSONValue(text, node.nearest.Class(), cell{node.decode(value), true})
}
