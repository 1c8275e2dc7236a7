// Package jsondoc gives a JSON document its one form as a model.Value, be it
// read from the binlog or from a SELECT: the text that MySQL 8 prints and, where
// that text would lose a type or a digit, an expression that does not.
package jsondoc

import (
	"encoding/binary"
	"errors"

	"binraft/applier/model"
)

// The types of MySQL's binary format.
const (
	smallObject byte = iota
	largeObject
	smallArray
	largeArray
	literalType
	int16Type
	uint16Type
	int32Type
	uint32Type
	int64Type
	uint64Type
	doubleType
	stringType
	opaqueType byte = 15
)

// maxDepth is how many arrays and objects MySQL lets enclose each other.
const maxDepth = 100

var errDamaged = errors.New("a JSON document is damaged")

// Decode returns the value of a document in MySQL's binary format.
func Decode(document []byte) (model.Value, error) {
	return finish(rootOf(document), len(document))
}

// finish prints a document that was made from size bytes.
func finish(root node, size int) (model.Value, error) {
	p := printer{text: make([]byte, 0, size+size/4+8), budget: size}
	if err := p.print(root, 0); err != nil {
		return model.Value{}, err
	}
	return valueOf(string(p.text), p.typed), nil
}

// node is a value inside a binary document.
type node struct {
	form byte
	// data starts at the value, and may go on past its end.
	data []byte
	// edited, if set, has the members of an array or object in place of data.
	edited *[]member
}

// member is an element of an object, or one without a key of an array.
type member struct {
	key []byte
	node
}

func rootOf(document []byte) node {
	// A NOT NULL column that was never given a value holds no bytes, and reads as null.
	if len(document) == 0 {
		return node{form: literalType, data: []byte{0}}
	}
	return node{form: document[0], data: document[1:]}
}

func (n node) isObject() bool { return n.form == smallObject || n.form == largeObject }
func (n node) isArray() bool  { return n.form == smallArray || n.form == largeArray }

// container is an array or object: a count, a size, an entry for each key, one for each value, and what they point to.
type container struct {
	data   []byte
	count  int
	width  int // of a count or an offset
	values int // where the values' entries start
	object bool
}

func (n node) container() (container, error) {
	c := container{data: n.data, width: 2, object: n.isObject()}
	if n.form == largeObject || n.form == largeArray {
		c.width = 4
	}
	if len(c.data) < 2*c.width || c.number(c.width) > len(c.data) {
		return c, errDamaged
	}
	c.count, c.values = c.number(0), 2*c.width
	c.data = c.data[:c.number(c.width)]
	if c.object {
		c.values += c.count * (c.width + 2)
	}
	if c.values+c.count*(1+c.width) > len(c.data) {
		return c, errDamaged
	}
	return c, nil
}

func (c *container) number(at int) int {
	if c.width == 2 {
		return int(binary.LittleEndian.Uint16(c.data[at:]))
	}
	return int(binary.LittleEndian.Uint32(c.data[at:]))
}

func (c *container) member(i int) (m member, err error) {
	if c.object {
		entry := 2*c.width + i*(c.width+2)
		start := c.number(entry)
		end := start + int(binary.LittleEndian.Uint16(c.data[entry+c.width:]))
		if end > len(c.data) {
			return m, errDamaged
		}
		m.key = c.data[start:end]
	}
	entry := c.values + i*(1+c.width)
	m.form = c.data[entry]
	// A value that fits stands in the place of its offset.
	if m.form >= literalType && (m.form <= uint16Type || c.width == 4 && m.form <= uint32Type) {
		m.data = c.data[entry+1:]
	} else if start := c.number(entry + 1); start < len(c.data) {
		m.data = c.data[start:]
	} else {
		return m, errDamaged
	}
	return m, nil
}

// counted returns the bytes that follow their length.
func counted(data []byte) ([]byte, error) {
	size, used := binary.Uvarint(data)
	if used <= 0 || size > uint64(len(data)-used) {
		return nil, errDamaged
	}
	return data[used:][:size], nil
}
