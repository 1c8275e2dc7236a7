package access

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/subtle"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"binraft/api/types"
	"binraft/internal/channel/group"
	"binraft/internal/channel/state"
	"binraft/internal/trust"
	"binraft/raftnode"
)

const (
	maxTokens = 2000
	// catalogWait is how long a member that lags waits for a token which another member has vouched for.
	catalogWait = time.Second
)

// Tokens identifies callers, and serves the REST calls on named tokens.
type Tokens struct {
	Root *Root
	// ReadToken is this member's, or "".
	ReadToken string
	// Home is the default channel's group, whose catalog has the named tokens.
	Home *group.Group
}

// RootToken is what this member presents to the others.
func (t *Tokens) RootToken() string { return t.Root.Token() }

// Identify returns who has a secret. With an error, the caller has at most a name.
func (t *Tokens) Identify(secret string) (types.Caller, error) {
	if t.Root.Accepts(secret) {
		return types.Caller{Name: types.RootCaller, Role: types.RoleAdmin}, nil
	} else if t.ReadToken != "" && same(secret, t.ReadToken) {
		return types.Caller{Name: types.ReadCaller, Role: types.RoleViewer}, nil
	}
	given, _ := trust.ParseNamed(secret)
	name, token := t.byID(given.ID)
	if name == "" || subtle.ConstantTimeCompare(token.Hash, given.Hash) != 1 {
		return types.Caller{}, types.Errorf(http.StatusUnauthorized, `the token is missing or wrong: send the header "Authorization: Bearer TOKEN", or pass --token`)
	}
	return callerOf(name, token, http.StatusUnauthorized)
}

// IdentifyScramble is Identify for a login in the manner of mysql_native_password, which is Canal's. The user is the name
// of a named token, or anything with the root token.
func (t *Tokens) IdentifyScramble(user string, seed, scramble []byte) (types.Caller, error) {
	proves := func(hash []byte) bool {
		return len(scramble) == sha1.Size && mysql.CompareNativePassword(scramble, hash, seed)
	}
	if t.Root.acceptsAny(func(token string) bool { return proves(mysql.NativePasswordHash([]byte(token))) }) {
		return types.Caller{Name: types.RootCaller, Role: types.RoleAdmin}, nil
	}
	token, exists := t.Home.State.Catalog().Tokens[user]
	if proves(token.NativeHash) {
		return callerOf(user, token, http.StatusUnauthorized)
	} else if !exists {
		user = "" // it may be a misplaced secret
	}
	return types.Caller{Name: user}, types.Errorf(http.StatusUnauthorized, "the user or password is wrong: give the name and the secret "+
		"of a token from `binraft token create NAME --role consumer`, created at cluster version 5 or later")
}

// Vouched returns the holder of a named token, for whom another member makes a call. It takes a types.Caller's Voucher.
// It refuses with 403, as 401 would tell that member that its own token is wrong.
func (t *Tokens) Vouched(ctx context.Context, voucher string) (types.Caller, error) {
	name, id, _ := strings.Cut(voucher, "/")
	ctx, cancel := context.WithTimeout(ctx, catalogWait)
	defer cancel()
	for {
		catalog, changed := t.Home.State.WatchCatalog()
		// A member that lags may vouch for a revoked token, which must not get the rights of a new one of that name.
		if token, exists := catalog.Tokens[name]; exists && token.ID == id {
			return callerOf(name, token, http.StatusForbidden)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return types.Caller{Name: name}, types.Errorf(http.StatusForbidden, "the token %.80q has been revoked", name)
		}
	}
}

func callerOf(name string, token state.Token, ifExpired int) (types.Caller, error) {
	if expired(token) {
		return types.Caller{Name: name}, types.Errorf(ifExpired, "the token %q has expired at %s; an admin can create another", name, token.Expires.Format(time.RFC3339))
	}
	return types.Caller{Name: name, Role: token.Role, Channel: token.Channel, ID: token.ID}, nil
}

// Current fails while this member may not know that a named token has been revoked.
func (t *Tokens) Current() error { return t.Home.InTouch() }

func expired(token state.Token) bool {
	return !token.Expires.IsZero() && !time.Now().Before(token.Expires)
}

func (t *Tokens) byID(id string) (string, state.Token) {
	for name, token := range t.Home.State.Catalog().Tokens {
		if token.ID == id {
			return name, token
		}
	}
	return "", state.Token{}
}

// AuthorityOf returns the authority that the holder of a named token trusts, or nil if there is no such token.
func (t *Tokens) AuthorityOf(id string) *trust.Authority {
	if name, token := t.byID(id); name != "" {
		return trust.Named{ID: id, ServerKey: token.ServerKey}.Authority()
	}
	return nil
}

// Authority returns the certificate that the members' own come from.
func (t *Tokens) Authority(context.Context) (authority types.Authority, err error) {
	current, _ := t.Root.Authorities()
	if current == nil {
		return authority, types.NotFound("a cluster without --token has no authority")
	}
	authority.PEM, err = current.PEM()
	return authority, err
}

func describe(name string, token state.Token) types.Token {
	described := types.Token{Caller: types.Caller{Name: name, Role: token.Role, Channel: token.Channel},
		CreatedAt: token.Created, CreatedBy: token.CreatedBy, Expired: expired(token)}
	if !token.Expires.IsZero() {
		described.Expires = &token.Expires
	}
	return described
}

// Tokens lists those that the caller may see.
func (t *Tokens) Tokens(ctx context.Context) (listed []types.Token, _ error) {
	tokens := t.Home.State.Catalog().Tokens
	for _, name := range slices.Sorted(maps.Keys(tokens)) {
		if types.CallerOf(ctx).Reaches(tokens[name].Channel) {
			listed = append(listed, describe(name, tokens[name]))
		}
	}
	return listed, nil
}

// CreateToken returns the only copy of the secret. expires is zero for never.
func (t *Tokens) CreateToken(ctx context.Context, wanted types.Caller, expires time.Time) (types.Token, error) {
	creator, secret := types.CallerOf(ctx), trust.NewNamed()
	named, _ := trust.ParseNamed(secret)
	token := state.Token{ID: named.ID, Hash: named.Hash, ServerKey: named.ServerKey, Role: wanted.Role, Channel: wanted.Channel,
		Created: time.Now().UTC().Truncate(time.Second), CreatedBy: creator.Name, Expires: expires.UTC()}
	if t.Root.Token() == "" {
		return types.Token{}, types.Conflict("without --token every caller may do everything, so a named one would limit nobody; start the members with --token")
	} else if !creator.Reaches(wanted.Channel) {
		return types.Token{}, types.Errorf(http.StatusForbidden, "a token of the channel %[1]s creates only tokens of that channel; name it, as in --channel %[1]s", creator.Channel)
	}
	if t.Home.Reached(raftnode.Version5) {
		token.NativeHash = mysql.NativePasswordHash([]byte(secret))
	}
	if err := t.Home.UpdateCatalog(ctx, "a named token", func(catalog *state.Catalog) (*state.CatalogUpdate, error) {
		_, taken := catalog.Tokens[wanted.Name]
		_, known := catalog.Channels[wanted.Channel]
		switch limit := catalog.Tokens[creator.Name].Expires; {
		case catalog.Tokens[creator.Name].ID != creator.ID:
			return nil, types.Errorf(http.StatusForbidden, "the token %q has been revoked", creator.Name)
		case taken:
			return nil, types.Conflict("a token named %q exists; revoke it, or choose another name", wanted.Name)
		case !known && cmp.Or(wanted.Channel, types.DefaultChannel) != types.DefaultChannel:
			return nil, types.NoChannel(wanted.Channel)
		case len(catalog.Tokens) >= maxTokens:
			return nil, types.Conflict("the cluster has %d tokens, which is its limit; revoke some", maxTokens)
		case !limit.IsZero() && (expires.IsZero() || expires.After(limit)):
			return nil, types.Errorf(http.StatusForbidden, "a token cannot create one that outlasts it: have the new one expire by %s", limit.Format(time.RFC3339))
		}
		return &state.CatalogUpdate{Tokens: map[string]*state.Token{wanted.Name: &token}}, nil
	}); err != nil {
		return types.Token{}, err
	}
	created := describe(wanted.Name, token)
	created.Secret = secret
	return created, nil
}

// RevokeToken removes a token.
func (t *Tokens) RevokeToken(ctx context.Context, name string) error {
	return t.Home.UpdateCatalog(ctx, "a named token", func(catalog *state.Catalog) (*state.CatalogUpdate, error) {
		if token, exists := catalog.Tokens[name]; !exists || !types.CallerOf(ctx).Reaches(token.Channel) {
			return nil, types.NotFound("the cluster has no token named %.80q; `binraft token list` shows them", name)
		}
		return &state.CatalogUpdate{Tokens: map[string]*state.Token{name: nil}}, nil
	})
}

// RootTokens asks every member where it stands in a rotation.
func (t *Tokens) RootTokens(ctx context.Context) ([]types.RootToken, error) {
	members := t.Home.Status().Membership.Members
	all, errs := group.AskEach(ctx, members, func(ctx context.Context, member raftnode.Member) (root types.RootToken, err error) {
		if member.Name == t.Home.Self {
			return t.Root.Describe(), nil
		}
		err = t.Home.Get(ctx, member.PeerURL, RootPath, &root)
		return root, err
	})
	for i, member := range members {
		if all[i].Member = member.Name; errs[i] != nil {
			all[i].Problem = fmt.Sprintf("%s cannot reach it: %v", t.Home.Self, errs[i])
		}
	}
	return all, nil
}
