package model_test

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/applier/model"
	"binraft/internal/test/testbed"
)

func unhex(t *testing.T, text string) string {
	data, err := hex.DecodeString(text)
	require.NoError(t, err)
	return string(data)
}

// The server converts each code to Unicode and back, and gives a question mark or U+FFFD for one that it lacks.
func TestCharacterSetsAgreeWithMySQL(t *testing.T) {
	server := testbed.StartMySQL(t, testbed.MySQLOptions{})
	server.Exec(t, "CREATE DATABASE sets", "CREATE TABLE sets.bytes (n BIGINT PRIMARY KEY)",
		"INSERT INTO sets.bytes WITH RECURSIVE r(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM r WHERE n < 255) SELECT n FROM r")
	const pairs = " UNION ALL SELECT %d + x.n * 256 + y.n FROM sets.bytes x, sets.bytes y WHERE x.n > 128 AND y.n >= 48"
	for _, set := range server.Query(t, "SELECT character_set_name AS name, maxlen AS size FROM information_schema.character_sets") {
		charset := set["name"]
		if charset == "binary" {
			continue
		}
		t.Run(charset, func(t *testing.T) {
			if strings.HasPrefix(charset, "utf") || charset == "ucs2" {
				compareUnicode(t, server, charset)
				return
			}
			codes := "SELECT n FROM sets.bytes"
			if set["size"] != "1" {
				codes += fmt.Sprintf(pairs, 0)
			}
			switch set["size"] {
			case "3":
				codes += fmt.Sprintf(pairs, 0x8F0000)
			case "4":
				codes += " UNION ALL SELECT ((w.n * 256 + x.n) * 256 + y.n) * 256 + z.n FROM sets.bytes w, sets.bytes x, sets.bytes y, sets.bytes z" +
					" WHERE w.n IN (129, 130, 131, 132, 144, 227) AND x.n BETWEEN 48 AND 57 AND y.n BETWEEN 129 AND 254 AND z.n BETWEEN 48 AND 57"
			}
			compareCodes(t, server, charset, codes)
		})
	}
}

func compareCodes(t *testing.T, server *testbed.MySQL, charset, codes string) {
	var wrong []string
	for _, row := range server.Query(t, fmt.Sprintf("SELECT HEX(CHAR(n)) AS code, HEX(u) AS text, HEX(CONVERT(u USING %s)) AS back FROM"+
		" (SELECT n, CONVERT(CONVERT(CHAR(n) USING %[1]s) USING utf8mb4) AS u FROM (%s) c) d", charset, codes)) {
		code, back := unhex(t, row["code"]), unhex(t, row["back"])
		var want string
		if row["text"] != "NULL" {
			want = unhex(t, row["text"])
		}
		got, err := model.Decode(charset, code)
		if want == "" || strings.Contains(want, "?") && !strings.Contains(code, "?") || strings.Contains(want, "\ufffd") && len(code) < 4 {
			if err == nil {
				wrong = append(wrong, fmt.Sprintf("%X is read as %+q", code, got))
			}
			continue
		}
		if utf8.RuneCountInString(want) > 1 {
			continue
		}
		// MySQL may write sjis's backslash in two bytes, which it reads the same.
		if encoded, _ := model.Encode(charset, want); got != want || encoded != back && want != `\` {
			wrong = append(wrong, fmt.Sprintf("%X is read as %+q, not %+q, and written as %X, not %X", code, got, want, encoded, back))
		}
	}
	assert.Empty(t, wrong[:min(len(wrong), 10)])
}

func compareUnicode(t *testing.T, server *testbed.MySQL, charset string) {
	for _, text := range []string{"", "plain", "é中\ufffd\uffff", "a😀"} {
		want := unhex(t, server.Value(t, fmt.Sprintf("SELECT HEX(CONVERT(_utf8mb4 X'%X' USING %s))", text, charset)))
		encoded, err := model.Encode(charset, text)
		if strings.HasSuffix(want, "?") {
			require.ErrorContains(t, err, "U+1F600")
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, want, encoded)
		decoded, err := model.Decode(charset, encoded)
		require.NoError(t, err)
		assert.Equal(t, text, decoded)
	}
}

func TestMalformedTextIsRefused(t *testing.T) {
	for charset, text := range map[string]string{
		"utf8mb4": "\xff", "utf16": "\xd8\x3d\x00a", "utf16le": "a", "ucs2": "\xd8\x3d\xde\x00", "utf32": "\x00\x11\x00\x00",
		"gbk": "a\xb0", "gb18030": "\x90\x30\x81", "ascii": "\x80", "newer": "\x80",
	} {
		_, err := model.Decode(charset, text)
		assert.Error(t, err, charset)
	}
	_, err := model.Encode("latin1", "中")
	assert.ErrorContains(t, err, "latin1 has no character U+4E2D")
}
