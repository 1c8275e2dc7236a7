package probe

import (
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/internal/mysql/client"
	"binraft/internal/mysql/gtid"
	"binraft/internal/test/testbed"
)

func TestWhatCountsAsLag(t *testing.T) {
	now, shard, other := time.Now(), &target{uuid: uuid.New()}, &target{uuid: uuid.New()}
	for n := range int64(5000) {
		for _, server := range []*target{shard, other} {
			server.trail.Note(gtid.GTID{SID: gtid.SID{UUID: server.uuid}, Number: n + 1}, now.Add(time.Duration(n+1-5000)*time.Second))
		}
	}
	probe := &Lag{targets: []*target{shard, other}}
	judge := func(has string, channels ...client.Channel) (endpoint.ReplicaLag, error) {
		return probe.judge(channels, testbed.ParseSet(t, shard.uuid.String()+":"+has), now)
	}
	lagOf := func(has string, channels ...client.Channel) time.Duration {
		lag, err := judge(has, channels...)
		require.NoError(t, err)
		return lag.Lag
	}
	direct := client.Channel{SourceUUID: shard.uuid.String(), Receiving: true, Connected: true, Applying: true}
	chained, slow, connecting, foreign := direct, direct, direct, client.Channel{Name: "other", SourceUUID: uuid.NewString()}
	chained.SourceUUID, slow.SecondsBehind, connecting.Connected = uuid.NewString(), 40, false

	require.Zero(t, lagOf("1-5000", direct), "it is no replica of the other shard")
	require.Zero(t, lagOf("4000-5000", direct), "it was loaded from a dump")
	require.Zero(t, lagOf("1-5000", foreign, direct), "a stopped channel from elsewhere")
	require.Equal(t, 40*time.Second, lagOf("1-4990", slow))
	require.Equal(t, 9*time.Second, lagOf("1-4990", direct), "it has applied all that it has received")
	require.Equal(t, 9*time.Second, lagOf("1-4990", chained))
	require.InDelta(t, 3000, lagOf("1-2000", direct).Seconds(), 100, "the trail has been thinned")

	_, err := judge("1-5000", connecting)
	require.ErrorContains(t, err, "not connected")
	require.True(t, endpoint.IsRetryable(err))
	_, err = judge("1-5000", chained, foreign)
	require.ErrorContains(t, err, `in channel "other", its applier is stopped`)
}
