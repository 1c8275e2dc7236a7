package access

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/trust"
)

// tokensWith returns a member that knows one named token, ci, and that token's secret.
func tokensWith(t *testing.T, token state.Token) (*Tokens, string) {
	secret, home := trust.NewNamed(), &group.Group{State: state.New()}
	named, _ := trust.ParseNamed(secret)
	token.ID, token.Hash, token.ServerKey = named.ID, named.Hash, named.ServerKey
	_, checkpoint, err := home.State.Checkpoint()
	require.NoError(t, err)
	var saved map[string]any
	require.NoError(t, json.Unmarshal(checkpoint, &saved))
	saved["catalog"] = state.Catalog{Tokens: map[string]state.Token{"ci": token}}
	checkpoint, err = json.Marshal(saved)
	require.NoError(t, err)
	require.NoError(t, home.State.Restore(1, checkpoint))
	return &Tokens{Root: rootWith("root"), ReadToken: "read", Home: home}, secret
}

func TestIdentify(t *testing.T) {
	tokens, secret := tokensWith(t, state.Token{Role: types.RoleConsumer, Channel: "orders"})
	for given, want := range map[string]string{"root": "(root) admin ", "read": "(read token) viewer ", secret: "ci consumer orders"} {
		caller, err := tokens.Identify(given)
		require.NoError(t, err)
		assert.Equal(t, want, caller.Name+" "+caller.Role+" "+caller.Channel)
	}
	for _, wrong := range []string{"", "ci", trust.NewNamed(), secret[:len(secret)-1] + "0"} {
		caller, err := tokens.Identify(wrong)
		assert.Equal(t, http.StatusUnauthorized, types.StatusOf(err))
		assert.Zero(t, caller)
	}
}

func TestIdentifyScramble(t *testing.T) {
	seed := []byte("twenty bytes of seed")
	identify := func(tokens *Tokens, user, password string) (types.Caller, error) {
		return tokens.IdentifyScramble(user, seed, mysql.CalcNativePassword(seed, []byte(password)))
	}
	token := state.Token{Role: types.RoleConsumer, NativeHash: mysql.NativePasswordHash([]byte("secret"))}
	tokens, _ := tokensWith(t, token)
	for login, want := range map[[2]string]string{{"ci", "secret"}: "ci", {"anyone", "root"}: types.RootCaller} {
		caller, err := identify(tokens, login[0], login[1])
		require.NoError(t, err)
		assert.Equal(t, want, caller.Name)
	}
	token.Expires = time.Now()
	expired, _ := tokensWith(t, token)
	older, secret := tokensWith(t, state.Token{Role: types.RoleConsumer})
	for _, wrong := range []struct {
		tokens         *Tokens
		user, password string
	}{{tokens, "ci", ""}, {tokens, "other", "secret"}, {tokens, "", "read"}, {expired, "ci", "secret"}, {older, "ci", secret}, {older, "ci", ""}} {
		caller, err := identify(wrong.tokens, wrong.user, wrong.password)
		assert.Equal(t, http.StatusUnauthorized, types.StatusOf(err))
		assert.Empty(t, caller.Role)
	}
}

func TestAnExpiredTokenHasNoRole(t *testing.T) {
	tokens, secret := tokensWith(t, state.Token{Role: types.RoleAdmin, Expires: time.Now()})
	caller, err := tokens.Identify(secret)
	assert.Equal(t, http.StatusUnauthorized, types.StatusOf(err))
	assert.Equal(t, types.Caller{Name: "ci"}, caller)

	named, _ := trust.ParseNamed(secret)
	caller, err = tokens.Vouched(t.Context(), types.Caller{Name: "ci", ID: named.ID}.Voucher())
	assert.Equal(t, http.StatusForbidden, types.StatusOf(err))
	assert.Equal(t, types.Caller{Name: "ci"}, caller)
}

func TestARevokedTokenDoesNotPassForANewOneOfItsName(t *testing.T) {
	lagging, revoked := tokensWith(t, state.Token{Role: types.RoleViewer, Channel: "orders"})
	current, _ := tokensWith(t, state.Token{Role: types.RoleAdmin})
	holder, err := lagging.Identify(revoked)
	require.NoError(t, err)
	vouched, err := lagging.Vouched(t.Context(), holder.Voucher())
	require.NoError(t, err)
	assert.Equal(t, holder, vouched)

	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	vouched, err = current.Vouched(impatient, holder.Voucher())
	assert.ErrorContains(t, err, "revoked")
	assert.Empty(t, vouched.Role)
}

func TestAChannelsTokenListsAndCreatesOnlyItsChannels(t *testing.T) {
	ctx := types.WithCaller(t.Context(), types.Caller{Name: "boss", Role: types.RoleAdmin, Channel: "orders"})
	for _, channel := range []string{"", "billing"} {
		tokens, _ := tokensWith(t, state.Token{Role: types.RoleViewer, Channel: channel})
		listed, err := tokens.Tokens(ctx)
		require.NoError(t, err)
		assert.Empty(t, listed)
		_, err = tokens.CreateToken(ctx, types.Caller{Name: "new", Role: types.RoleViewer, Channel: channel}, time.Time{})
		assert.Equal(t, http.StatusForbidden, types.StatusOf(err))
	}
}
