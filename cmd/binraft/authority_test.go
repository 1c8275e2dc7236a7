package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/trust"
)

func TestAuthorityPrintsPEM(t *testing.T) {
	want, err := trust.NewAuthority("t").PEM()
	require.NoError(t, err)
	out, err := run(map[string]string{"BINRAFT_TOKEN": "t"}, "", "authority")
	require.NoError(t, err)
	assert.Equal(t, want, out)
	_, err = run(nil, "", "authority")
	assert.ErrorContains(t, err, "--token")
}

func TestWithoutATokenNoCallLeavesLoopbackInClear(t *testing.T) {
	c := &cli{getenv: func(string) string { return "" }, given: target{AdminURL: "http://member.invalid:9595"}}
	_, err := c.client()
	assert.ErrorContains(t, err, "--token")
}
