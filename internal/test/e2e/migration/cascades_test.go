package migration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"binraft/internal/test/testbed"
)

// cascadeBed is a bed with a PostgreSQL server as well.
type cascadeBed struct {
	*bed
	pg *testbed.Postgres
}

func startCascadeBed(t *testing.T) *cascadeBed {
	return &cascadeBed{bed: startBed(t, 1), pg: testbed.StartPostgres(t)}
}

// shardsAndPostgres are the targets of a job: two shards, NAME_0 and NAME_1, and a PostgreSQL database.
func (b *cascadeBed) shardsAndPostgres(t *testing.T, name string) (targets string, pg *testbed.Postgres) {
	pg = b.pg.NewDatabase(t, name)
	return fmt.Sprintf("targets: [{shards: ['%s/%s_0', '%[1]s/%[2]s_1']}, {url: %q}]", b.writer(t, name+"_%"), name, pg.CreateRole(t, name, "postgres-target")), pg
}

// cascadeJob stops at a missing row, so that no repair can hide a change that came twice.
func (b *cascadeBed) cascadeJob(t *testing.T, name, tables, more string) *testbed.Job {
	return testbed.NewJob(t, "name: %s\nsource: {url: %q, binlog: %q}\ntables: [%s]\non_missing_row: stop\nworkers: 2\n%s\n",
		name, b.reader(t, name+"%"), b.cluster.BinlogURL(), tables, more)
}

// catchUp runs a job to the source's end, and has it check itself.
func (b *cascadeBed) catchUp(t *testing.T, job *testbed.Job) {
	t.Helper()
	job.RunUntil(t, b.source.Executed(t))
	testbed.MustRun(t, testbed.Command(t, "job", "check", job.Path))
}

// replay copies the tables, and then gives the job some statements as one backlog. It must get by without a resync.
func (b *cascadeBed) replay(t *testing.T, job *testbed.Job, statements ...string) {
	t.Helper()
	job.RunUntil(t, b.source.Executed(t))
	b.source.Exec(t, statements...)
	b.catchUp(t, job)
	require.NotContains(t, job.Log(), "cannot repeat")
}

func split(script string) []string { return strings.Split(strings.TrimSpace(script), ";\n") }

const (
	bothCascade = "ON DELETE CASCADE ON UPDATE CASCADE"
	bothSetNull = "ON DELETE SET NULL ON UPDATE SET NULL"
)

func createShop(t *testing.T, source *testbed.MySQL, schema string) {
	source.Exec(t, split(strings.NewReplacer("$S", schema, "$C", bothCascade, "$N", bothSetNull, "$200", numbers(200), "$60", numbers(60), "$20", numbers(20)).Replace(`
CREATE DATABASE $S;
USE $S;
CREATE TABLE regions (id INT PRIMARY KEY);
CREATE TABLE users (id INT PRIMARY KEY, region INT, boss INT, FOREIGN KEY (region) REFERENCES regions (id) $C, FOREIGN KEY (boss) REFERENCES users (id) ON DELETE SET NULL);
CREATE TABLE orders (user INT, n INT, note JSON, touched TIMESTAMP(6) NOT NULL DEFAULT NOW(6) ON UPDATE NOW(6), PRIMARY KEY (user, n), FOREIGN KEY (user) REFERENCES users (id) $C);
CREATE TABLE items (id INT PRIMARY KEY, user INT, n INT, seller INT, secret VARCHAR(9), FOREIGN KEY (user, n) REFERENCES orders (user, n) $C, FOREIGN KEY (seller) REFERENCES users (id) ON DELETE CASCADE);
CREATE TABLE visits (user INT, page FLOAT, FOREIGN KEY (user) REFERENCES users (id) $C);
CREATE TABLE tickets (id INT PRIMARY KEY, owner INT, code VARCHAR(30) AS (CONCAT(id, '-', IFNULL(owner, 'none'))) VIRTUAL, FOREIGN KEY (owner) REFERENCES users (id) ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE badges (id INT PRIMARY KEY, owner INT, FOREIGN KEY (owner) REFERENCES users (id) $N);
CREATE TABLE posts (id INT PRIMARY KEY, up INT, quoted INT, FOREIGN KEY (up) REFERENCES posts (id) ON DELETE CASCADE, FOREIGN KEY (quoted) REFERENCES posts (id) ON DELETE SET NULL);
CREATE TABLE tags (name VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY);
CREATE TABLE tagged (id INT PRIMARY KEY, tag VARCHAR(20) COLLATE utf8mb4_general_ci, FOREIGN KEY (tag) REFERENCES tags (name) $C);
INSERT INTO regions SELECT n FROM $20;
INSERT INTO users SELECT n, n % 20, NULL FROM $60;
UPDATE users SET boss = id DIV 3;
INSERT INTO orders (user, n, note) SELECT n % 60, n DIV 60, JSON_OBJECT('price', 1.50, 'n', n) FROM $200;
INSERT INTO items SELECT n, n % 60, n DIV 60, n % 7 + 10, 'secret' FROM $200;
INSERT INTO visits SELECT n % 60, 0.1 FROM $200;
INSERT INTO tickets (id, owner) SELECT n, n % 60 FROM $200;
INSERT INTO badges SELECT n, n % 60 FROM $200;
INSERT INTO posts SELECT n, NULL, NULL FROM $200;
UPDATE posts SET up = id DIV 3, quoted = (id * 7) % 200;
INSERT INTO tags SELECT CONCAT('tag', n) FROM $20;
INSERT INTO tagged SELECT n, CONCAT(ELT(n DIV 20 % 4 + 1, 'tag', 'TAG', 'tág', 'Tag'), n % 20, REPEAT(' ', n DIV 100)) FROM $200`))...)
}

// shopRules put children on other shards than their parents, and shard, filter and compute by foreign keys.
const shopRules = `
rules:
  - {table: $S.regions, broadcast: true}
  - {table: $S.users, to: people, shard_by: id}
  - {table: $S.orders, shard_by: user}
  - {table: $S.items, shard_by: id, columns: {buyer: user, user: null, secret: null, label: "user * 100 + n"}}
  - {table: $S.visits, shard_by: "user ?? 0"}
  - {table: $S.tickets, shard_by: "owner ?? 1"}
  - {table: $S.badges, shard_by: id, where: owner != nil}
  - {table: $S.*ag*, broadcast: true}
  - {table: $S.*, shard_by: id}`

func (b *cascadeBed) shopJob(t *testing.T, schema, more string) (*testbed.Job, *testbed.Postgres) {
	createShop(t, b.source, schema)
	targets, pg := b.shardsAndPostgres(t, schema)
	return b.cascadeJob(t, schema, schema+".*", targets+"\n"+more+strings.ReplaceAll(shopRules, "$S", schema)), pg
}

// churn makes cascades of every kind in createShop's tables, and new rows for them to find.
func churn(schema string) testbed.Script {
	return func(r *rand.Rand) (statements []string) {
		scripts := []string{
			"DELETE FROM users WHERE id = $u", "DELETE FROM users WHERE id IN ($u, $v, $u + 1)", "DELETE FROM regions WHERE id = $n; INSERT INTO regions VALUES ($n)",
			"UPDATE users SET id = $v WHERE id = $u", "UPDATE regions SET id = id + 100 WHERE id < $n; UPDATE regions SET id = id - 100 WHERE id >= 100",
			"UPDATE orders SET n = n + 1 WHERE user = $u ORDER BY n DESC", "UPDATE IGNORE orders SET user = $v WHERE user = $u", "DELETE FROM orders WHERE user = $u LIMIT 1",
			"REPLACE INTO users VALUES ($u, $n, NULL)", "UPDATE users SET boss = $v WHERE id = $u", "DELETE FROM items WHERE user = $u; DELETE FROM users WHERE id = $u",
			"DELETE FROM posts WHERE id IN ($i, $j)", "UPDATE posts SET up = $j, quoted = $u WHERE id = $i", "INSERT IGNORE INTO posts (id, up, quoted) VALUES ($i, NULL, NULL), ($j, $i, $i), ($u, $j, $j)",
			"DELETE FROM tags WHERE name = '$t$n'", "UPDATE tags SET name = '$t$m' WHERE name = 'tag$n'", "UPDATE tags SET name = '$t$n' WHERE name = 'tag$n'",
			"INSERT IGNORE INTO tags VALUES ('$t$n'); REPLACE INTO tagged VALUES ($i, 'TÀG$n'), ($j, 'taG$n ')",
		}
		const grow = "INSERT IGNORE INTO users VALUES ($u, $n, NULL), ($v, NULL, NULL); INSERT IGNORE INTO orders (user, n) VALUES ($u, 1), ($u, 2); " +
			"REPLACE INTO items VALUES ($i, $u, 1, NULL, 'x'), ($j, $u, 2, $v, 'y'); INSERT INTO visits VALUES ($u, 0.5), ($u, 0.5); " +
			"REPLACE INTO tickets (id, owner) VALUES ($i, $u); UPDATE badges SET owner = $v WHERE id = $j"
		statements = []string{"USE " + schema}
		for range 1 + r.IntN(3) {
			script, number := grow, func(below int) string { return fmt.Sprint(r.IntN(below)) }
			if r.IntN(3) > 0 {
				script = scripts[r.IntN(len(scripts))]
			}
			statements = append(statements, strings.Split(strings.NewReplacer("$u", number(60), "$v", number(60), "$n", number(20), "$m", number(20),
				"$i", number(200), "$j", number(200), "$t", []string{"tag", "TAG", "tâg"}[r.IntN(3)]).Replace(script), "; ")...)
		}
		return statements
	}
}

func TestCascades(t *testing.T) {
	t.Parallel()
	b := startCascadeBed(t)
	for name, test := range map[string]func(*testing.T, *cascadeBed){
		"every shape": testCascadeShapes, "collations": testCascadeCollations, "refusals": testCascadeRefusals,
	} {
		t.Run(name, func(t *testing.T) { test(t, b) })
	}
}

func testCascadeShapes(t *testing.T, b *cascadeBed) {
	job, pg := b.shopJob(t, "shapes", "consistency: row")
	b.replay(t, job, split(`
USE shapes;
DELETE FROM users WHERE id = 59;
DELETE FROM regions WHERE id IN (1, 12);
UPDATE users SET id = 101 WHERE id = 58;
UPDATE users SET id = id + 201 WHERE id BETWEEN 40 AND 50;
UPDATE orders SET n = n + 1 WHERE user = 5 ORDER BY n DESC;
BEGIN;
INSERT INTO orders (user, n) VALUES (30, 9);
UPDATE items SET user = 30, n = 9 WHERE id = 3;
UPDATE items SET user = 4, n = 0 WHERE id = 30;
DELETE FROM visits WHERE user = 30 LIMIT 1;
DELETE FROM users WHERE id = 30;
INSERT INTO users VALUES (30, 2, NULL);
INSERT INTO visits VALUES (30, 7);
COMMIT;
DELETE FROM posts WHERE id IN (7, 4, 22) ORDER BY id DESC;
UPDATE posts SET up = 150 WHERE id = 5;
DELETE FROM posts WHERE id = 50;
DELETE FROM tags WHERE name IN ('tag1', 'tag2');
UPDATE tags SET name = 'TAG3' WHERE name = 'tag3';
SET foreign_key_checks = 0;
DELETE FROM users WHERE id = 33;
SET foreign_key_checks = 1;
ALTER TABLE posts DROP FOREIGN KEY posts_ibfk_1;
DELETE FROM posts WHERE id = 6;
ALTER TABLE posts ADD author INT, ADD FOREIGN KEY (author) REFERENCES regions (id) ON DELETE CASCADE;
UPDATE posts SET author = 19 WHERE id > 190;
DELETE FROM regions WHERE id = 19`)...)
	require.Equal(t, "3", pg.Value(t, `SELECT count(*) FROM shapes.orders WHERE "user" = 33`), "nothing cascades without foreign_key_checks")
	require.Equal(t, "1", pg.Value(t, "SELECT count(*) FROM pg_indexes WHERE tablename = 'tagged' AND indexdef LIKE '%lower%'"))

	// The backlog of a seeded workload, some of whose statements the source refuses.
	random := rand.New(rand.NewPCG(1, 2))
	conn := b.source.Connect(t)
	for range 60 {
		for _, statement := range append(append([]string{"BEGIN"}, churn("shapes")(random)...), "COMMIT") {
			if _, err := conn.Execute(statement); err != nil {
				require.Contains(t, []int{1062, 1451, 1452, 1761, 3008}, testbed.ErrorCode(err), err)
			}
		}
	}
	b.replay(t, job, "DO 0")
}

// PostgreSQL compares texts exactly, so the job must find the children as each collation does.
func testCascadeCollations(t *testing.T, b *cascadeBed) {
	create, change := []string{"CREATE DATABASE spelled", "USE spelled"}, []string{"USE spelled"}
	for i, c := range []struct{ parent, child, collation, words, spellings string }{
		{"VARCHAR(9)", "VARCHAR(9)", "utf8mb4_0900_ai_ci", "straße|José|中文|дом|a ", "STRASSE|jose|JOSÉ|中文|ДОМ|A |a"},
		{"VARCHAR(9)", "VARCHAR(9)", "utf8mb4_0900_as_ci", "ｂ|José", "B|josé|jose"},
		{"VARCHAR(9)", "VARCHAR(9)", "utf8mb4_bin", "é |b", "é|b  |B"},
		{"VARCHAR(9)", "VARCHAR(9)", "latin1_swedish_ci", "Ü|Ä", "y|ü |\\\\|a"},
		{"VARCHAR(9)", "VARCHAR(9)", "utf8mb4_danish_ci", "å|b", "AA|B |a"},
		{"CHAR(5)", "VARCHAR(9)", "utf8mb4_general_ci", "b|c", "B|c "},
		{"VARCHAR(9)", "CHAR(5)", "utf8mb4_general_ci", "b |c", "B|c"},
	} {
		values := func(words string) string { return "('" + strings.ReplaceAll(words, "|", "'), ('") + "')" }
		create = append(create, fmt.Sprintf("CREATE TABLE p%d (k %s COLLATE %s PRIMARY KEY)", i, c.parent, c.collation),
			fmt.Sprintf("CREATE TABLE c%d (id SERIAL, k %s COLLATE %s, FOREIGN KEY (k) REFERENCES p%[1]d (k) %[4]s)", i, c.child, c.collation, bothCascade),
			fmt.Sprintf("INSERT INTO p%d VALUES %s", i, values(c.words)),
			"SET foreign_key_checks = 0", fmt.Sprintf("INSERT INTO c%d (k) VALUES %s", i, values(c.spellings)), "SET foreign_key_checks = 1")
		for j, word := range strings.Split(c.words, "|") {
			change = append(change, fmt.Sprintf("UPDATE p%d SET k = 'é%d ' WHERE k = '%s'", i, j, word))
		}
		change = append(change, fmt.Sprintf("DELETE FROM p%d WHERE k = 'é1 '", i))
	}
	b.source.Exec(t, create...)
	b.replay(t, b.cascadeJob(t, "spelled", "spelled.*", fmt.Sprintf("target: {url: %q}", b.pg.NewDatabase(t, "spelled").URL())), change...)
}

func testCascadeRefusals(t *testing.T, b *cascadeBed) {
	b.source.Exec(t, "CREATE DATABASE refused", "CREATE DATABASE unseen", "USE refused", "CREATE TABLE unseen.p (id INT PRIMARY KEY)",
		"CREATE TABLE a (id INT PRIMARY KEY)", "CREATE TABLE b (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE)",
		"CREATE TABLE c (id INT PRIMARY KEY, b INT, FOREIGN KEY (b) REFERENCES b (id) ON DELETE SET NULL)",
		"CREATE TABLE d (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES unseen.p (id) ON DELETE CASCADE)",
		"INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (1, 1), (2, NULL)", "INSERT INTO c VALUES (1, 1), (2, 2)", "INSERT INTO unseen.p VALUES (1)", "INSERT INTO d VALUES (1)")
	target := fmt.Sprintf("target: {url: %q}\n", b.writer(t, "refused", "unseen"))
	for _, c := range []struct{ tables, more, cause string }{
		{"refused.a, refused.b", "target: {url: 'stdout:', format: canal}", "no tables in which to find"},
		{"refused.a, refused.c", target, "cascades also delete rows of refused.b"},
		{"refused.b, refused.c", target + "rules: [{table: refused.c, where: b == nil}]", "once the key is NULL"},
		{"refused.b", target + "rules: [{table: refused.b, columns: {a: null}}]", "drops or computes"},
		{"refused.d", target, "definition of unseen.p"},
	} {
		b.cascadeJob(t, "refused", c.tables, c.more).Fails(t, c.cause, "MySQL 9.6", "lost_cascades")
	}
	// A job that accepts the loss gets what can be repeated, and goes on past the rest.
	job := b.cascadeJob(t, "refused", "refused.c, refused.d", target+"accept: [lost_cascades]")
	job.RunUntil(t, b.source.Executed(t))
	b.source.Exec(t, "DELETE FROM refused.a", "DELETE FROM refused.b", "DELETE FROM unseen.p")
	job.RunUntil(t, b.source.Executed(t))
	require.Equal(t, "1:1", b.target.Value(t, "SELECT GROUP_CONCAT(id, ':', b) FROM refused.c"))
	require.Contains(t, job.Log(), "b_ibfk_1")
	require.Contains(t, job.Log(), "d_ibfk_1")
}
