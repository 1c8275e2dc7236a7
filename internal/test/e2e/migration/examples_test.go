package migration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// example returns the job file of that name in the manual, aimed at the test's servers, with grants on the given schemas.
func (b *bed) example(t *testing.T, name string, schemas ...string) *testbed.Job {
	t.Helper()
	manual, err := os.ReadFile("../../../../docs/migration.md")
	require.NoError(t, err)
	file := regexp.MustCompile("(?s)```yaml\n(name: " + name + "\n.*?)```").FindSubmatch(manual)
	require.NotNil(t, file, "the manual has no job %s", name)
	return testbed.NewJob(t, "%s", strings.NewReplacer(
		"mysql://migrate:${PASSWORD}@old:3306", b.reader(t, schemas...), "mysql://migrate:${PASSWORD}@new:3306", b.writer(t, schemas...),
		"mysql://repl:${REPL_PASSWORD}@n1:3390,n2:3390,n3:3390", b.cluster.BinlogURL()).Replace(string(file[1])))
}

// underLoad runs a job through a kill and whatever meanwhile does, to the end of a load, and has it check itself.
func (b *bed) underLoad(t *testing.T, job *testbed.Job, meanwhile func(*testbed.Load), writer testbed.Script) {
	t.Helper()
	writes := startLoad(t, b.source, 1, 20*time.Millisecond, writer, writer)
	job.Start(t)
	for _, phase := range []string{"tables to copy", "catching up with", "following the log"} {
		job.AwaitLog(t, phase, 1)
	}
	writes.WaitForMore(t, 50)
	job.Kill()
	job.Start(t)
	meanwhile(writes)
	writes.WaitForMore(t, 100)
	writes.Stop()
	require.True(t, job.Running(), "the job ended")
	job.RunUntil(t, b.source.Executed(t))
	testbed.MustRun(t, testbed.Command(t, "job", "check", job.Path))
}

// requireSameRows compares two queries of one column.
func requireSameRows(t *testing.T, a *testbed.MySQL, want string, b *testbed.MySQL, got string) {
	t.Helper()
	rows := func(server *testbed.MySQL, query string) (texts []string) {
		for _, row := range server.Query(t, query) {
			texts = append(texts, row["r"])
		}
		slices.Sort(texts)
		return texts
	}
	expected := rows(a, want)
	require.NotEmpty(t, expected)
	require.Equal(t, expected, rows(b, got), got)
}

func union(format string, shards int) string {
	parts := make([]string, shards)
	for i := range parts {
		parts[i] = fmt.Sprintf("SELECT * FROM "+format, i)
	}
	return "(" + strings.Join(parts, " UNION ALL ") + ") AS everything"
}

const createFriendship = "CREATE TABLE %s.friendship (user_id INT, friend_id INT, state ENUM('active', 'blocked'), note VARCHAR(20), PRIMARY KEY (user_id, friend_id))"

// friendships writes users of one shard of so many.
func friendships(r *rand.Rand, schema string, shard, shards int) []string {
	user, other := shard+shards*r.IntN(150), shard+shards*r.IntN(150)
	scripts := []string{
		"REPLACE INTO %[1]s.friendship (user_id, friend_id, state, note) VALUES (%[2]d, %[4]d, 'active', 'new')",
		"UPDATE %[1]s.friendship SET state = IF(state = 'active', 'blocked', 'active') WHERE user_id = %[2]d",
		"UPDATE %[1]s.friendship SET user_id = %[3]d WHERE user_id = %[2]d LIMIT 1",
		"DELETE FROM %[1]s.friendship WHERE user_id = %[2]d LIMIT 1",
	}
	return []string{fmt.Sprintf(scripts[r.IntN(len(scripts))], schema, user, other, r.IntN(20))}
}

func TestTheManualsExamples(t *testing.T) {
	t.Parallel()
	b := startBed(t, 3)

	t.Run("move a busy database while a member dies", func(t *testing.T) {
		createBank(t, b.source, "shop")
		b.underLoad(t, b.example(t, "shop", "shop"), func(writes *testbed.Load) {
			for _, m := range b.cluster.Members {
				writes.WaitForMore(t, 30)
				m.Kill()
				b.cluster.Leader(t)
				b.cluster.Start(t)
			}
		}, collisions("shop"))
		require.Equal(t, b.source.Checksums(t, "shop"), b.target.Checksums(t, "shop"))
	})

	t.Run("grow 9 shards to 10", func(t *testing.T) {
		testbed.Long(t)
		for i := range 9 {
			schema := fmt.Sprint("friends_", i)
			b.source.Exec(t, "CREATE DATABASE "+schema, fmt.Sprintf(createFriendship, schema),
				fmt.Sprintf("INSERT INTO %s.friendship SELECT %d + 9 * (n DIV 3), n %% 3, 'active', 'old' FROM %s", schema, i, numbers(450)))
		}
		b.underLoad(t, b.example(t, "friends", "friends_%"), func(writes *testbed.Load) {
			for i := range 9 {
				b.source.Exec(t, fmt.Sprintf("ALTER TABLE friends_%d.friendship ADD score INT NOT NULL DEFAULT 7", i),
					fmt.Sprintf("UPDATE friends_%d.friendship SET score = friend_id LIMIT 20", i))
				writes.WaitForMore(t, 5)
			}
		}, func(r *rand.Rand) []string {
			shard := r.IntN(9)
			return friendships(r, fmt.Sprint("friends_", shard), shard, 9)
		})
		const row = "SELECT CONCAT_WS(' ', user_id, friend_id, state, note, score) AS r FROM "
		for i := range 10 {
			requireSameRows(t, b.source, fmt.Sprintf("%s%s WHERE user_id %% 1024 %% 10 = %d", row, union("friends_%d.friendship", 9), i),
				b.target, fmt.Sprintf("%sfriends_%d.friendship", row, i))
		}
	})

	t.Run("change a shard key", func(t *testing.T) {
		for i := range 3 {
			b.source.Exec(t, fmt.Sprint("CREATE DATABASE buyers_", i), fmt.Sprint("USE buyers_", i),
				"CREATE TABLE orders (id INT PRIMARY KEY, seller VARCHAR(9), total INT, memo TEXT, junk INT)",
				fmt.Sprintf("INSERT INTO orders SELECT n * 3 + %d, CONCAT('s', n %% 17), n, 'old', 0 FROM %s", i, numbers(500)))
		}
		b.underLoad(t, b.example(t, "by_seller", "buyers_%", "sellers_%"), func(writes *testbed.Load) {
			for i := range 3 {
				b.source.Exec(t, fmt.Sprintf("ALTER TABLE buyers_%d.orders ADD rank_no INT NOT NULL FIRST, RENAME COLUMN memo TO remark, DROP junk", i),
					fmt.Sprintf("ALTER TABLE buyers_%d.orders ALTER rank_no SET DEFAULT 0", i))
				writes.WaitForMore(t, 40)
			}
		}, func(r *rand.Rand) []string {
			id := r.IntN(2000)
			return []string{fmt.Sprintf("INSERT INTO buyers_%d.orders (id, seller, total) VALUES (%d, 's%d', 1) ON DUPLICATE KEY UPDATE seller = VALUES(seller), total = total + 1", id%3, id, r.IntN(17))}
		})
		const row = "SELECT CONCAT_WS(' ', rank_no, id, seller, total, remark) AS r FROM "
		for i := range 2 {
			requireSameRows(t, b.source, fmt.Sprintf("%s%s WHERE CRC32(seller) %% 4 DIV 2 = %d", row, union("buyers_%d.orders", 3), i),
				b.target, fmt.Sprintf("%ssellers_%d.orders", row, i))
		}
	})

	t.Run("keep a reverse-keyed copy", func(t *testing.T) {
		b.source.Exec(t, "CREATE DATABASE social", fmt.Sprintf(createFriendship, "social"),
			"INSERT INTO social.friendship SELECT n DIV 10, n % 10, IF(n % 7, 'active', 'blocked'), 'old' FROM "+numbers(1500))
		b.source.CreateAccount(t, testbed.Account{User: "migrate", Grants: []string{"job-target"}, Schemas: []string{"social"}})
		b.underLoad(t, b.example(t, "followers", "social"), func(*testbed.Load) {}, func(r *rand.Rand) []string { return friendships(r, "social", 0, 1) })
		requireSameRows(t, b.source, "SELECT CONCAT_WS(' ', friend_id, user_id, state) AS r FROM social.friendship WHERE state != 'blocked'",
			b.source, "SELECT CONCAT_WS(' ', user_id, friend_id, state) AS r FROM social.friendship_reverse")
	})
}
