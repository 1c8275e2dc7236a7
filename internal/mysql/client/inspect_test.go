package client

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOwnedSetsHaveNoSeparators(t *testing.T) {
	const digits, letters = "31b64367-0000-0000-0000-000000000001", "abcdefab-0000-0000-0000-000000000002"
	for text, want := range map[string]string{
		"":                    "",
		digits + ":5#25:6#26": digits + ":5-6",
		digits + ":5#25" + digits + ":batch:1#24":                              digits + ":5:batch:1",
		digits + ":a1:5#7" + digits + ":b:1#8:3#9" + letters + ":9#4294967295": digits + ":a1:5:b:1:3," + letters + ":9",
		letters + ":9#1,\n" + digits + ":2#3":                                  digits + ":2," + letters + ":9",
	} {
		owned, err := parseOwned(text)
		require.NoError(t, err, text)
		require.Equal(t, want, owned.String())
	}
}

func TestOwnersEndWhereTheNextUUIDBegins(t *testing.T) {
	const id = "31b64367-0000-0000-0000-000000000001"
	require.Equal(t, []string{"25", "7", "240"}, parseOwners(id+":5#25:6#7"+id+":batch:1#240"))
	require.Empty(t, parseOwners(""))
}

func TestAnAppliersErrorShowsNoPasswordHash(t *testing.T) {
	const failed = "Error 'Operation CREATE USER failed for 'u'@'%'' on query. Query: 'CREATE USER 'u'@'%' "
	require.Equal(t, failed+"IDENTIFIED …", WithoutCredentials(failed+"IDENTIFIED WITH 'caching_sha2_password' AS '$A$005$a\nb''"))
	require.Equal(t, "Unknown column 'identified'", WithoutCredentials("Unknown column 'identified'"))
}
