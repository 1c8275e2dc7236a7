package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/model"
)

func TestNormalizingAcrossTypes(t *testing.T) {
	text := model.Column{Type: "varchar", Charset: "utf8mb4"}
	for _, c := range []struct {
		a, b         model.Column
		aText, bText string
		equal        bool
	}{
		{model.Column{Type: "int"}, model.Column{Type: "decimal", Scale: 2}, "100", "100.00", true},
		{model.Column{Type: "int"}, model.Column{Type: "decimal", Scale: 2}, "1", "100.00", false},
		{model.Column{Type: "double"}, model.Column{Type: "decimal", Scale: 8}, "1e-07", "0.00000010", true},
		{model.Column{Type: "float"}, model.Column{Type: "double"}, "0.1", "0.10000000149011612", true},
		{model.Column{Type: "float"}, model.Column{Type: "double"}, "0.1", "0.1000001", false},
		{model.Column{Type: "date"}, model.Column{Type: "datetime", Scale: 3}, "2020-01-10", "2020-01-10 00:00:00.000", true},
		{model.Column{Type: "datetime", Scale: 1}, model.Column{Type: "datetime"}, "2020-01-10 00:00:00.4", "2020-01-10 00:00:00", false},
		{model.Column{Type: "varchar", Charset: "latin1"}, text, "caf\xe9", "café", true},
		{model.Column{Type: "varchar", Charset: "latin1"}, text, "café", "café", false},
		{model.Column{Type: "enum", Labels: []string{"a", "b"}}, model.Column{Type: "enum", Labels: []string{"b", "a"}}, "1", "2", true},
		{model.Column{Type: "enum", Labels: []string{"a", "b"}}, model.Column{Type: "enum", Labels: []string{"b", "a"}}, "1", "1", false},
		{model.Column{Type: "json"}, text, `{"a": 1e3, "b": "é"}`, `{"b":"\u00e9","a":1000}`, true},
		{model.Column{Type: "json"}, text, `9007199254740993`, `9007199254740992`, false},
		{model.Column{Type: "json"}, text, `1`, `1 2`, false},
	} {
		f := field{form: formOf([]*model.Column{&c.a, &c.b})}
		a, b := f.normalize(&c.a, model.Of(c.aText)), f.normalize(&c.b, model.Of(c.bText))
		require.Equal(t, c.equal, a == b, "%s %q is %q, and %s %q is %q", c.a.Type, c.aText, a, c.b.Type, c.bText, b)
	}
}

func FuzzKeysSplitAsTheyWereJoined(f *testing.F) {
	f.Add("", "a", false)
	f.Add("\x00", "\x01a", true)
	f.Fuzz(func(t *testing.T, a, b string, null bool) {
		values := model.Row{model.Of(a), model.Of(b)}
		if null {
			values = append(values, model.Value{Kind: model.Null})
		}
		var list []byte
		for _, value := range values {
			list = new(field).appendValue(list, nil, value)
		}
		require.Equal(t, values, splitValues(string(list)))
	})
}
