package jsondoc

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

// The package's answers are compared with a real server's in the tests of package decode.

// sample is {"a": [1, "x", 1.50]}, with a DECIMAL.
const sample = "\x00\x01\x00\x21\x00\x0b\x00\x01\x00\x02\x0c\x00a" +
	"\x03\x00\x15\x00\x05\x01\x00\x0c\x0d\x00\x0f\x0f\x00\x01x\xf6\x04\x03\x02\x81\x32"

// sampleDiffs replaces, inserts and removes.
const sampleDiffs = "\x00\x06$.a[0]\x02\x04\x01" + "\x01\x05$.\"B\"\x03\x06\x07\x00" + "\x02\x0b$.a[last-1]"

func TestDiffs(t *testing.T) {
	value, err := Apply([]byte(sample), []byte(sampleDiffs))
	require.NoError(t, err)
	require.Equal(t, model.Value{Kind: model.Present, Text: `{"B": 7, "a": [true, 1.50]}`,
		SQL: `JSON_OBJECT('B',CAST('7' AS UNSIGNED),'a',JSON_ARRAY(CAST('true' AS JSON),1.50))`}, value)

	patch, err := Patch([]byte(sampleDiffs))
	require.NoError(t, err)
	require.Equal(t, `JSON_REMOVE(JSON_INSERT(JSON_REPLACE(j,'$.a[0]',CAST('true' AS JSON)),'$."B"',CAST(CAST('7' AS UNSIGNED) AS JSON)),'$.a[last-1]')`,
		patch.Text+"j"+patch.SQL)

	_, err = Apply([]byte(sample), []byte("\x02\x03$.z"))
	require.ErrorContains(t, err, "at $.z does not fit")
}

func TestEntriesThatShareTheirDataAreRefused(t *testing.T) {
	// Each array has the next one twice, which would print 2^60 times.
	array := []byte{0, 0, 4, 0}
	for range 60 {
		array = append(append(binary.LittleEndian.AppendUint16([]byte{2, 0}, uint16(10+len(array))), smallArray, 10, 0, smallArray, 10, 0), array...)
	}
	_, err := Decode(append([]byte{smallArray}, array...))
	require.ErrorIs(t, err, errDamaged)
}

func TestProbeLearnsPaths(t *testing.T) {
	want, err := Decode([]byte(sample))
	require.NoError(t, err)
	var probe Probe
	probe.SQL("j")
	_, err = probe.Value(want.Text, nil)
	require.ErrorIs(t, err, ErrAskAgain)
	require.Equal(t, 2, strings.Count(probe.SQL("j"), "JSON_TYPE"))
	got, err := probe.Value(want.Text, []byte(",INTEGER,DECIMAL"))
	require.NoError(t, err)
	require.Equal(t, want, got)
	_, err = probe.Value(want.Text, []byte(",INTEGER,DATE"))
	require.ErrorIs(t, err, errTypes)
}

func FuzzBinary(f *testing.F) {
	f.Add([]byte(sample), []byte(sampleDiffs))
	f.Add([]byte("\x0f\x0b\x08\x00\x00\x00\x00\x00\x03\x00\x00"), []byte("\x00\x01$\x04\x0f\x10\x01\x05"))
	f.Add([]byte("\x0b\x9a\x99\x99\x99\x99\x99\xb9\x3f"), []byte{})
	f.Fuzz(func(t *testing.T, document, diffs []byte) {
		_, _ = Patch(diffs)
		if value, err := Apply(document, diffs); err == nil {
			require.True(t, json.Valid([]byte(value.Text)), value.Text)
		}
	})
}

func FuzzText(f *testing.F) {
	f.Add(`{"a": [1, "x", 1.50]}`, "OBJECT,ARRAY,INTEGER,STRING,DECIMAL", false)
	f.Add(`["base64:type16:AAU=", "40:00:00.000000", 1e100]`, "ARRAY,BIT,TIME,DOUBLE", false)
	f.Add("{\"\\u0001\": [0.12345678901234568, \"base64:type15:YQ\n==\"]}", "", true)
	f.Fuzz(func(t *testing.T, text, types string, legacy bool) {
		probe := Probe{Legacy: legacy}
		probe.Freeze()
		probe.SQL("j")
		if value, err := probe.Value(text, []byte(types)); err == nil && json.Valid([]byte(text)) {
			require.True(t, json.Valid([]byte(value.Text)), value.Text)
		}
	})
}
