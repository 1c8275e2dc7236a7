package testbed

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Account is a MySQL account with the grants that the manual gives, and no others.
type Account struct {
	User, Password string
	// Grants names SQL blocks of the manual, each of which follows a line <!-- grants: NAME -->.
	Grants []string
	// Schemas take the place of the manual's example, shop.
	Schemas []string
}

// Name is the account as GRANT and REVOKE write it.
func (a Account) Name() string { return quote(a.User) + "@'127.0.0.1'" }

// CreateAccount adds the account, or its grants, without a trace in the binlog, and returns its URL for a job file.
func (m *MySQL) CreateAccount(t testing.TB, account Account) string {
	t.Helper()
	statements := account.statements(t)
	for i, statement := range statements {
		// These are the manual's notes on older versions.
		switch m.Options.Version {
		case MySQL57:
			statements[i] = dynamicPrivilege.ReplaceAllString(statement, "SUPER")
		case MySQL80:
			statements[i] = strings.ReplaceAll(statement, "SET_ANY_DEFINER", "SET_USER_ID")
		}
	}
	m.Exec(t, append([]string{"SET sql_log_bin = 0"}, statements...)...)
	return "mysql://" + account.User + ":" + account.Password + "@" + m.Addr
}

var dynamicPrivilege = regexp.MustCompile(`\b[A-Z]+(_[A-Z]+)+\b`)

var manualGrant = regexp.MustCompile(`(?m)^GRANT ([^;]+?)\s+ON (\S+)\s+TO \w+( WITH GRANT OPTION)?;`)

func (a Account) statements(t testing.TB) []string {
	t.Helper()
	statements := []string{"CREATE USER IF NOT EXISTS " + a.Name() + " IDENTIFIED BY " + quote(a.Password)}
	for _, name := range a.Grants {
		block := manualBlock(t, name)
		grants := manualGrant.FindAllStringSubmatch(block, -1)
		require.Len(t, grants, strings.Count("\n"+block, "\nGRANT "), "a GRANT of the manual's block %s is not understood", name)
		for _, grant := range grants {
			on := func(object string) string {
				return "GRANT " + grant[1] + " ON " + object + " TO " + a.Name() + grant[3]
			}
			if grant[2] != "shop.*" || len(a.Schemas) == 0 {
				statements = append(statements, on(grant[2]))
				continue
			}
			for _, schema := range a.Schemas {
				statements = append(statements, on(quoteName(schema)+".*"))
			}
		}
	}
	return statements
}

func manualBlock(t testing.TB, name string) string {
	t.Helper()
	root := moduleRoot(t)
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	for _, page := range append(pages, filepath.Join(root, "README.md")) {
		if _, rest, found := strings.Cut(readText(t, page), "<!-- grants: "+name+" -->\n```sql\n"); found {
			block, _, _ := strings.Cut(rest, "```")
			return block
		}
	}
	t.Fatalf("the manual has no SQL block after <!-- grants: %s -->", name)
	return ""
}
