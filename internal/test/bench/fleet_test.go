//go:build bench

package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/api/types"
	"binraft/internal/clock"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

// fleetToken makes the members talk TLS to each other, as they do in production.
const fleetToken = "fleet-bench-Secret-1"

// fleet is a cluster and the channels that were added to it. The default channel stays unused.
type fleet struct {
	*testbed.Cluster
	channels []string
}

func startFleet(t *testing.T) *fleet {
	t.Helper()
	return &fleet{Cluster: testbed.StartCluster(t, testbed.ClusterOptions{Stock: true, Token: fleetToken})}
}

// scaledChannels keeps at least two, so that a try still has channels side by side.
func scaledChannels(t *testing.T, n int) int { return max(scaled(t, n), 2) }

// callForEach makes the call for several channels at once, and repeats it while one is between leaders.
func callForEach(t *testing.T, channels []string, call func(ctx context.Context, channel string) error) {
	t.Helper()
	const atOnce = 20
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	errs, turns := make([]error, len(channels)), make(chan struct{}, atOnce)
	var calling sync.WaitGroup
	for i, channel := range channels {
		turns <- struct{}{}
		calling.Go(func() {
			defer func() { <-turns }()
			err := call(ctx, channel)
			for types.StatusOf(err) == http.StatusServiceUnavailable && clock.Sleep(ctx, 50*time.Millisecond) == nil {
				err = call(ctx, channel)
			}
			if err != nil {
				errs[i] = fmt.Errorf("%s: %w", channel, err)
			}
		})
	}
	calling.Wait()
	require.NoError(t, errors.Join(errs...))
}

func channelNames(prefix string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(prefix, i+1))
	}
	return names
}

func (f *fleet) add(t *testing.T, channels ...string) {
	t.Helper()
	callForEach(t, channels, func(ctx context.Context, channel string) error {
		_, err := f.Members[0].API.Fleet().SetChannel(ctx, channel, types.ChannelRequest{})
		return err
	})
	f.channels = append(f.channels, channels...)
}

func (f *fleet) remove(t *testing.T, channel string) {
	t.Helper()
	_, err := f.Members[0].API.Fleet().RemoveChannel(t.Context(), channel, types.RemoveChannelRequest{Confirm: channel})
	require.NoError(t, err)
	f.channels = slices.DeleteFunc(f.channels, func(name string) bool { return name == channel })
}

func (f *fleet) follow(t *testing.T, request types.SyncerRequest, channels ...string) {
	t.Helper()
	callForEach(t, channels, func(ctx context.Context, channel string) error {
		_, err := f.Members[0].API.In(channel).StartSyncer(ctx, request)
		return err
	})
}

// awaitHeld waits until every member holds want in each channel. It asks about
// one at a time, so that many channels are polled no harder than one.
func (f *fleet) awaitHeld(t *testing.T, want gtid.Set, channels ...string) {
	t.Helper()
	for _, channel := range channels {
		for _, m := range f.Members {
			testbed.Eventually(t, fmt.Sprintf("%s to hold %s in %s", m, want, channel), func() error {
				status, err := m.API.In(channel).ServerStatus(t.Context())
				if err == nil && !testbed.ParseSet(t, status.ExecutedGTIDSet).ContainsSet(want) {
					err = fmt.Errorf("it has %q", status.ExecutedGTIDSet)
				}
				return err
			})
		}
	}
}

// awaitAll returns the first list of channels in which all satisfy ok. A list costs
// each member work for every channel, so the pause grows with the time that one
// takes. A wait is overstated by at most longestPause and that time.
func (f *fleet) awaitAll(t *testing.T, via *testbed.Member, what string, ok func(types.Channel) bool) []types.Channel {
	t.Helper()
	const shortestPause, longestPause = 10 * time.Millisecond, 150 * time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), 2*testbed.Patience)
	defer cancel()
	for start := time.Now(); ; {
		began := time.Now()
		list, err := via.API.Fleet().Channels(ctx)
		if err == nil {
			switch failing := slices.DeleteFunc(slices.Clone(list), ok); {
			case len(list) != len(f.channels)+1:
				err = fmt.Errorf("%s lists %d channels", via, len(list))
			case len(failing) > 0:
				err = fmt.Errorf("%d do not, such as %+v", len(failing), failing[0])
			default:
				return list
			}
		}
		require.Less(t, time.Since(start), testbed.Patience, "waited for every channel %s: %v", what, err)
		time.Sleep(min(max(4*time.Since(began), shortestPause), longestPause))
	}
}

// sound tells that the channel has a leader and all its members, and is connected if it has a source.
func (f *fleet) sound(c types.Channel) bool {
	return len(c.Problems) == 0 && len(c.Members) == len(f.Members)
}

// settle waits until all channels are sound and no leader is due to move. It returns how many
// each member leads. Leaders that stay uneven fail nothing, as the spread is only reported.
func (f *fleet) settle(t *testing.T) (leads []int) {
	t.Helper()
	const patience = 20 * time.Second
	for start := time.Now(); ; time.Sleep(time.Second / 2) {
		led := map[string]int{}
		for _, c := range f.awaitAll(t, f.Members[0], "to be sound", f.sound) {
			if c.Name != types.DefaultChannel {
				led[c.Leader]++
			}
		}
		leads = nil
		for _, m := range f.Members {
			leads = append(leads, led[m.Name])
		}
		if slices.Max(leads)-slices.Min(leads) <= 1 {
			return leads
		} else if time.Since(start) > patience {
			t.Logf("after %v the members still lead %d channels", patience, leads)
			return leads
		}
	}
}

// startBulkSource starts a source whose binlog holds at least size bytes of growLog's
// transactions and no others, so that a long history differs from a short one only in length.
func startBulkSource(t *testing.T, size float64) *testbed.MySQL {
	t.Helper()
	source := testbed.StartMySQL(t, testbed.MySQLOptions{Stock: true})
	prepareSysbench(t, source)
	source.Exec(t, "RESET BINARY LOGS AND GTIDS")
	growLog(t, source, size)
	return source
}
