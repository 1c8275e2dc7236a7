package channel

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
)

func TestAScrapeLeavesOutOnlyThePartThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var commit sync.WaitGroup
		commit.Add(1)
		defer commit.Done()
		ctx, cancel := context.WithTimeout(t.Context(), scrapeTimeout)
		defer cancel()
		hung := begin(ctx, func(context.Context) (int, error) {
			commit.Wait()
			return 1, nil
		})
		prompt := begin(ctx, func(context.Context) (int, error) { return 2, nil })
		var first, second int
		assert.ErrorIs(t, hung(&first), context.DeadlineExceeded)
		assert.NoError(t, prompt(&second))
		assert.Equal(t, []int{0, 2}, []int{first, second})
	})
}
