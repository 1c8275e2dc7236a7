package api

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnUnknownOrMalformedChannelIsRefusedClearly(t *testing.T) {
	f := newFleet(t)
	for name, want := range map[string]int{"absent": 404, "Orders": 404, "a%20b": 400, "-a": 400, "..": 400, "": 400, "orders%2Fx": 400, "%ff": 400} {
		for token, call := range map[string]string{"full": "PUT /channels/" + name + "/binlog/syncer/stop", "": "GET /channels/" + name + "/readyz"} {
			status, body := f.leader.ask(token, call)
			assert.Equal(t, want, status, call)
			assert.Regexp(t, "no channel named|the channel's name: want", body, call)
		}
	}
	assert.Empty(t, f.called())
}

func TestAnotherChannelsTokenGetsOneAnswer(t *testing.T) {
	f := newFleet(t)
	_, want := f.leader.ask(secretOf("viewer.billing"), "GET /channels/absent/cluster")
	for _, m := range f.members() {
		for _, call := range []string{"GET /channels/orders/nothing", "POST /channels/orders/cluster", "PUT /channels/orders/binlog/server/stop", "GET /channels/orders"} {
			status, body := m.ask(secretOf("viewer.billing"), call)
			assert.Equal(t, http.StatusForbidden, status, call)
			assert.Equal(t, want, body, call)
		}
	}
}

func TestARelayTriesMembersUntilOneHasTheChannel(t *testing.T) {
	f, other := newFleet(t), newMember(t, withReadToken)
	other.place("orders", placedChannel{elsewhere: []string{f.outsider.URL}})
	f.outsider.place("orders", placedChannel{elsewhere: []string{deadURL(t), other.URL}})
	for token, call := range map[string]string{"full": "PUT /channels/orders/binlog/syncer/stop", "": "GET /channels/orders/readyz"} {
		status, body := f.outsider.ask(token, call)
		assert.Equal(t, http.StatusServiceUnavailable, status, "members that name each other do not loop")
		assert.Contains(t, body, "nothing was changed")
	}
	f.outsider.place("orders", placedChannel{elsewhere: []string{other.URL, f.leader.URL}})
	for token, call := range map[string]string{"full": "PUT /channels/orders/binlog/syncer/stop", "": "GET /channels/orders/readyz"} {
		status, body := f.outsider.ask(token, call)
		assert.Equal(t, http.StatusOK, status, body)
	}
	assert.Equal(t, []string{"StopSyncer"}, f.called())
}

func TestARelayedChangeWithUnknownOutcomeIsNotResent(t *testing.T) {
	f := newFleet(t)
	f.outsider.place("orders", placedChannel{elsewhere: []string{f.leader.URL, f.follower.URL}})
	f.orders.onCall(func(context.Context, string) error {
		f.leader.CloseClientConnections()
		return nil
	})
	status, body := f.outsider.ask("full", "PUT /channels/orders/binlog/syncer/stop")
	assert.Equal(t, http.StatusBadGateway, status)
	assert.Contains(t, body, "outcome is unknown")
	assert.Equal(t, []string{"StopSyncer"}, f.called())
}
