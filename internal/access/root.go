// Package access knows who may call a member: the root token, which it rotates, the read token, and the cluster's named tokens.
package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/sirupsen/logrus"

	"binraft/api/types"
	"binraft/internal/trust"
)

// RootPath is the route on the peer port at which a member tells of its root tokens.
const RootPath = "/member/root-token"

type secret struct {
	token     string
	authority *trust.Authority
}

// Root is the secret that members share. A member presents one token, and accepts several while they change it.
//
// It takes up the first token of its file only once every member accepts that, and accepts one that has left its
// file until every member has taken up the new one. So files may be changed in any order, and no member is shut out.
type Root struct {
	logger logrus.FieldLogger

	mu sync.Mutex
	// listed are those of the file. accepted are those and the former ones, and current is one of them.
	listed, accepted []secret
	current          secret
	waiting          string
}

// NewRoot takes the tokens in the order of their file, or none. Until Rotate has learned more, it presents the last.
func NewRoot(tokens []string, logger logrus.FieldLogger) *Root {
	r := &Root{logger: logger}
	if r.List(tokens); len(tokens) > 0 {
		r.current = r.listed[len(r.listed)-1]
	}
	return r
}

// List takes what the file now has.
func (r *Root) List(tokens []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.listed = nil
	for _, token := range tokens {
		at := slices.IndexFunc(r.accepted, func(s secret) bool { return s.token == token })
		if at < 0 {
			at, r.accepted = len(r.accepted), append(slices.Clone(r.accepted), secret{token, trust.NewAuthority(token)})
		}
		// Rotate counts them, to know whether a former one is still accepted.
		if !slices.Contains(r.listed, r.accepted[at]) {
			r.listed = append(r.listed, r.accepted[at])
		}
	}
}

// Token is the one to present, or "" if the cluster has none.
func (r *Root) Token() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current.token
}

// Authorities returns that of Token, and those of the other accepted ones.
func (r *Root) Authorities() (current *trust.Authority, others []*trust.Authority) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.accepted {
		if s != r.current {
			others = append(others, s.authority)
		}
	}
	return r.current.authority, others
}

// Accepts is true for anything if the cluster has no token.
func (r *Root) Accepts(token string) bool {
	return r.acceptsAny(func(accepted string) bool { return same(accepted, token) })
}

func (r *Root) acceptsAny(matches func(token string) bool) bool {
	r.mu.Lock()
	accepted := r.accepted
	r.mu.Unlock()
	return len(accepted) == 0 || slices.ContainsFunc(accepted, func(s secret) bool { return matches(s.token) })
}

// same compares hashes, which hides the length too.
func same(a, b string) bool {
	x, y := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(x[:], y[:]) == 1
}

// Describe leaves Member empty.
func (r *Root) Describe() types.RootToken {
	current, others := r.Authorities()
	described := types.RootToken{Uses: current.Fingerprint(), Accepts: []string{current.Fingerprint()}}
	for _, other := range others {
		described.Accepts = append(described.Accepts, other.Fingerprint())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	described.Problem = r.waiting
	return described
}

// Answer is what another member has said to a call with some token. Err is set if it has refused that, or is silent.
type Answer struct {
	Member string
	Root   types.RootToken
	Err    error
}

// Rotate takes the next step of a rotation, if one is under way. askOthers calls every other member with a token.
// It returns what it has done, or "".
func (r *Root) Rotate(askOthers func(token string, authority *trust.Authority) []Answer) (done string) {
	r.mu.Lock()
	listed, current, settled := r.listed, r.current, len(r.listed) == 0 || r.current == r.listed[0] && len(r.accepted) == len(r.listed)
	if settled {
		r.waiting = ""
	}
	r.mu.Unlock()
	if settled {
		return ""
	}
	wanted, fingerprint := listed[0], listed[0].authority.Fingerprint()
	var refusing, behind []string
	answers := askOthers(wanted.token, wanted.authority)
	for _, answer := range answers {
		if answer.Err != nil {
			refusing = append(refusing, answer.Member)
		} else if answer.Root.Uses != fingerprint {
			behind = append(behind, answer.Member)
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	waiting := ""
	// A member that presents it has seen all accept it, and so speaks for a silent one. It does not
	// for one that is known to lack it, as it may just have been started with that token.
	lacked := slices.ContainsFunc(answers, func(a Answer) bool { return errors.Is(a.Err, trust.ErrOtherToken) })
	switch taken := len(refusing)+len(behind) < len(answers); {
	case current != wanted && (len(refusing) == 0 || taken && !lacked):
		r.current, done = wanted, "this member now presents the root token "+fingerprint
	case len(refusing) > 0:
		waiting = fmt.Sprintf("the root token %s is not accepted by %s: give them the new --token-file, or start them", fingerprint, strings.Join(refusing, ", "))
	case len(behind) > 0:
		waiting = fmt.Sprintf("the root token %s is not yet presented by %s: put it on the first line of their --token-file", fingerprint, strings.Join(behind, ", "))
	case slices.Equal(listed, r.listed):
		r.accepted, done = listed, "this member no longer accepts the former root token"
	}
	if waiting != "" && waiting != r.waiting {
		r.logger.Info(waiting)
	}
	r.waiting = waiting
	return done
}
