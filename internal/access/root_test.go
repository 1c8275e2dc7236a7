package access

import (
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/sirupsen/logrus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"binraft/internal/trust"
)

// The tokens have the form of named ones, whose authorities need no slow hash.
const (
	oldToken = "binraft_OLDOLDOLDO_AAAAAAAAAAAAAAAAAAAAAAAAAA"
	newToken = "binraft_NEWNEWNEWN_AAAAAAAAAAAAAAAAAAAAAAAAAA"
)

func rootWith(tokens ...string) *Root {
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	return NewRoot(tokens, logger)
}

// cluster has nil for a member that is down.
type cluster []*Root

func (c cluster) rotate(member int) {
	if c[member] == nil {
		return
	}
	c[member].Rotate(func(token string, _ *trust.Authority) (answers []Answer) {
		for i, other := range c {
			switch name := string(rune('a' + i)); {
			case i == member:
			case other == nil:
				answers = append(answers, Answer{Member: name, Err: errors.New("no answer")})
			case !other.Accepts(token):
				answers = append(answers, Answer{Member: name, Err: trust.ErrOtherToken})
			default:
				answers = append(answers, Answer{Member: name, Root: other.Describe()})
			}
		}
		return answers
	})
}

func (c cluster) settle() {
	for step := range 3 * len(c) {
		c.rotate(step % len(c))
	}
}

func (c cluster) requireNoneShutOut(t *testing.T) {
	t.Helper()
	for i, caller := range c {
		for j, called := range c {
			require.True(t, caller == nil || called == nil || called.Accepts(caller.Token()), "%d refuses %d", j, i)
		}
	}
}

func (c cluster) requireRotated(t *testing.T) {
	t.Helper()
	for _, r := range c {
		require.Equal(t, newToken, r.Token())
		require.False(t, r.Accepts(oldToken))
		require.Empty(t, r.Describe().Problem)
	}
}

func TestARotationInAnyOrderShutsNobodyOut(t *testing.T) {
	plans := [][][]string{{{newToken}}, {{newToken, oldToken}, {newToken}}, {{oldToken, newToken}, {newToken, oldToken}, {newToken}}}
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		all := cluster{rootWith(oldToken), rootWith(oldToken), rootWith(oldToken)}
		files := [][][]string{plans[random.IntN(3)], plans[random.IntN(3)], plans[random.IntN(3)]}
		reachable := append(cluster{}, all...)
		for len(files[0])+len(files[1])+len(files[2]) > 0 || random.IntN(10) > 0 {
			switch member, step := random.IntN(3), random.IntN(6); {
			case step == 0 && len(files[member]) > 0:
				all[member].List(files[member][0])
				files[member] = files[member][1:]
			case step == 1:
				copy(reachable, all)
				if random.IntN(2) == 0 {
					reachable[member] = nil
				}
			default:
				reachable.rotate(member)
			}
			all.requireNoneShutOut(t)
		}
		all.settle()
		all.requireRotated(t)
	}
}

func TestARotationWaitsForAMemberThatIsDown(t *testing.T) {
	for _, file := range [][]string{{newToken}, {newToken, oldToken}} {
		c := cluster{rootWith(oldToken), rootWith(oldToken), nil}
		c[0].List([]string{newToken})
		c[1].List([]string{newToken})
		c.settle()
		assert.Equal(t, oldToken, c[0].Token())
		assert.Contains(t, c[0].Describe().Problem, "not accepted by c")

		c[2] = rootWith(file...)
		c.settle()
		c.requireNoneShutOut(t)
		c[2].List([]string{newToken})
		c.settle()
		c.requireRotated(t)
	}
}

func TestAMemberThatStartsWithTheNewTokenDoesNotSplitTheOthers(t *testing.T) {
	c := cluster{rootWith(oldToken), rootWith(oldToken), rootWith(newToken)}
	c[0].List([]string{newToken})
	c.settle()
	c[:2].requireNoneShutOut(t)
}

func TestATokenThatIsListedTwiceStillEndsTheOldOne(t *testing.T) {
	c := cluster{rootWith(oldToken, oldToken)}
	c[0].List([]string{newToken, newToken})
	c.settle()
	c.requireRotated(t)
}
