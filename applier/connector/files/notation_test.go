package files

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Each case runs with its types in a definition, and with them only on the target.
func TestNumbersAndDatesAreReadWhereOneReadingExists(t *testing.T) {
	const columns = "a DECIMAL(12,2), b DATE, c VARCHAR(20), d DOUBLE"
	for name, c := range map[string]struct{ rows, query, want, bad string }{
		"decimal comma":        {rows: "1250,50;;;", want: "1250.50"},
		"groups":               {rows: `"1,250.50",,,` + "\n" + `"-1.250,50",,,` + "\n1 250.50,,,\n" + `"1,25,000.50",,,`, want: "1250.50 -1250.50 1250.50 125000.50"},
		"minus signs":          {rows: "−7,10;;;\n(1.250,50);;;\n3-;;;", want: "-7.10 -1250.50 -3.00"},
		"exponent":             {rows: ";;;1,5E+30", want: "1.5e+30"},
		"two readings":         {rows: `"1,250",,,`, bad: "1250 with ?decimal=point and 1.250 with ?decimal=comma"},
		"point, semicolons":    {rows: "1.250;;;", bad: "?decimal=comma"},
		"point, commas":        {rows: ",,,1.125", want: "1.125"},
		"a later row tells":    {rows: "1.250;;;\n3,50;;;", want: "1250.00 3.50"},
		"another column warns": {rows: `1.250,,,"0,5"`, bad: "?decimal=comma"},
		"mixed column":         {rows: "1,50;;;\n2.50;;;\n1.250;;;", want: "1.50 2.50", bad: "?decimal=comma"},
		"against the option":   {rows: "1250,50;;;", query: "decimal=point", bad: "no number with ?decimal=point"},
		"text stays":           {rows: "1.250,00;;1.250;\n;;01/02/2024;", query: "decimal=comma&dates=dmy", want: "1250.00 1.250 01/02/2024"},
		"doubtful date":        {rows: ";01/02/2024;;", bad: "?dates=dmy"},
		"a later date tells":   {rows: ";01/02/2024;;\n;12/31/2024;;", want: "2024-01-02 2024-12-31"},
		"dots and slashes":     {rows: ";31.01.2024;;\n;01/02/2024;;", want: "2024-01-31", bad: "?dates=dmy"},
		"a word for NULL":      {rows: "NULL;;;\n1;;;", want: "1.00", bad: "?null=NULL"},
		"MySQL's NULL":         {rows: ";\\N;;\n;2024-01-31;;", want: "2024-01-31", bad: "?null=%5CN"},
		"dots":                 {rows: ";01.02.2024;;", want: "2024-02-01"},
	} {
		for _, defined := range []bool{true, false} {
			f, header := newFolder(t, formatCSV), "a,b,c,d\n"
			if strings.Contains(c.rows, ";") {
				header = "a;b;c;d\n"
			}
			table := define(t, columns)
			if f.put("s.t.csv", header+c.rows); defined {
				f.put("s.t.csv.sql", definitionSQL(table))
			} else {
				f.target = table
			}
			got, err := f.tryRead(c.query, 1)
			require.NoError(t, err, name)
			var values []string
			for _, row := range got.rows {
				for i, value := range row {
					if value.Text != "" {
						parsed, err := table.Columns[i].Parse(value.Text)
						require.NoError(t, err, name)
						values = append(values, parsed.Text)
					}
				}
			}
			require.Equal(t, c.want, strings.Join(values, " "), name)
			require.Len(t, got.bad, min(len(c.bad), 1), name)
			require.Contains(t, strings.Join(got.bad, ""), c.bad, name)
		}
	}
}

func TestOwnExportWithSemicolonsIsReadBack(t *testing.T) {
	f := newFolder(t, formatCSV)
	f.write("delimiter=;", define(t, "a DECIMAL(6,3), b DOUBLE"), rowOf("1.250", "1.125"))
	require.Equal(t, "a|b / 1.250|1.125", f.read("").String())
}
