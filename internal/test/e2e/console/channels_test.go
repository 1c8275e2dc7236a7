package console

import (
	"fmt"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func TestConsoleOfChannels(t *testing.T) {
	s := &scene{browser: startBrowser(t)}
	s.cluster = testbed.StartCluster(t, testbed.ClusterOptions{Token: fullToken})
	s.home = s.cluster.Leader(t)
	other, doomed := s.cluster.Others(s.home)[0], s.cluster.Others(s.home)[1]
	fleet := s.home.API.Fleet()
	for name, members := range map[string][]string{"billing": {other.Name}, "orders": {}, "stock": {doomed.Name}} {
		_, err := fleet.SetChannel(t.Context(), name, types.ChannelRequest{Members: &members})
		require.NoError(t, err)
	}
	limited, err := fleet.CreateToken(t.Context(), types.TokenRequest{Name: "orders-team", Role: types.RoleViewer, Channel: "orders"})
	require.NoError(t, err)
	listed := func(names string) {
		t.Helper()
		s.await(t, fmt.Sprintf("[...document.querySelectorAll('#channels a')].map((a) => a.textContent).join(' ') === %q", names))
	}
	const offersMembers = "[...document.querySelectorAll('[data-action$=-member]')].some((button) => button.checkVisibility())"

	// The list has the worst first.
	s.expectFailedRequests("401")
	s.do(t, chromedp.Navigate(s.home.AdminURL()))
	s.typeIn(t, "#sign-in input", fullToken+"\r")
	listed("billing default orders stock")
	doomed.Kill()
	s.see(t, "#verdict .bad", "1 of 4 channels is down", "2 degraded, 1 idle")
	listed("stock default orders billing")
	s.see(t, "#channels tbody tr:first-child", doomed.Name)
	s.screenshot(t, "channels")
	s.typeIn(t, "#channel-filter", "Degraded")
	listed("default orders")

	// A channel's page calls only its own routes, and Back leaves nothing of it behind.
	s.pressAndReload(t, "#channels [data-name=orders]")
	s.see(t, "h1", "orders")
	s.see(t, "#verdict", "No source yet", "--channel orders")
	require.True(t, s.holds(t, "document.title.startsWith('orders · ')"))
	require.True(t, s.holds(t, `performance.getEntriesByType('resource').filter((call) => call.initiatorType === 'fetch')
		.every((call) => /\/(whoami$|channels\/orders\/)/.test(call.name))`))
	require.False(t, s.holds(t, offersMembers))
	s.press(t, "[data-action=open-add-instance]")
	s.typeIn(t, "#add-instance [name=name]", "db1")
	s.leaveBy(t, "history.back()")
	listed("default orders")
	s.pressAndReload(t, "#channels [data-name=default]")
	s.await(t, offersMembers)
	require.True(t, s.holds(t, "!document.querySelector('dialog[open]') && document.querySelector('#add-instance [name=name]').value === ''"))
	s.pressAndReload(t, "#all-channels")

	// This member does not have the channel, and so has no ports for it.
	s.expectFailedRequests("401", "404", "409")
	s.pressAndReload(t, "#channels [data-name=billing]")
	s.see(t, "#tiles", "1 of 1 up")
	for _, name := range []string{"absent", ".."} {
		s.leaveBy(t, fmt.Sprintf("location.hash = 'channel=%s'", name))
		s.see(t, "#verdict", "No such channel", name)
	}

	// A token of one channel lands on its page, and sees no other.
	s.pressAndReload(t, "#all-channels")
	s.see(t, "#fleet", "stock")
	s.pressAndReload(t, "#sign-out")
	s.typeIn(t, "#sign-in input", limited.Secret+"\r")
	s.see(t, "h1", "orders")
	s.requireNoActions(t)
	require.True(t, s.holds(t, "document.querySelector('#all-channels').hidden"))
	s.leaveBy(t, "location.hash = 'channel=billing'")
	s.see(t, "#verdict", "This token is for another channel", "orders")
}
