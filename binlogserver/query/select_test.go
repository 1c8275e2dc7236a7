package query

import (
	"strconv"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// expressionCases pairs expressions with the row that MySQL 8.4.2 gives for them.
func expressionCases() [][2]string {
	return [][2]string{
		{`1, -1, 1.50, 1e3, '', NULL, TRUE, x'41', 'a' 'b', "it's", 'a\'b', 18446744073709551615`, "1|-1|1.50|1000||<null>|1|A|ab|it's|a'b|18446744073709551615"},
		{"1+2*3, 1/3, 7 DIV 2, -7 % 3, 1/0, 1.5*1.5, '3x'+1, 1+NULL, -9223372036854775808, 1e20*10", "7|0.3333|3|-1|<null>|2.25|4|<null>|-9223372036854775808|1e21"},
		{"'a'='A', BINARY 'a'='A', 1='1', 2<10, '2'<'10', NULL=NULL, NULL<=>NULL, 1<>1.0", "1|0|1|1|0|<null>|1|0"},
		{"1 AND NULL, 0 AND NULL, 1 OR NULL, 0 OR NULL, NOT 0, NOT NULL, 1 XOR 1, 1 XOR NULL", "<null>|0|1|<null>|1|<null>|0|<null>"},
		{"NULL IS NULL, 1 IS NOT NULL, NULL IS NOT TRUE, 0 IS FALSE, 2 BETWEEN 1 AND 3", "1|1|1|1|1"},
		{"1 IN (2,1), 1 IN (2,NULL), 1 NOT IN (2,3), CASE 2 WHEN 1 THEN 'a' WHEN 2 THEN 'b' END, CASE WHEN 0 THEN 1 END", "1|<null>|1|b|<null>"},
		{`'abc' LIKE 'A_c', 'abab' LIKE '%ab', 'a_' LIKE 'a\_', 'ab' LIKE 'a\_', 'é' LIKE '_', '' LIKE '%', 'a' LIKE '', 'a%' LIKE 'a!%' ESCAPE '!', 'a' NOT LIKE 'a_'`, "1|1|1|0|1|1|0|1|1"},
		{"CONCAT('a',1), CONCAT('a',NULL), CONCAT_WS('-',1,NULL,2), REPLACE('aXa','a','bb'), UPPER('a'), LENGTH('é'), CHAR_LENGTH('é')", "a1|<null>|1-2|bbXbb|A|2|1"},
		{"IFNULL(NULL,2), IF(0,'y','n'), COALESCE(NULL,NULL,3), NULLIF(1,1), ISNULL(@unset)", "2|n|3|<null>|1"},
		{"CAST('12x' AS SIGNED), CAST(-1 AS UNSIGNED), CAST(1.5 AS SIGNED), CAST(1 AS CHAR), CONVERT('a' USING utf8mb4)", "12|18446744073709551615|2|1|a"},
		{"TIMEDIFF('2026-01-01 00:00:00','2026-01-02 01:30:00'), TIMEDIFF('10:00:01.5','10:00:00'), TIMEDIFF('x','y'), TIME_TO_SEC('-01:00:01')", "-25:30:00|00:00:01.5|<null>|-3601"},
		{"GTID_SUBSET('" + uuidA + ":2','" + uuidA + ":1-3'), GTID_SUBTRACT('" + uuidB + ":1," + uuidA + ":1-3','" + uuidA + ":2'), GTID_SUBSET(NULL,'')", "1|" + uuidA + ":1:3,\n" + uuidB + ":1|<null>"},
		{"@a := 2, @A + 1", "2|3"},
		{"1 /*!50000 +1 */ /*!99999 +1 */ /*T! +1 */", "2"},
	}
}

func TestExpressions(t *testing.T) {
	s, _ := newTestSession(t)
	for _, c := range expressionCases() {
		assert.Equal(t, []string{c[1]}, answer(t, s, "SELECT "+c[0])[1:], c[0])
	}
}

func TestSelect(t *testing.T) {
	s, _ := newTestSession(t)
	for sql, want := range map[string][]string{
		"SELECT @@GLOBAL.SERVER_ID":                             {"@@GLOBAL.SERVER_ID", "77"},
		"/* a */ sElEcT\n@@global.`server_uuid` -- b\n ; # c":   {"@@global.`server_uuid`", uuidB},
		"select @@GLOBAL.binlog_checksum as checksum":           {"checksum", "CRC32"},
		"select @@version_comment limit 1":                      {"@@version_comment", "binraft binlog server"},
		"select DATABASE(), USER() limit 1":                     {"DATABASE()|USER()", "<null>|repl@10.0.0.1"},
		"SELECT VERSION() v, CURRENT_USER, CONNECTION_ID() 'c'": {"v|CURRENT_USER|c", "8.4.2-binraft|repl@%|5"},
		"SELECT @@gtid_mode, @@log_bin, @@global.gtid_purged":   {"@@gtid_mode|@@log_bin|@@global.gtid_purged", "ON|1|" + uuidA + ":1-2"},
		"SELECT @@GLOBAL.GTID_EXECUTED":                         {"@@GLOBAL.GTID_EXECUTED", uuidA + ":1-9,\n" + uuidB + ":1"},
		"SELECT 'a', null, 1 + /* b */ 1 /* c */, 2;":           {"a|NULL|1 + /* b */ 1|2", "a|<null>|2|2"},
		"SELECT 1 FROM DUAL WHERE @@port = 3390":                {"1", "1"},
		"SELECT 1 FROM DUAL WHERE NULL":                         {"1"},
		"SELECT 1 LIMIT 0":                                      {"1"},
		"SELECT 1 LIMIT 1, 1":                                   {"1"},
	} {
		assert.Equal(t, want, answer(t, s, sql), sql)
	}
}

func TestSelectWithoutARowAssignsNothing(t *testing.T) {
	s, _ := newTestSession(t)
	answer(t, s, "SELECT @a := 1 LIMIT 0")
	_, isSet := s.UserVariable("a")
	assert.False(t, isSet)
}

func TestColumnTypes(t *testing.T) {
	s, _ := newTestSession(t)
	result, err := s.Execute("SELECT @@server_id, @@version, 1.5, 1e0, NOW(), TIMEDIFF(NOW(), NOW()) LIMIT 0")
	require.NoError(t, err)
	var types []byte
	for _, f := range result.Fields {
		types = append(types, f.Type)
	}
	assert.Equal(t, []byte{
		mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_VAR_STRING, mysql.MYSQL_TYPE_NEWDECIMAL,
		mysql.MYSQL_TYPE_DOUBLE, mysql.MYSQL_TYPE_DATETIME, mysql.MYSQL_TYPE_TIME,
	}, types)
}

func TestClock(t *testing.T) {
	s, _ := newTestSession(t)
	before := time.Now().Unix()
	now, err := strconv.ParseInt(answer(t, s, "SELECT UNIX_TIMESTAMP()")[1], 10, 64)
	require.NoError(t, err)
	assert.True(t, before <= now && now <= time.Now().Unix())

	answer(t, s, "SET time_zone = '-03:30'")
	assert.Equal(t, "-03:30:00|1|1970-01-01 20:30:00",
		answer(t, s, "SELECT TIMEDIFF(NOW(), UTC_TIMESTAMP), UNIX_TIMESTAMP(NOW()) = UNIX_TIMESTAMP(), FROM_UNIXTIME(86400)")[1])
	assert.Regexp(t, `^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3}$`, answer(t, s, "SELECT CURRENT_TIMESTAMP(3)")[1])
}
