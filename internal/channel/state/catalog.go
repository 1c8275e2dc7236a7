package state

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"
)

// ErrCatalogChanged refuses an update of a catalog that has since changed.
var ErrCatalogChanged = errors.New("another change of the channels, accounts or tokens came first; repeat the request")

// Catalog is what concerns the whole cluster: its channels, whose each account is, and the named tokens. Only the
// default channel has one, from cluster version 4. As with the Registry, a snapshot carries the current one.
// A value that State has returned is never changed, nor is what it points to.
type Catalog struct {
	Revision uint64             `json:"revision"`
	Channels map[string]Channel `json:"channels,omitempty"`
	// Removed has the IDs of former channels. A member deletes no directory that is merely unknown.
	Removed []string `json:"removed,omitempty"`
	// Accounts has the channel of each account. One that is missing here is the default channel's.
	Accounts map[string]string `json:"accounts,omitempty"`
	Tokens   map[string]Token  `json:"tokens,omitempty"`
	// Leaving is the ID of a member that is to give up its channels, as it is being removed, or 0.
	Leaving uint64 `json:"leaving,omitempty"`
}

// Channel is a channel other than the default one.
type Channel struct {
	// ID tells it from an earlier channel of its name.
	ID    string    `json:"id"`
	Added time.Time `json:"added"`
	// Members names those that it belongs on, or is empty for all.
	Members []string `json:"members,omitempty"`
	// Founders is set until it has had a leader. After that nobody may begin it again, empty.
	Founders []Founder `json:"founders,omitempty"`
}

// Founder is a first member of a channel. The first of them campaigns.
type Founder struct {
	Host    uint64 `json:"host"`
	Name    string `json:"name"`
	PeerURL string `json:"peer_url"`
	Learner bool   `json:"learner,omitempty"`
}

// Token is a named token without its secret, which no hash gives back.
type Token struct {
	// ID is the public part of the secret.
	ID string `json:"id"`
	// Hash is what the secret is checked against. With ServerKey a member proves itself to the token's holder.
	Hash      []byte `json:"hash"`
	ServerKey []byte `json:"server_key"`
	// NativeHash is what a login on the Canal port is checked against. A token from before cluster version 5 has none.
	NativeHash []byte    `json:"native_hash,omitempty"`
	Role       string    `json:"role"`
	Channel    string    `json:"channel,omitempty"`
	Created    time.Time `json:"created"`
	CreatedBy  string    `json:"created_by"`
	Expires    time.Time `json:"expires,omitzero"`
}

// CatalogUpdate changes the catalog of one revision, all or nothing. A nil value removes its key.
// A channel takes its accounts and tokens with it.
type CatalogUpdate struct {
	Revision uint64              `json:"revision"`
	Channels map[string]*Channel `json:"channels,omitempty"`
	Accounts map[string]*string  `json:"accounts,omitempty"`
	Tokens   map[string]*Token   `json:"tokens,omitempty"`
	Leaving  *uint64             `json:"leaving,omitempty"`
}

// With returns the next revision.
func (c *Catalog) With(u *CatalogUpdate) *Catalog {
	next := &Catalog{Revision: c.Revision + 1, Channels: edited(c.Channels, u.Channels), Removed: c.Removed,
		Accounts: edited(c.Accounts, u.Accounts), Tokens: edited(c.Tokens, u.Tokens), Leaving: *cmp.Or(u.Leaving, &c.Leaving)}
	for _, name := range slices.Sorted(maps.Keys(u.Channels)) {
		if former, exists := c.Channels[name]; exists && u.Channels[name] == nil {
			next.Removed, next.Accounts, next.Tokens = append(slices.Clone(next.Removed), former.ID), maps.Clone(next.Accounts), maps.Clone(next.Tokens)
			maps.DeleteFunc(next.Accounts, func(_, channel string) bool { return channel == name })
			maps.DeleteFunc(next.Tokens, func(_ string, token Token) bool { return token.Channel == name })
		}
	}
	return next
}

// edited returns the map itself if there are no edits.
func edited[V any](original map[string]V, edits map[string]*V) map[string]V {
	if len(edits) == 0 {
		return original
	}
	next := copyOf(original)
	for key, value := range edits {
		if value == nil {
			delete(next, key)
		} else {
			next[key] = *value
		}
	}
	return next
}

func (s *State) updateCatalog(u *CatalogUpdate) error {
	if u.Revision != s.catalog.Revision {
		return ErrCatalogChanged
	}
	s.catalog = s.catalog.With(u)
	s.catalogChanged.fire()
	return nil
}

// Catalog returns the current catalog.
func (s *State) Catalog() *Catalog {
	catalog, _ := s.WatchCatalog()
	return catalog
}

// WatchCatalog returns the current catalog, and a channel that closes when it is no longer current.
func (s *State) WatchCatalog() (*Catalog, <-chan struct{}) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.catalog, s.catalogChanged
}
