//go:build compat

package compat

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	apiclient "binraft/api/client"
	"binraft/api/types"
	"binraft/internal/test/testbed"
)

func setSubscription(t *testing.T, cluster *testbed.Cluster, name string, request types.SubscriptionRequest) {
	t.Helper()
	testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) (types.Subscription, error) {
		return api.SetSubscription(ctx, name, request)
	})
}

func TestCanalClientRebuildsATable(t *testing.T) {
	t.Parallel()
	servers := testbed.StartMySQLs(t, 2, testbed.MySQLOptions{})
	source, target := servers[0], servers[1]
	for _, server := range servers {
		server.Exec(t, "CREATE DATABASE shop", `CREATE TABLE shop.stock (id INT PRIMARY KEY, qty BIGINT UNSIGNED, name VARCHAR(40) CHARSET utf8mb4,
			tag VARBINARY(16), price DECIMAL(10,2), weight DOUBLE, size ENUM('s', 'm'), seen DATETIME(3), doc JSON)`)
	}
	const values = "~0 - 9999, CONCAT('né ', UUID()), RANDOM_BYTES(16), RAND() * 100, RAND(), 'm', NOW(3), JSON_ARRAY(UUID(), 1)"
	fill := "INSERT IGNORE INTO shop.stock WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) SELECT i, " + values + " FROM n"
	source.Exec(t, fill, "CREATE TABLE shop.unwanted (id INT PRIMARY KEY)", "INSERT INTO shop.unwanted VALUES (1)")
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Token: "the-root-token-of-this-test", Canal: true})
	cluster.Follow(t, source.Addr)
	setSubscription(t, cluster, "stock", types.SubscriptionRequest{Source: types.SubscriptionSource{URL: source.URL()}, Tables: []string{"shop.*"}})
	token := testbed.MustCall(t, cluster, func(api *apiclient.Client, ctx context.Context) (types.Token, error) {
		return api.Fleet().CreateToken(ctx, types.TokenRequest{Name: "rebuilder", Role: types.RoleConsumer})
	})

	// The client begins at the leader, and so has to move when that dies.
	leader := cluster.Leader(t)
	addrs := []string{leader.CanalAddr}
	for _, m := range cluster.Others(leader) {
		addrs = append(addrs, m.CanalAddr)
	}
	jdbc := fmt.Sprintf("jdbc:mysql://%s/?user=%s&password=%s", target.Addr, testbed.AdminUser, testbed.AdminPassword)
	cmd := testbed.CanalClient(t, addrs, testbed.Login{User: token.Name, Password: token.Secret}, "stock", `shop\.st.*`, "rebuild", jdbc)
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	require.NoError(t, err)
	defer output.Close()
	cmd.Stdout = output
	client := testbed.StartLogged(t, "Canal's client", cmd)

	// Each step goes on under a load, in which some statements change a key.
	during := func(step string, do func(*testbed.Load)) {
		load := testbed.StartLoad(t, source, testbed.LoadOptions{Seed: rand.Uint64(), Pause: 10 * time.Millisecond}, func(random *rand.Rand) []string {
			id := func() int { return random.IntN(1200) }
			return []string{"BEGIN", fmt.Sprintf("INSERT IGNORE INTO shop.stock VALUES (%d, %s)", id(), values),
				fmt.Sprintf("UPDATE shop.stock SET qty = qty + 1, name = NULL WHERE id = %d", id()),
				fmt.Sprintf("UPDATE IGNORE shop.stock SET id = %d WHERE id = %d", id(), id()), fmt.Sprintf("DELETE FROM shop.stock WHERE id = %d", id()), "COMMIT"}
		})
		load.WaitForMore(t, 30)
		do(load)
		load.WaitForMore(t, 30)
		load.Stop()
		want := source.Checksums(t, "shop")["`shop`.`stock`"]
		require.NotEmpty(t, want)
		testbed.Eventually(t, "equal tables after "+step, func() error {
			require.True(t, client.Running(), "the client has exited")
			if got := target.Checksums(t, "shop")["`shop`.`stock`"]; got != want {
				return fmt.Errorf("the source has %s, and the target %s", want, got)
			}
			return nil
		})
	}
	// withUnacknowledged strikes while the client has a batch that it cannot finish.
	withUnacknowledged := func(strike func()) func(*testbed.Load) {
		return func(load *testbed.Load) {
			lock := target.Connect(t)
			testbed.Query(t, lock, "LOCK TABLES shop.stock READ")
			testbed.Eventually(t, "the client to wait for the table", func() error {
				if target.Value(t, "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE 'Waiting for table%'") == "0" {
					return errors.New("it does not")
				}
				return nil
			})
			load.WaitForMore(t, 10)
			strike()
			testbed.Query(t, lock, "UNLOCK TABLES")
		}
	}
	killProcess := withUnacknowledged(func() { require.NoError(t, syscall.Kill(leader.SubscriptionPID(t, "stock"), syscall.SIGKILL)) })
	during("the copy", func(*testbed.Load) {})
	during("a truncate", func(*testbed.Load) { source.Exec(t, "TRUNCATE shop.stock") })
	source.Exec(t, fill)
	during("the death of the subscription's process", killProcess)
	require.Equal(t, leader, cluster.Leader(t))
	during("the death of the leader", withUnacknowledged(leader.Kill))

	said, err := os.ReadFile(output.Name())
	require.NoError(t, err)
	require.Equal(t, "connected\n", string(said), "the connector was to move by itself, with no exception for the program")
}

// canalEntry is a line of the client's task "print". Its maps have only the fields that are set.
type canalEntry struct {
	EntryType  string
	Header     map[string]any
	StoreValue map[string]any
}

func readEntries(t *testing.T, addr, lastTable string) (entries []canalEntry) {
	t.Helper()
	var output bytes.Buffer
	cmd := testbed.CanalClient(t, []string{addr}, testbed.Login{}, "example", "", "print", lastTable)
	cmd.Stdout = &output
	require.Zero(t, testbed.StartLogged(t, "Canal's client", cmd).Wait(t))
	for decoder := json.NewDecoder(&output); decoder.More(); {
		var entry canalEntry
		require.NoError(t, decoder.Decode(&entry))
		entries = append(entries, entry)
	}
	return entries
}

// entryFields are those of one row, one statement or one end of a transaction, by a name such as "header.tableName" or "after.price.value".
type entryFields map[string]string

func (f entryFields) add(prefix string, fields map[string]any) {
	for name, value := range fields {
		switch name {
		case "props":
			for _, pair := range value.([]any) {
				f[prefix+pair.(map[string]any)["key"].(string)], _ = pair.(map[string]any)["value"].(string)
			}
		case "beforeColumns", "afterColumns":
			for _, column := range value.([]any) {
				f.add(fmt.Sprint(strings.TrimSuffix(name, "Columns"), ".", column.(map[string]any)["name"], "."), column.(map[string]any))
			}
		case "rowDatas":
		default:
			f[prefix+name] = value.(string)
		}
	}
}

// byTransaction gives each row its own entryFields, as no rule says how many share an entry.
func byTransaction(t *testing.T, entries []canalEntry) map[string][]entryFields {
	transactions := map[string][]entryFields{}
	for _, entry := range entries {
		shared := entryFields{"entryType": entry.EntryType}
		shared.add("header.", entry.Header)
		shared.add("", entry.StoreValue)
		rows, _ := entry.StoreValue["rowDatas"].([]any)
		if rows == nil {
			rows = []any{map[string]any{}}
		} else {
			require.Equal(t, strconv.Itoa(len(rows)), shared["header.rowsCount"])
		}
		for _, row := range rows {
			fields := maps.Clone(shared)
			fields.add("", row.(map[string]any))
			transactions[shared["header.curtGtid"]] = append(transactions[shared["header.curtGtid"]], fields)
		}
	}
	return transactions
}

func TestCanalClientGetsWhatCanalsServerSends(t *testing.T) {
	t.Parallel()
	source := testbed.StartMySQL(t, testbed.MySQLOptions{Version: testbed.MySQL80})
	cluster := testbed.StartCluster(t, testbed.ClusterOptions{Size: 1, Canal: true})
	member := cluster.Members[0]
	source.Exec(t, "SET sql_log_bin = 0", "GRANT SELECT ON *.* TO "+testbed.Account{User: testbed.User}.Name())
	cluster.SetUser(t, testbed.User, types.UserRequest{Passthrough: new(true)})
	cluster.Follow(t, source.Addr)
	cluster.WaitFor(t, source.Commit(t, "CREATE DATABASE app", "CREATE TABLE app.the_end (id int PRIMARY KEY)"))
	setSubscription(t, cluster, "example", types.SubscriptionRequest{Source: types.SubscriptionSource{URL: source.URL()}, Mode: "incremental",
		Accept: []string{"lost_cascades"}, Options: json.RawMessage(`{"time_zone": "Asia/Shanghai"}`)})
	canalAddr := testbed.FreeAddr(t)
	testbed.StartCanalServer(t, testbed.OriginalOptions{Addr: member.MySQLAddr, JVM: []string{"-Duser.timezone=Asia/Shanghai"}, Settings: map[string]string{
		"canal.instance.gtidon": "true", "canal.instance.master.gtid": source.Executed(t).String(),
		"canal.instance.master.timestamp": strconv.FormatInt(time.Now().UnixMilli(), 10),
	}}, canalAddr, testbed.Login{}).WaitUntilStreaming(t)

	// Canal's server stops for good at a column with an SRID, the hidden column of a functional index, and this partial update.
	readable := strings.NewReplacer("GEOMETRY SRID 4326", "GEOMETRY", ", ADD INDEX ((bin_no * 2))", "", "'PARTIAL_JSON'", "''")
	for _, file := range []string{"testdata/canal.sql", "../e2e/testdata/types.sql", "../e2e/testdata/keys.sql", "../e2e/testdata/schema.sql"} {
		sql, err := os.ReadFile(file)
		require.NoError(t, err)
		edited := filepath.Join(t.TempDir(), "workload.sql")
		require.NoError(t, os.WriteFile(edited, []byte(readable.Replace(string(sql))), 0o600))
		source.ExecFile(t, edited)
	}
	source.Exec(t, "INSERT INTO app.the_end VALUES (1)")
	theirs, ours := byTransaction(t, readEntries(t, canalAddr, "the_end")), byTransaction(t, readEntries(t, member.CanalAddr, "the_end"))
	require.ElementsMatch(t, slices.Collect(maps.Keys(theirs)), slices.Collect(maps.Keys(ours)), "the transactions")

	faults, equal := canalFaults(), 0
	unseen := maps.Clone(faults)
	for id, transaction := range theirs {
		transaction, got := arrangeStatements(t, transaction, ours[id])
		require.Len(t, got, len(transaction), id)
		for i, their := range transaction {
			our, names := got[i], maps.Clone(their)
			maps.Copy(names, our)
			for name := range names {
				a, theirsSet := their[name]
				b, oursSet := our[name]
				column := strings.TrimPrefix(strings.TrimPrefix(name, "before."), "after.")
				place := fmt.Sprintf("%s %s: %q", their["header.tableName"], column, a)
				if want, known := faults[place]; known && b == want {
					delete(unseen, place)
				} else if a == b && theirsSet == oursSet {
					equal++
				} else {
					assert.True(t, agree(t, name, a, b), "%s, and we send %q (set: %t, %t) in %s", place, b, theirsSet, oursSet, id)
				}
			}
		}
	}
	require.Empty(t, unseen, "Canal was to get these wrong")
	t.Logf("%d fields of %d transactions are equal", equal, len(theirs))
}

// canalFaults has what Canal gets wrong, by table, field and its value, with the right value.
func canalFaults() map[string]string {
	const large = "99999999999999999999999999999999999.500000000000000000000000000"
	return map[string]string{
		// It drops digits of the scale, and the zeros that pad a BINARY.
		`amounts exact.value: "` + large + `"`: large + "000",
		`strings padded.value: ""`:             "\x00\x00\x00\x00\x00\x00",
		`strings padded.value: "\x7f"`:         "\x7f\x00\x00\x00\x00\x00",
		// It reads all text as UTF-8, and the bytes in a JSON document too.
		"strings western.value: \"\uFFFD\uFFFD\"":         "üœ",
		"strings japanese.value: \"\uFFFD\\\\\"":          "表",
		"documents doc.value: \"[\\\"\uFFFD\uFFFD\\\"]\"": `["base64:type15:yv4="]`,
		// It forgets the primary key of a column that is modified.
		`parts sku.isKey: "false"`: "true", `parts_new sku.isKey: "false"`: "true",
	}
}

// agree tells whether a field differs only as docs/canal.md says that it does.
func agree(t *testing.T, name, theirs, ours string) bool {
	difference := func() int64 {
		a, err1 := strconv.ParseInt(theirs, 10, 64)
		b, err2 := strconv.ParseInt(ours, 10, 64)
		require.NoError(t, errors.Join(err1, err2), name)
		return a - b
	}
	switch name {
	case "header.logfileOffset": // counted from the transaction's start
		return difference() > 0
	case "header.executeTime": // the commit's, and not the second in which the statement began
		return difference() <= 0 && difference() > -testbed.Patience.Milliseconds()
	case "header.eventLength", "tableId":
		return theirs != "" && ours != "" && ours != "0"
	case "header.gtid":
		return testbed.ParseSet(t, theirs).ContainsSet(testbed.ParseSet(t, ours)) && ours != ""
	case "header.curtGtidSn", "header.curtGtidLct":
		return ours == ""
	}
	// Canal repeats the letter case of the DDL that it has seen, until it next reads the definitions from MySQL.
	return strings.HasSuffix(name, ".mysqlType") && strings.ToLower(theirs) == ours
}

// arrangeStatements checks the two places in which statements are laid out otherwise, and returns what is left to compare.
func arrangeStatements(t *testing.T, theirs, ours []entryFields) (_, _ []entryFields) {
	switch {
	case len(theirs) > 1 && theirs[1]["isDdl"] == "true": // CREATE TABLE ... SELECT, whose statement comes before our BEGIN
		ours[0], ours[1] = ours[1], ours[0]
		theirs[1]["sql"] = strings.TrimSuffix(theirs[1]["sql"], " START TRANSACTION") // which only a replica's applier can run
	case theirs[0]["sql"] == "RENAME TABLE parts TO parts_old, parts_new TO parts": // Canal's header names only the first table
		require.Len(t, ours, 2)
		require.Equal(t, "RENAME TABLE `evolving`.`parts` TO `evolving`.`parts_old`", ours[0]["sql"])
		require.Equal(t, "RENAME TABLE `evolving`.`parts_new` TO `evolving`.`parts`", ours[1]["sql"])
		theirs[0]["sql"], ours = ours[0]["sql"], ours[:1]
	}
	return theirs, ours
}
