package rules_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/connector/mysql/catalog"
	"binraft/applier/jobfile"
	"binraft/applier/model"
	"binraft/applier/rules"
)

// A checkpoint of the first release does not say whether its job's names ever matched.
func TestNamesOfACheckpointThatWereNeverChecked(t *testing.T) {
	tables := catalog.New([]*model.Table{table(t, "id:int", "ssn:text")})
	verdict := func(rule jobfile.Rule) error {
		j := job(rule)
		r, err := rules.New(t.Context(), j, 0)
		require.NoError(t, err)
		jobNames := rules.NewNameCheck(j, nil)
		jobNames.Count(r, tables.Listing())
		if err := jobNames.CaseErr(); err != nil {
			return err
		}
		return jobNames.LeakErr(r, tables)
	}
	require.NoError(t, verdict(jobfile.Rule{Table: "shop.dropped", Columns: columns("pin", "")}))
	require.ErrorContains(t, verdict(jobfile.Rule{Table: "shop.T", Where: "id > 0"}), "did you mean shop.t?")
	require.ErrorContains(t, verdict(jobfile.Rule{Table: "shop.renamed", Columns: columns("ssn", "")}), "sends column ssn of shop.t")

	folding := tables.On(catalog.Listing{LowerCase: 1, Collations: map[string]string{"shop": "latin1_bin"}})
	for pattern, refused := range map[string]bool{"shop.t": false, "shop.T": true, "Other.*": true} {
		j := job()
		j.Tables = []string{pattern}
		r, err := rules.New(t.Context(), j, 0)
		require.NoError(t, err)
		require.Equal(t, refused, r.CheckFolding(folding) != nil, pattern)
	}
}

func TestAnErrorShowsNoWithheldValue(t *testing.T) {
	from := table(t, "id:int", "ssn:text")
	from.Keys = nil
	said := routed(bind(t, from, jobfile.Rule{Where: "1 / id > 0", Columns: columns("ssn", "")}), 0, "", "0,secret", false)
	require.Contains(t, said, "id = 0")
	require.NotContains(t, said, "secret")
	for _, rule := range []jobfile.Rule{
		{Where: "ssn > id", Columns: columns("ssn", "")},
		{Columns: columns("ssn", "int(upper(ssn))")},
		{Columns: columns("ssn", "date(upper(ssn))")},
		{Columns: columns("ssn", "decimal(upper(ssn))")},
		{Columns: columns("ssn", "", "id", "len(ssn) * 98765432109")},
	} {
		said := routed(bind(t, from, rule), 0, "", "0,secret", false)
		require.Contains(t, said, "…", rule)
		require.NotRegexp(t, "(?i)secret|592592592654", said)
	}
}
