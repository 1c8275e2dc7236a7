package message

import (
	"encoding/binary"
	"errors"
	"math"
	"strconv"
)

// The types of well-known binary.
const (
	wkbPoint = iota + 1
	wkbLineString
	wkbPolygon
	wkbMultiPoint
	wkbMultiLineString
	wkbMultiPolygon
	wkbCollection
)

const (
	sridBytes        = 4
	wkbHeaderBytes   = 5
	maxGeometryDepth = 100
)

var errGeometry = errors.New("the value is no well-formed geometry")

// wellKnownText converts MySQL's stored form of a geometry, in its stored order of axes.
func wellKnownText(stored string) (srid uint32, text string, err error) {
	r := wkbReader{rest: []byte(stored), order: binary.LittleEndian}
	srid = r.count()
	r.geometry(0, 0)
	if r.failed || len(r.rest) > 0 {
		return 0, "", errGeometry
	}
	return srid, string(r.text), nil
}

type wkbReader struct {
	rest, text []byte
	order      binary.ByteOrder
	failed     bool
}

// take returns zeros once the input has run out.
func (r *wkbReader) take(n int) (field []byte) {
	if len(r.rest) < n {
		r.failed = true
		return make([]byte, n)
	}
	field, r.rest = r.rest[:n], r.rest[n:]
	return field
}

func (r *wkbReader) count() uint32 { return r.order.Uint32(r.take(4)) }

// geometry reads one with its header. A member of a multi-geometry must be of type want, and goes unnamed.
func (r *wkbReader) geometry(want uint32, depth int) {
	if r.order = binary.LittleEndian; r.take(1)[0] == 0 {
		r.order = binary.BigEndian
	}
	kind := r.count()
	if kind < wkbPoint || kind > wkbCollection || want != 0 && kind != want || depth > maxGeometryDepth {
		r.failed = true
		return
	} else if want == 0 {
		names := [...]string{"POINT ", "LINESTRING ", "POLYGON ", "MULTIPOINT ", "MULTILINESTRING ", "MULTIPOLYGON ", "GEOMETRYCOLLECTION "}
		r.text = append(r.text, names[kind-wkbPoint]...)
	}
	switch kind {
	case wkbPoint:
		r.list(1, r.point)
	case wkbLineString:
		r.list(r.count(), r.point)
	case wkbPolygon:
		r.list(r.count(), func() { r.list(r.count(), r.point) })
	case wkbCollection:
		r.list(r.count(), func() { r.geometry(0, depth+1) })
	default:
		r.list(r.count(), func() { r.geometry(kind-wkbMultiPoint+wkbPoint, depth+1) })
	}
}

func (r *wkbReader) list(n uint32, item func()) {
	if n == 0 {
		r.text = append(r.text, "EMPTY"...)
		return
	}
	r.text = append(r.text, '(')
	for i := uint32(0); i < n && !r.failed; i++ {
		if i > 0 {
			r.text = append(r.text, ", "...)
		}
		item()
	}
	r.text = append(r.text, ')')
}

func (r *wkbReader) point() {
	r.text = strconv.AppendFloat(r.text, r.coordinate(), 'f', -1, 64)
	r.text = strconv.AppendFloat(append(r.text, ' '), r.coordinate(), 'f', -1, 64)
}

func (r *wkbReader) coordinate() float64 {
	number := math.Float64frombits(r.order.Uint64(r.take(8)))
	if math.IsNaN(number) || math.IsInf(number, 0) {
		r.failed = true
	}
	return number
}

// pointOf returns the coordinates of a stored point.
func pointOf(stored string) (x, y float64, err error) {
	r := wkbReader{rest: []byte(stored), order: binary.LittleEndian}
	if r.take(sridBytes + wkbHeaderBytes)[sridBytes] == 0 {
		r.order = binary.BigEndian
	}
	if x, y = r.coordinate(), r.coordinate(); r.failed {
		return 0, 0, errGeometry
	}
	return x, y, nil
}
