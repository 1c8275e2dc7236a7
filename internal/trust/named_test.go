package trust

import (
	"crypto/tls"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyANamedTokensHolderVerifiesItsServerKey(t *testing.T) {
	secret := NewNamed()
	named, is := ParseNamed(secret)
	require.True(t, is)
	asked := make(chan string, 1)
	member := startServer(t, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		asked <- AskedFor(hello)
		return Issuer{Authority: Named{ServerKey: named.ServerKey}.Authority()}.ServerTLS()
	}})
	sameID := secret[:len(secret)-randomChars] + strings.Repeat("A", randomChars)
	for _, scheme := range []string{"http://", "https://"} {
		require.NoError(t, get(Dialer{Authority: NewAuthority(secret)}, scheme+member.addr))
		assert.Equal(t, named.ID, <-asked)
		for _, other := range []string{NewNamed(), sameID} {
			assert.ErrorIs(t, get(Dialer{Authority: NewAuthority(other)}, scheme+member.addr), ErrOtherToken)
			<-asked
		}
	}
	assert.EqualValues(t, 2, member.requests.Load(), "the others have sent nothing")
	assert.NotEqual(t, named.Hash, named.ServerKey)
}

func TestParseNamedTakesOnlyItsOwnForm(t *testing.T) {
	secret := NewNamed()
	for _, other := range []string{"", "binraft_", secret + "A", secret[1:], secret[:len(secret)-1] + "a"} {
		_, is := ParseNamed(other)
		assert.False(t, is, other)
	}
}
