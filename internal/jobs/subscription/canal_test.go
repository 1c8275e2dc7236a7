package subscription

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/applier/connector/message"
	"binraft/applier/endpoint"
	"binraft/applier/model"
)

func TestCanalFilter(t *testing.T) {
	table := model.Name{Schema: "Shop", Table: "order_items"}
	for text, want := range map[string]bool{
		"": true, `.*\..*`: true, `shop\.ORDER\_.*`: true, `a\.b, shop.order_items`: true, `a|shop\..*`: true, `shop\.(?!users).*`: true,
		`shop\.order`: false, `hop\..*`: false, `shop|x`: false, `(?!shop\.).*`: false, `shop\\..*`: false,
	} {
		require.NoError(t, CheckCanalFilter(text))
		filter, err := compileCanalFilter(text)
		require.NoError(t, err, text)
		got, err := filter.matches(table)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"*.*", "a)(b", "shop.[a"} {
		require.ErrorContains(t, CheckCanalFilter(text), "no regular expression", text)
	}
}

func TestTakeAfterPassesOverNothing(t *testing.T) {
	m := newMailbox()
	require.NoError(t, m.Send(t.Context(), []message.Message{{Value: []byte("a")}, {Value: []byte("b")}, {Value: []byte("c")}}))
	take := func(after int64, want string) int64 {
		batch, err := m.takeAfter(t.Context(), after, 1)
		require.NoError(t, err)
		require.Equal(t, want, string(batch.Messages[0]))
		return batch.BatchID
	}
	first := take(types.NoBatch, "a")
	lost := take(first, "b")
	take(take(first, "b"), "c")
	take(lost, "a")
	require.Equal(t, 2, m.fresh)
}

func TestAFilterPassesOverChangesOnlyForItsConsumer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMailbox()
		filter, err := compileCanalFilter(`shop\.orders`)
		require.NoError(t, err)
		filter[0].MatchTimeout = regexp2.DefaultMatchTimeout // a timeout has a clock, which would outlive the test
		writer, err := newEntryStream(m, filter).Open(message.Options{})
		require.NoError(t, err)
		change := model.Change{Table: &model.Table{Name: model.Name{Schema: "shop", Table: "users"}}, After: model.Row{}}
		apply := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			_, err := writer.Apply(ctx, endpoint.Batch{Transactions: []model.Transaction{{Changes: []model.Change{change}}}})
			return err
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		_, _ = m.takeAfter(ended, types.NoBatch, 1)
		require.NoError(t, apply())
		require.Empty(t, m.messages, "a transaction without a wanted row has no entries")
		m.leave()
		require.ErrorIs(t, apply(), context.DeadlineExceeded)
	})
}
