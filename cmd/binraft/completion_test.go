package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCompletionOffersTheClustersNames(t *testing.T) {
	env, _ := cannedMember(t, map[string]string{
		"/members":               `[{"name":"n1"},{"name":"n2"},{"name":"far"}]`,
		"/instances":             `[{"name":"db1"}]`,
		"/users":                 `[{"name":"replica"},{"name":"two words"}]`,
		"/channels":              `[{"name":"orders"}]`,
		"/tokens":                `[{"name":"ci"}]`,
		"/channels/orders/users": `[{"name":"cdc"}]`,
		"/jobs":                  `[{"name":"orders"}]`,
		"/subscriptions":         `[{"name":"stock"}]`,
		"/binlog/holds":          `[{"name":"restore"}]`,
	})
	for typed, want := range map[string]string{
		"member remove n": "n1\nn2\n", "member add ": "", "member leader n1 ": "", "user delete ": "replica\n",
		"subscription status ": "stock\n", "hold delete ": "restore\n", "completion z": "zsh\n", "job pause ": "orders\n", "job resync orders ": "",
		"channel move ": "orders\n", "user set u --channel ": "orders\n", "--channel orders user delete ": "cdc\n", "token revoke ": "ci\n", "token create ": "",
		"instance rejoin ": "db1\n", "instance add ": "", "failover --instance ": "db1\n", "failover policy --rebuild ": "never\nclone\n",
	} {
		out, err := run(env, "", strings.Split("__complete "+typed, " ")...)
		require.NoError(t, err)
		offered, _, noFiles := strings.Cut(out, ":4\n")
		assert.True(t, noFiles, out)
		assert.Equal(t, want, offered, typed)
	}
	out, err := run(env, "", "__complete", "job", "resync", "")
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(out, "orders\n:0\n"), "a name, or else a file: %s", out)
}

func TestCompletionScripts(t *testing.T) {
	for shell, want := range map[string]string{"bash": "-F __start_binraft", "zsh": "#compdef binraft", "fish": "complete -c binraft"} {
		out, err := run(nil, "", "completion", shell)
		require.NoError(t, err)
		assert.Contains(t, out, want)
	}
	_, err := run(nil, "", "completion", "csh")
	require.ErrorContains(t, err, "want bash, zsh or fish")
}
