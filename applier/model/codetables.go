package model

import "golang.org/x/text/encoding/charmap"

var codeTables = map[string]func() codec{
	"ascii":  tableOf(recipe{}),
	"latin1": tableOf(recipe{base: charmap.Windows1252, spans: []span{{0x80, 0xFF}}, runs: []run{{0x81, "\u0081"}, {0x8D, "\u008d"}, {0x8F, "\u008f\u0090"}, {0x9D, "\u009d"}}}),
}
