package e2e

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestTokenGuardsRESTAndPeers(t *testing.T) {
	t.Parallel()
	const token = "the-right-token"
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Token: token})
	member := cluster.Follower(t)

	for name, wrong := range map[string]string{"no token": "", "another token": "a-wrong-token", "a prefix": token[:5]} {
		t.Run(name, func(t *testing.T) {
			api := apiclient.New(member.AdminURL(), wrong, nil)
			_, err := api.Cluster(t.Context())
			require.Equal(t, http.StatusUnauthorized, types.StatusOf(err), err)
			_, err = api.SetUser(t.Context(), "intruder", types.UserRequest{Password: new("secret")})
			require.Equal(t, http.StatusUnauthorized, types.StatusOf(err), err)

			status, body := request(t, "POST", "http://"+member.PeerAddr+"/raft/stream", "", http.Header{"Authorization": {"Bearer " + wrong}})
			require.Equal(t, http.StatusUnauthorized, status, body)
		})
	}
	t.Run("the command line names the flag", func(t *testing.T) {
		result := testbed.Run(t, testbed.Command(t, "status", "--admin-url", member.AdminURL()))
		require.NotZero(t, result.ExitCode)
		require.Contains(t, result.Stderr, "token")
	})
	t.Run("a follower forwards a call with the token", func(t *testing.T) {
		testbed.MustRun(t, member.CLI(t, "user", "set", "second", "--password", testbed.Password))
		users, err := cluster.Leader(t).API.Users(t.Context())
		require.NoError(t, err)
		require.Len(t, users, 2)
	})
}

func TestWithoutATokenForeignWebPagesAreRefused(t *testing.T) {
	t.Parallel()
	_, member := startSingle(t)
	url := member.AdminURL() + "/cluster"

	for _, header := range []http.Header{{"Host": {"pages.invalid"}}, {"Origin": {"http://pages.invalid"}}} {
		status, body := request(t, "GET", url, "", header)
		require.Equal(t, http.StatusForbidden, status, body)
	}
	status, body := request(t, "GET", url, "", http.Header{"Origin": {member.AdminURL()}})
	require.Equal(t, http.StatusOK, status, body)
}
