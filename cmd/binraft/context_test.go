package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func storedContexts(t *testing.T) map[string]string {
	env := map[string]string{"XDG_CONFIG_HOME": t.TempDir()}
	for _, args := range []string{"set a --admin-url http://a:1 --token secret-a --channel ca", "set b --admin-url http://b:1 --token secret-b", "use a"} {
		out, err := run(env, "", strings.Fields("context --json "+args)...)
		require.NoError(t, err)
		assert.NotContains(t, out, "secret-")
	}
	return env
}

func TestPrecedenceOfContexts(t *testing.T) {
	home := storedContexts(t)["XDG_CONFIG_HOME"]
	type variables = map[string]string
	for name, test := range map[string]struct {
		flags   target
		context string
		env     variables
		want    target
	}{
		"current":                {want: target{AdminURL: "http://a:1", Token: "secret-a", Channel: "ca"}},
		"variables over current": {env: variables{"BINRAFT_TOKEN_FILE": "f", "BINRAFT_CHANNEL": "v"}, want: target{AdminURL: "http://a:1", TokenFile: "f", Channel: "v"}},
		"named over variables":   {context: "b", env: variables{"BINRAFT_ADMIN_URL": "http://v:1", "BINRAFT_TOKEN": "v"}, want: target{AdminURL: "http://b:1", Token: "secret-b"}},
		"named by its variable":  {env: variables{"BINRAFT_CONTEXT": "b"}, want: target{AdminURL: "http://b:1", Token: "secret-b"}},
		"flags over named":       {context: "a", flags: target{Token: "f", Channel: "f"}, want: target{AdminURL: "http://a:1", Token: "f", Channel: "f"}},
		"another URL by flag":    {context: "a", flags: target{AdminURL: "http://f:1"}, want: target{AdminURL: "http://f:1"}},
		"another by variable":    {env: variables{"BINRAFT_ADMIN_URL": "http://v:1"}, want: target{AdminURL: "http://v:1"}},
	} {
		c := &cli{given: test.flags, context: test.context, getenv: func(name string) string {
			if name == "XDG_CONFIG_HOME" {
				return home
			}
			return test.env[name]
		}}
		got, err := c.target()
		require.NoError(t, err, name)
		assert.Equal(t, test.want, got, name)
	}
}

func TestContextsAreKeptPrivately(t *testing.T) {
	env := storedContexts(t)
	info, err := os.Stat(filepath.Join(env["XDG_CONFIG_HOME"], "binraft", "contexts.json"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())

	out, err := run(env, "", "__complete", "status", "--context", "")
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(out, "a\nb\n:4"), out)

	out, err = run(env, "", "context", "delete", "a")
	require.NoError(t, err)
	assert.Regexp(t, `\nb +no +http://b:1 +- +yes +-\n$`, out)
	_, err = run(env, "", "status", "--context", "a")
	assert.ErrorContains(t, err, `no context is named "a"`)
}
