package rules

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func (b bed) testUnmatchedNames(t *testing.T) {
	s := b.scene(t, "spelling", createUsers, fillUsers, "CREATE TABLE orders (id INT PRIMARY KEY)")
	for _, c := range [][2]string{
		{"tables: ['@.orders', '@.usres']", "did you mean @.users?"},
		{"tables: ['@.orders', 'speling.*']", "did you mean @.*?"},
		{"exclude: ['@.Users']", "did you mean @.users?"},
		{"exclude: ['@.User*']", "did you mean @.users?"},
		{"rules: [{table: '@.customers_*', columns: {ssn: null}}]", "matches no table"},
		{"rules: [{table: '@.*', to: 'all.*'}, {table: '@.users', columns: {ssn: null}}]", "comes first"},
		{"tables: ['@.users']\nrules: [{table: '@.orders', where: id < 9}]", "not in `tables`"},
		{`rules: [{table: '@.users', columns: {snn: '"***"'}}]`, "did you mean ssn?"},
	} {
		s.job(c[0]).stops(c[1])
		require.Empty(t, s.sent())
	}
	s.job("tables: ['@.orders']", s.toCopy()).run()
	s.edit("tables: ['@.orders', '@.usres']", s.toCopy())
	for _, args := range [][]string{{"job", "check", s.Path}, {"job", "cutover", s.Path},
		{"tail", "--binlog", b.cluster.BinlogURL(), "--source", b.source.URL(), "--tables", "spelling.usres", "--until", b.source.Executed(t).String()}} {
		result := s.command(args...)
		require.NotZero(t, result.ExitCode, args)
		require.Contains(t, result.Stderr, "did you mean spelling.users?")
	}
	_, err := testbed.Call(t, b.cluster, func(ctx context.Context, api *apiclient.Client) (types.Subscription, error) {
		return api.SetSubscription(ctx, "spelling", types.SubscriptionRequest{Source: types.SubscriptionSource{URL: b.source.URL()}, Tables: []string{"spelling.usres"}})
	})
	require.ErrorContains(t, err, "did you mean spelling.users?")

	s.Job = testbed.NewJob(t, "name: shards\nsources: [{url: '%s/spelling'}, {url: '%[1]s/spelling_2'}]\ntarget: {url: 'stdout:'}", b.source.URL())
	s.Fails(t, "no schema spelling_2")
}

func (b bed) testDroppedTable(t *testing.T) {
	s := b.scene(t, "dropped", createUsers, "CREATE TABLE orders (id INT PRIMARY KEY)", "CREATE TABLE scratch (id INT)")
	s.job("tables: ['@.users', '@.orders', '@.s*']", "exclude:\n  - '@.scratch'", s.toCopy(), dropAndSift).run()
	s.exec("DROP TABLE users, scratch")
	s.run()
	s.exec("INSERT INTO orders VALUES (1)")
	s.run()
	result := s.command("job", "check", s.Path)
	require.Zero(t, result.ExitCode, result.Stderr)

	s.edit("tables: ['@.users', '@.orders', '@.s*']", "exclude: ['@.scratch', '@.odrers']", s.toCopy(), dropAndSift).stops("did you mean @.orders?")
}

func (b bed) testFoldedNames(t *testing.T) {
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1})
	cluster.Follow(t, b.folding.Addr)
	s := bed{source: b.folding, cluster: cluster}.scene(t, "Folded", "CREATE TABLE People (id INT PRIMARY KEY, SSN TEXT)", "CREATE TABLE Vault LIKE People",
		"INSERT INTO People VALUES (1, 'secret')", "INSERT INTO Vault SELECT * FROM People")
	rest := "exclude: ['@.VAULT']\nrules: [{table: '@.People', columns: {Ssn: null}}]\n"
	s.job(rest).run()
	s.exec("INSERT INTO People VALUES (2, 'secret')", "INSERT INTO Vault VALUES (2, 'secret')")
	s.run()
	require.Regexp(t, `(?s)"id":"1".*"id":"2"`, s.sent())
	require.NotContains(t, s.sent(), "secret")

	s.job(rest, "mode: full", fmt.Sprintf("target: {url: %q}", b.source.URL())).run()
	require.Len(t, b.source.Query(t, "SELECT * FROM folded.people"), 2)
	result := s.command("job", "check", s.Path)
	require.Zero(t, result.ExitCode, result.Stdout+result.Stderr)
}

func (b bed) testDistinctNames(t *testing.T) {
	kafka, redis := testbed.StartKafka(t), testbed.StartRedis(t)
	s := b.scene(t, "places", "CREATE TABLE 订单 (id INT PRIMARY KEY, n INT)", "INSERT INTO 订单 VALUES (1, 1)")
	topics := fmt.Sprintf("target: {url: %q}", kafka.URL(".{table}?partitions=1"))
	s.job(topics).run()
	s.exec("CREATE TABLE 用户 (id INT PRIMARY KEY, m INT)", "INSERT INTO 用户 VALUES (1, 2)")
	s.stops("@.用户", "@.订单", "share the topic")
	s.Add(t, "rules: [{table: places.用户, to: users}]")
	s.run()
	require.Len(t, kafka.Records(t, ".__")[0], 1)
	require.Len(t, kafka.Records(t, ".users")[0], 1)

	s.exec("CREATE TABLE Twin (id INT PRIMARY KEY)", "CREATE TABLE twin (id INT PRIMARY KEY)")
	b.source.Exec(t, "CREATE DATABASE places2", "CREATE TABLE places2.twin (id INT PRIMARY KEY, more INT)", "CREATE TABLE places2.Twin (id INT PRIMARY KEY)")
	for _, c := range [][2]string{
		{topics, "share the topic"},
		{fmt.Sprintf("target: {url: %q, key: 'user:{id}'}", redis.URL()), "same cache key"},
		{fmt.Sprintf("target: {url: %q}", b.folding.URL()), "would be one table"},
		{"tables: ['@.twin', 'places2.twin']\n" + s.toCopy(), "different columns"},
		{fmt.Sprintf("tables: ['@.Twin', 'places2.Twin']\ntargets: [{url: '%s/places_copy'}, {url: 'stdout:'}]", b.source.URL()), "a job of its own"},
	} {
		s.job(c[0]).stops(c[1])
	}
	require.Empty(t, redis.Client.Keys(t.Context(), "user:*").Val())
}

func (b bed) testReusedName(t *testing.T) {
	s := b.scene(t, "rotated", "CREATE TABLE log (id INT PRIMARY KEY)", "INSERT INTO log VALUES (1)")
	s.job("tables: ['@.log']", fmt.Sprintf("targets: [{url: '%s/rotated_copy'}, {url: 'file://%s'}]", b.source.URL(), s.messages)).run()
	s.exec("RENAME TABLE log TO old")
	s.run()
	s.exec("CREATE TABLE log LIKE old", "INSERT INTO log VALUES (2)")
	s.run()
	kept := b.source.Value(t, "SELECT table_name FROM information_schema.tables WHERE table_schema = 'rotated_copy' AND table_name LIKE 'log_kept%'")
	require.Equal(t, "1", b.source.Value(t, "SELECT id FROM rotated_copy."+kept))
	s.requireSame("TABLE @.log")
	require.Regexp(t, `(?s)"id":"1".*"TRUNCATE".*"id":"2"`, s.sent())
}
