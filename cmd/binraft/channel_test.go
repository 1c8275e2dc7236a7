package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStatusOfAFleet(t *testing.T) {
	env, _ := cannedMember(t, map[string]string{
		"/cluster":  `[{"name":"n1","healthy":true}]`,
		"/channels": `[{"name":"default","health":"ok"},{"name":"orders","health":"down","problems":["no leader"]}]`,
	})
	out, err := run(env, "", "status")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)n1 .*orders +down.*default +ok.*orders: +no leader.*binraft --channel NAME status\n$`, out)
	out, err = run(env, "", "status", "--json")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)"members".*"source".*"channels"`, out)
	out, err = run(env, "", "status", "--channel", "default")
	require.NoError(t, err)
	assert.NotContains(t, out, "orders")
}

func TestStatusOfATokensOnlyChannel(t *testing.T) {
	env, _ := cannedMember(t, map[string]string{"/channels": `[{"name":"orders"}]`, "/channels/orders/cluster": `[{"name":"n7"}]`})
	out, err := run(env, "", "status")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)^Channel: +orders.*n7 .*MySQL port`, out)
}

func TestStatusOfAMemberWithoutChannels(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/channels" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write([]byte(`{"message":"success","data":null}`))
	}))
	defer server.Close()
	out, err := run(nil, "", "status", "--admin-url", server.URL)
	require.NoError(t, err)
	assert.NotContains(t, strings.ToLower(out), "channel")
}

func TestMoveWaitsForItsMembers(t *testing.T) {
	looks := make(chan string, 4)
	for _, look := range []string{`"members":["n1"]`, `"members":["n1"],"health":"ok"`, `"members":["n2"],"health":"moving"`, `"members":["n2"],"health":"ok"`} {
		looks <- `{"message":"success","data":{"placement":["n2"],` + look + `}}`
	}
	close(looks)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(<-looks)) }))
	defer server.Close()
	_, err := run(nil, "", "channel", "move", "orders", "--members", "n2", "--wait", "--admin-url", server.URL)
	require.NoError(t, err)
	assert.Empty(t, looks)
}
