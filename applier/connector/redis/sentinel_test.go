package redis

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/applier/endpoint"
	"binraft/internal/test/testbed"
)

func TestSentinelURLs(t *testing.T) {
	url := urlOf(t, "redis://:a%2Fb@s1,[::1],s3:6379/2?master_name=main&sentinel_password=Secret")
	require.Equal(t, "redis://s1:26379,[::1]:26379,s3:6379/2", url.String())
	require.Equal(t, url, urlOf(t, url.Raw))
	for query, part := range map[string]string{
		"sentinel_password=Secret": "master_name", "master_name=": "master_name", "master_name=main&sentinel_username=u": "needs a sentinel_password",
	} {
		_, err := Connectors()[0].ParseURL("redis://s1?"+query, endpoint.Origin{})
		require.ErrorContains(t, err, part)
		require.NotContains(t, err.Error(), "Secret")
	}
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	s := testbed.StartRedisSentinels(t, 1)
	sentinel, login := s.Sentinels[0], "redis://:"+testbed.RedisPassword+"@"
	requireRefused(t, "redis://:"+testbed.SentinelPassword+"@"+sentinel.Addr+"/1", `add ?master_name=NAME to the URL, with one of ["main"]`)
	requireRefused(t, strings.Replace(s.URL(), "=main", "=other", 1), `set master_name to one of ["main"]`)
	requireRefused(t, login+sentinel.Addr+"?master_name=main", "give the URL its sentinel_password")
	requireRefused(t, login+s.Master.Addr+"?master_name=main", "is no sentinel")
	requireRefused(t, login+s.Master.Addr+","+s.Replica.Addr, "name one server")
	requireRefused(t, strings.Replace(s.URL(), "-1@", "-2@", 1), "WRONGPASS")

	// A sentinel that has the master's login needs none of its own.
	s.Master.Do(t, "ACL", "SETUSER", "cdc", "on", ">pass", "+@all", "-@dangerous", "~*")
	sentinel.Do(t, "ACL", "SETUSER", "cdc", "on", ">pass", "+ping", "+sentinel|master", "+sentinel|replicas", "+sentinel|get-master-addr-by-name")
	w := openURL(t, "redis://cdc:pass@"+testbed.FreeAddr(t)+","+sentinel.Addr+"/3?master_name=main", endpoint.TargetOptions{})
	require.NoError(t, apply(t.Context(), w, inserts("ann", 1)...))
	require.Contains(t, s.Master.Do(t, "INFO", "keyspace"), "db3:keys=2")

	w, logged, err := tryOpen(t, urlOf(t, s.URL()), endpoint.TargetOptions{})
	require.NoError(t, err)
	store, err := OpenStore(t.Context(), urlOf(t, s.URL()), "job")
	require.NoError(t, err)
	defer store.Close()
	_, err = store.Claim(t.Context(), 0)
	require.NoError(t, err)
	requireWaitsFor(t, w, logged, s.Master, s.Replica)

	// The old master is not told of the failover, and takes writes on.
	s.Master.Do(t, "ACL", "SETUSER", "default", "-replicaof", "-slaveof", "-client|kill")
	testbed.Eventually(t, "a failover to begin", func() error { return sentinel.Client.Do(t.Context(), "SENTINEL", "FAILOVER", "main").Err() })
	s.AwaitMaster(t, s.Replica)
	require.NoError(t, apply(t.Context(), w, inserts("lost", 1)...))
	for _, save := range []func() error{
		func() error { return w.Marks.Put(t.Context(), progress("3")) }, func() error { return store.Save(t.Context(), progress("3")) },
	} {
		testbed.Eventually(t, "a save to fail", func() error {
			if err = save(); err == nil {
				return errors.New("it succeeds")
			}
			return nil
		})
		requireRetryable(t, err, "have replaced the master")
	}
	require.NoError(t, apply(t.Context(), openURL(t, s.URL(), endpoint.TargetOptions{}), inserts("ann", 1)...))
	require.Equal(t, "1", s.Replica.Do(t, "XLEN", "job"))
}
